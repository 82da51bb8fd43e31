// SPDX-License-Identifier: BSD-3-Clause
// How a run ended. Its process is about to exit by then, so those who want to know ask beforehand
// and keep their connection open. The verb `end` (client.h) gives them this last reply:
//
//   {end: {state: finished|killed|failed, time, why?}, stats: {...}, results: {...}}
//
// A connection that closes without it belonged to a process that was killed outright, or crashed.
#pragma once

#include "control/observe/client.h"

struct bufferevent;

// Builds the reply for a worker whose tasks are closed. `client` is the worker's own.
json_t *ending_describe(gale_worker *worker, struct client *client);

// Sends what is left in a connection's output once its event loop has stopped. It gives up at
// `deadline`, by gale_clock, so that a peer that does not read cannot hold up the exit.
void ending_flush(struct bufferevent *connection, int64_t deadline);

#define ENDING_PATIENCE GALE_SECOND // for all of a server's connections together
