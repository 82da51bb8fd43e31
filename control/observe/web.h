// SPDX-License-Identifier: BSD-3-Clause
// The read-only HTTP view of a client's topologies: the page, their statistics, results and
// metrics. web_access.h says who may see results.
#pragma once

#include "control/observe/client.h"

struct event_base;
struct observer;
struct web;

// `address` is ADDRESS:PORT, or a port for loopback. A worker that serves its own statistics passes
// its `observer` too, and others pass NULL. Returns NULL on failure, with *why to free.
struct web *web_start(struct event_base *base, const char *address, struct client *client,
		      struct observer *observer, char **why);
const char *web_url(const struct web *web);
const char *web_remark(const struct web *web); // to print after the URL; it may be empty

// Call it once the event loop has stopped. It tells open pages how the run ended. Accepts NULL.
void web_stop(struct web *web);
