// SPDX-License-Identifier: BSD-3-Clause
// Accepts channels, and serves one request on each, from a thread of its own.
#pragma once

#include "control/cluster/channel.h"

struct request {
	const json_t *message;
	gale_buffer blob; // what came with it
	gale_buffer reply_blob;
	struct channel *channel; // a handler may keep it: it then sets this to NULL
};

// Returns the reply, or NULL for none. Many may run at once.
typedef json_t *request_handler(struct request *request, void *argument);

struct listener;

// Binds at once. Port 0 means any. NULL on failure.
struct listener *listener_open(const struct cluster_key *key, const gale_address *address,
			       char **error);
void listener_start(struct listener *listener, request_handler *handle, void *argument);
// Waits for the requests in hand. Accepts NULL.
void listener_close(struct listener *listener);

// HOST:PORT, as others reach it: the machine's name stands in for a wildcard address.
const char *listener_address(const struct listener *listener);
