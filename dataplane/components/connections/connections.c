// SPDX-License-Identifier: BSD-3-Clause
// The `connections` bolt: a row for each two-way connection in a stream of packets
// (docs/reference/connections.md).
#include <gale/gale.h>

#include "protocols/logs.h"
#include "store.h"

#define LIVE_INTERIM (10 * GALE_SECOND)
// Timers are fired in steps of event time, so that the rows leave in full batches.
#define WATERMARK_STEP (25 * GALE_MILLISECOND)

struct connections_task {
	struct tracker tracker;
	struct connections_store store;
};

static struct tracker *tracker_of(gale_task *task)
{
	return &((struct connections_task *)gale_state(task))->tracker;
}

#define OPTION(...) GALE_OPTION(struct tracker_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(interim, DURATION,
	       "give a row this long after a connection's first unreported packet; 10s on live "
	       "input, else never, which is 0"),
	OPTION(tcp_idle, DURATION, "end an open TCP connection after this much silence",
	       .fallback = "5m", .min = 1),
	OPTION(udp_idle, DURATION, "the same for UDP and all other protocols", .fallback = "1m",
	       .min = 1),
};

static bool declare(gale_node *node, void *argument)
{
	struct tracker_options *options = argument;
	if (!gale_option_given(node, "interim") && gale_offered_live(node))
		options->interim = LIVE_INTERIM;
	if (!input_declare(node))
		return false;
	connection_rows_declare(node, options->interim);
	options->first_log = protocols_declare(node);
	bool good = gale_use_for(node, "payload", 0, "service") &&
		    gale_use_for(node, "payload", 0, "name") &&
		    gale_use_for(node, "early_fragments", options->first_log + LOG_OF_DNS, NULL);
	for (unsigned log = 0; good && log < LOG_COUNT; log++)
		good = gale_use_for(node, "payload", options->first_log + log, NULL);
	return good;
}

static bool prepare(gale_task *task)
{
	struct connections_task *self = gale_state(task);
	if (!tracker_open(&self->tracker, task))
		return false;
	connections_store_open(&self->store, &self->tracker);
	return true;
}

static void cleanup(gale_task *task)
{
	struct connections_task *self = gale_state(task);
	connections_store_close(&self->store);
	tracker_close(&self->tracker);
}

// Each packet can set one timer, so a few steps for each keep up with any flood. The rest is left
// to `resume`.
static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct tracker *tracker = tracker_of(task);
	tracker_begin(tracker);
	for (unsigned steps = 0; steps < 2 * count && !tracker_expire(tracker);)
		steps += TRACKER_STEP;
	const bool added = tracker_add(tracker, rows, count);
	tracker_end(tracker);
	return added ? count : 0;
}

static bool may_go_on(const struct tracker *tracker)
{
	return !gale_out_blocked(&tracker->out) && !gale_should_yield(tracker->task);
}

// The watermark is passed on only behind the rows that were due by then.
static gale_step resume(gale_task *task)
{
	struct tracker *tracker = tracker_of(task);
	bool done;
	tracker_begin(tracker);
	do
		done = tracker_expire(tracker);
	while (!done && may_go_on(tracker));
	tracker_end(tracker);
	if (done)
		gale_advance(task, (gale_time){ tracker->watermark });
	return done ? GALE_DONE : GALE_BUSY;
}

static void watermark(gale_task *task, gale_time time)
{
	struct tracker *tracker = tracker_of(task);
	const int64_t reached = time.ns > 0 ? time.ns - time.ns % WATERMARK_STEP : time.ns;
	if (reached <= tracker->watermark)
		return;
	tracker->watermark = reached;
	if (gale_timers_due(tracker->timers, reached))
		gale_wake(task);
	else
		gale_advance(task, (gale_time){ reached });
}

static gale_step flush(gale_task *task)
{
	struct tracker *tracker = tracker_of(task);
	const gale_flush_kind reason = gale_flush_reason(task);
	if (reason != GALE_FLUSH_END && reason != GALE_FLUSH_STEP)
		return GALE_DONE;
	if (resume(task) != GALE_DONE)
		return GALE_BUSY;
	bool done;
	tracker_begin(tracker);
	do
		done = tracker_end_all(tracker, reason == GALE_FLUSH_STEP);
	while (!done && may_go_on(tracker));
	tracker_end(tracker);
	return done ? GALE_DONE : GALE_BUSY;
}

GALE_BOLT(connections, .help = "a row for each two-way connection in a stream of packets",
	  .traits = GALE_REPLICATED | GALE_FLOW_ORDERED | GALE_REORDERS | GALE_PADDED,
	  .options = GALE_OPTIONS(struct tracker_options, option_table),
	  .state_size = sizeof(struct connections_task),
	  .shared_size = sizeof(struct tracker_shared), .declare = declare, .prepare = prepare,
	  .cleanup = cleanup, .execute = execute, .resume = resume, .watermark = watermark,
	  .flush = flush);
GALE_EXPORT(connections_bolt)
