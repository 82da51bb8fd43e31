// SPDX-License-Identifier: BSD-3-Clause
// Remembers how the topologies of this machine ended, for a server that outlives them. It holds a
// connection to each run that it is told to watch, and keeps the last replies (ending.h) of the
// latest few. It belongs to the thread of its event loop.
#pragma once

#include <stdbool.h>

#include <jansson.h>

struct end_log;
struct event_base;

struct end_log *end_log_new(struct event_base *base);
void end_log_free(struct end_log *log); // accepts NULL

// Starts to watch the topology of that name, unless it does already.
void end_log_watch(struct end_log *log, const char *name);
bool end_log_is_watching(const struct end_log *log, const char *name);

// The last reply of the latest watched run of that name to have ended, or NULL. The log owns it.
// One that did not drain has only `end`, with `abrupt: true` in it.
json_t *end_log_find(const struct end_log *log, const char *name);
