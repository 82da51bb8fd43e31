// SPDX-License-Identifier: BSD-3-Clause
// A topology's control socket: it passes each request from its owner, or root, to a client.
#pragma once

#include "control/observe/client.h"

struct event_base;
struct control_server;

// Takes `name` or, if that is in use and `exact` is false, the first free one of NAME-2, NAME-3,
// ... NULL on failure, with *why to free; *taken tells whether the name was the cause.
struct control_server *server_start(struct event_base *base, struct client *client,
				    const char *name, bool exact, bool *taken, char **why);
const char *server_name(const struct control_server *server);

// The event loop must not be running. Accepts NULL.
void server_stop(struct control_server *server);
