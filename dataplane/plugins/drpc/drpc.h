// SPDX-License-Identifier: BSD-3-Clause
// The parts of the drpc plugin. The server, on the spout's I/O thread, sends each HTTP call to the
// spout's task and keeps the request open. Answers come back to it through the mailbox, from
// drpc_return on any lcore, or from the spout when a tree fails.
#pragma once

#include <stdatomic.h>

#include <gale/buffer.h>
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
	gale_io *io; // the thread can run before gale_io_start has returned this
	atomic_bool paused; // set by the task
	struct event_base *base;
	gale_http_server settings;
	struct evhttp *http;
	int doorbell;
	const struct timeval *timeout;
	void *waiting; // a tsearch tree, by id
	uint64_t max_pending;
	uint64_t last_request;
	gale_counter *requests, *answered, *failed, *timed_out, *refused, *pending;
};

// Listens, from open. drpc_server_close follows even if it fails.
bool drpc_server_open(struct drpc_server *server, gale_task *task);
void drpc_server_run(gale_io *io, void *server);
void drpc_server_close(struct drpc_server *server);

enum drpc_outcome { OUTCOME_RESULT, OUTCOME_FAILED, OUTCOME_TIMED_OUT };

struct drpc_answer {
	struct drpc_answer *next;
	uint64_t request;
	enum drpc_outcome outcome;
	size_t size;
	char text[]; // the result, or the cause
};

// Returns an eventfd that is readable when there are answers, or -1 with errno set: EBUSY if the
// process has a server already.
int mailbox_open(void);
void mailbox_close(void);
bool mailbox_is_open(void);

// Any thread. Answers are gathered in a chain, which starts as NULL, and posted together.
struct drpc_answer *answer_add(struct drpc_answer *chain, uint64_t request,
			       enum drpc_outcome outcome, gale_text text);
void mailbox_post(struct drpc_answer *chain);

// All that were posted, oldest first; free each.
struct drpc_answer *mailbox_take(void);

// For the bolts' declare: asks for the field `request`. False if it refused the topology.
bool drpc_use_request(gale_node *node);
