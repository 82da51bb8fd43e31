// SPDX-License-Identifier: BSD-3-Clause
// The drpc spout: a tree for each request, and one for each later stage of it (gale/drpc.h). The
// acker already knows when a fan-out has ended, so no bolt has to count tuples.
//
// It has no gale_feed, because a call is a two-way exchange. It is refused rather than slowed, is
// never replayed, and its ack starts the next stage on this lcore without a trip to the thread.
#include <stdlib.h>

#include <gale/drpc.h>
#include <gale/state.h>

#include "drpc.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

// The streams: default, the stages from 1, and then one for each function.
enum { STAGES = 4, FIRST_FUNCTION = 1 + STAGES, STAGE_BITS = 3, DEFAULT_PORT = 3774, BURST = 64 };

struct drpc_request {
	uint64_t request;
	gale_text args, function;
};

struct drpc_task {
	struct drpc_server server;
	gale_io *io;
};

static const gale_field request_fields[] = {
	GALE_FIELD(struct drpc_request, request, .help = "its id; pass it on to drpc_return"),
	GALE_FIELD(struct drpc_request, args, .help = "the body, or the rest of the path"),
	GALE_FIELD(struct drpc_request, function, .help = "the name that was called"),
};

static const gale_schema request_schema = GALE_SCHEMA(struct drpc_request, request_fields);
static const gale_schema stage_schema = GALE_FIELDS(gale_drpc_stage, request, stage);

static void emit_call(gale_task *task, const struct drpc_call *call)
{
	const struct drpc_options *options = gale_options(task);
	const char *function = options->functions.items[call->function];
	gale_anchor tree = gale_track(task, call->request << STAGE_BITS);
	unsigned streams[] = { 0, FIRST_FUNCTION + call->function };
	for (size_t i = 0; i < GALE_COUNT(streams); i++) {
		if (!gale_subscribed(task, streams[i]))
			continue;
		gale_out out = gale_out_begin(task, streams[i]);
		GALE_EMIT(&out, tree,
			  (struct drpc_request){ call->request,
						 { call->args, call->size },
						 { function, strlen(function) } });
		gale_out_end(&out);
	}
}

static gale_step next(gale_task *task)
{
	const struct drpc_task *spout = gale_state(task);
	gale_time now = gale_now();
	unsigned taken = 0;
	for (struct drpc_call *call;
	     taken < BURST && gale_track_room(task) && (call = gale_io_receive(spout->io));
	     taken++) {
		if (!gale_drpc_expired(call->request, now))
			emit_call(task, call);
		drpc_call_free(call);
	}
	return taken ? GALE_BUSY : GALE_WAITING;
}

static void ack(gale_task *task, uint64_t id)
{
	uint32_t stage = (id & ((1 << STAGE_BITS) - 1)) + 1;
	while (stage <= STAGES && !gale_subscribed(task, stage))
		stage++;
	if (stage > STAGES)
		return;
	uint64_t request = id >> STAGE_BITS;
	gale_anchor tree = gale_track(task, request << STAGE_BITS | stage);
	gale_out out = gale_out_begin(task, stage);
	GALE_EMIT(&out, tree, (gale_drpc_stage){ request, stage });
	gale_out_end(&out);
}

static void fail(gale_task *task, uint64_t id, gale_failure why)
{
	uint64_t request = id >> STAGE_BITS;
	bool late = why.reason == GALE_TIMED_OUT || gale_drpc_expired(request, gale_now());
	const char *culprit = late ? NULL : gale_component_of(task, why.task);
	GALE_AUTO_FREE char *cause =
		gale_sprintf("Request failed%s%s", culprit ? " at " : "", culprit ? culprit : "");
	mailbox_post(answer_add(NULL, request, late ? OUTCOME_TIMED_OUT : OUTCOME_FAILED,
				(gale_text){ cause, strlen(cause) }));
}

static void activate(gale_task *task)
{
	struct drpc_task *spout = gale_state(task);
	spout->server.paused = false;
}

