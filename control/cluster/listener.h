// SPDX-License-Identifier: BSD-3-Clause
// Accepts channels, and serves one request on each. Every connection gets its own thread, since a
// handler may block.
#pragma once

#include <stdatomic.h>

#include "control/cluster/channel.h"
#include "dataplane/io/net/loop.h"

struct listener_request {
	const json_t *message;
	gale_buffer blob, reply_blob;
	struct channel *channel; // a handler that keeps it sets this to NULL
};

// Returns the reply, or NULL for none. Many may run at once.
typedef json_t *request_handler(struct listener_request *request, void *argument);

struct listener {
	char *address; // HOST:PORT as others reach it, with the host name in place of a wildcard
	const struct cluster_key *key;
	int fd;
	struct event_loop loop;
	struct event *acceptable;
	request_handler *handle;
	void *argument;
	atomic_uint connections; // a thread's last use of the listener is to decrement this
	_Atomic int64_t quiet_until; // limits how often refused connections are logged
};

// Binds at once; port 0 means any. Returns NULL on failure.
struct listener *listener_open(const struct cluster_key *key, const gale_address *address,
			       char **error);
void listener_start(struct listener *listener, request_handler *handle, void *argument);
// Waits for the requests that are being served. Accepts NULL.
void listener_close(struct listener *listener);
