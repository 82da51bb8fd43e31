// SPDX-License-Identifier: BSD-3-Clause
// The HTTP side of the drpc spout, on its I/O thread: it sends calls to the task, takes answers
// from the mailbox, and times requests out.
#pragma once

#include <stdatomic.h>

#include <gale/gale.h>
#include <gale/net.h>

struct drpc_options {
	gale_list functions;
	const char *listen;
	int64_t timeout, max_args, max_requests;
	gale_address address;
};

// Its size is taken from the budget until drpc_call_free.
struct drpc_call {
	gale_task *task;
	uint64_t request;
	unsigned function;
	size_t size;
	char args[];
};

void drpc_call_free(void *call);

struct drpc_server {
	gale_task *task;
	const struct drpc_options *options;
	gale_io *io; // as the thread was given it
	atomic_bool paused; // set by the task
	struct event_base *base;
	gale_http_server settings;
	struct evhttp *http;
	int doorbell;
	const struct timeval *timeout;
	void *waiting; // a tsearch tree, by id
	uint64_t last_request;
	gale_counter *requests, *answered, *failed, *timed_out, *refused, *pending;
};

// Listens, from open. drpc_server_close follows even if it fails.
bool drpc_server_open(struct drpc_server *server, gale_task *task);
void drpc_server_run(gale_io *io, void *server);
void drpc_server_close(struct drpc_server *server);