// The calls that the server has already accepted are still emitted.
static void deactivate(gale_task *task)
{
	struct drpc_task *spout = gale_state(task);
	spout->server.paused = true;
	while (next(task) == GALE_BUSY)
		continue;
}

static bool declare(gale_node *node, void *declared)
{
	struct drpc_options *options = declared;
	const char *why = gale_parse_address(options->listen, DEFAULT_PORT, &options->address);
	if (why)
		return gale_refuse(node, "listen", "cannot listen on \"%s\": %s", options->listen,
				   why);
	if (gale_declare_parallelism(node, 1) != 1)
		return gale_refuse(node, "parallelism", "it has one listener, and so one task");
	if (!options->functions.count)
		return gale_refuse(node, "functions", "name at least one function");
	gale_declare_group(node, "drpc");
	for (unsigned stage = 1; stage <= STAGES; stage++)
		gale_declare_stream(node, gale_node_sprintf(node, "stage%u", stage), &stage_schema);
	for (size_t i = 0; i < options->functions.count; i++) {
		const char *name = options->functions.items[i];
		if (!name[0] || name[strspn(name, NAME_LETTERS)])
			return gale_refuse(node, "functions",
					   "\"%s\" must consist of letters, digits and ._-", name);
		gale_declare_stream(node, name, &request_schema);
	}
	return true;
}

static bool open_spout(gale_task *task)
{
	const struct drpc_options *options = gale_options(task);
	struct drpc_task *spout = gale_state(task);
	if (!drpc_server_open(&spout->server, task))
		return false;
	for (size_t i = 0; i < options->functions.count; i++)
		if (!gale_subscribed(task, 0) && !gale_subscribed(task, FIRST_FUNCTION + i))
			return gale_abort(task, "no bolt takes the function %s",
					  options->functions.items[i]);
	for (unsigned stage = 1; stage <= STAGES; stage++)
		if (gale_subscribed(task, stage) && !gale_is_tracked(task))
			return gale_abort(
				task, "without an acker it cannot tell when a stage is complete");
	gale_hook_state(task, (gale_state_hooks){ .fleeting = true });
	spout->io = gale_io_start(task, options->max_requests, drpc_server_run, &spout->server);
	return spout->io;
}

static void close_spout(gale_task *task)
{
	struct drpc_task *spout = gale_state(task);
	gale_io_stop(spout->io, drpc_call_free);
	drpc_server_close(&spout->server);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct drpc_options, functions, LIST,
		    "the names to serve; each also has a stream of its own", .required = true),
	GALE_OPTION(struct drpc_options, listen, TEXT, "ADDRESS:PORT; a port alone is on loopback",
		    .fallback = "127.0.0.1:3774"),
	GALE_OPTION(struct drpc_options, timeout, DURATION, "how long a request may take",
		    .fallback = "30s", .min = GALE_MILLISECOND, .max = 86400 * GALE_SECOND),
	GALE_OPTION(struct drpc_options, max_args, SIZE, "a longer argument gets status 413",
		    .fallback = "1MiB", .min = 1, .max = 16 << 20),
	GALE_OPTION(struct drpc_options, max_requests, INTEGER,
		    "with this many pending, further ones get status 503", .fallback = "10000",
		    .min = 1, .max = 1 << 20),
};

GALE_SPOUT(drpc, .help = "serves functions over HTTP; drpc_return sends their results",
	   .traits = GALE_EXTERNAL | GALE_LIVE | GALE_TRACKED,
	   .options = GALE_OPTIONS(struct drpc_options, option_table),
	   .output = GALE_SCHEMA(struct drpc_request, request_fields),
	   .state_size = sizeof(struct drpc_task), .declare = declare, .open = open_spout,
	   .close = close_spout, .activate = activate, .deactivate = deactivate, .next = next,
	   .ack = ack, .fail = fail);
GALE_EXPORT(drpc_spout)
