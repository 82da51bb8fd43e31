// SPDX-License-Identifier: BSD-3-Clause
// Keeps a sink's batches back until a durable checkpoint has them. After a crash, the output then
// has no row that the run makes anew: it gets again only whole batches, which it can recognise.
#include "dataplane/io/sink/sink.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"

// Rows that have waited this long ask for a checkpoint, and after twice as long go without one.
#define WITHHOLDING_TIME (60 * GALE_SECOND)

void gale_sink_withhold(gale_sink *sink)
{
	sink->withholding.wanted = sink->kept;
	if (sink->kept)
		atomic_store(&sink->task->engine->barriers->withholds, true);
}

void gale_sink_durable(gale_task *task)
{
	struct sink_withholding *withholding = &(*(gale_sink **)gale_state(task))->withholding;
	atomic_store(&withholding->durable, atomic_load(&withholding->saved));
	gale_wake(task);
}

// What the last checkpoint saves is left for the next run, so a run that ends writes all first.
// An ordinary checkpoint comes just before that one.
bool sink_withholds(const gale_sink *sink)
{
	return sink->withholding.wanted && !atomic_load(&sink->task->engine->barriers->last);
}

void sink_withhold(gale_sink *sink, struct sink_batch *batch)
{
	struct sink_withholding *withholding = &sink->withholding;
	gale_charge(&withholding->account, batch->content.data.capacity);
	STAILQ_INSERT_TAIL(&withholding->batches, batch, link);
	if (withholding->account.used >= sink->backlog_limit / 2)
		gale_request_checkpoint(sink->task);
}

void sink_release(gale_sink *sink, uint64_t last)
{
	struct sink_withholding *withholding = &sink->withholding;
	for (struct sink_batch *batch;
	     (batch = STAILQ_FIRST(&withholding->batches)) && batch->content.number <= last;) {
		STAILQ_REMOVE_HEAD(&withholding->batches, link);
		gale_refund(&withholding->account, batch->content.data.capacity);
		sink_queue(sink, batch);
	}
}

// Rows that come late, or not at all, would be worse than rows that a crash may repeat.
bool sink_withholds_too_long(gale_sink *sink)
{
	const struct sink_batch *oldest = STAILQ_FIRST(&sink->withholding.batches) ?: sink->current;
	if (!oldest)
		return false;
	const int64_t waited = gale_clock() - oldest->begun_at;
	if (waited >= WITHHOLDING_TIME && !sink_awaits_barrier(sink))
		gale_request_checkpoint(sink->task);
	gale_wake_after(sink->task, GALE_SECOND);
	if (waited < 2 * WITHHOLDING_TIME &&
	    sink->withholding.account.used < 2 * sink->backlog_limit)
		return false;
	gale_warn(sink->task, "no checkpoint came in time, so a crash now would repeat some rows");
	return true;
}

// The barrier that will free the memory comes behind the rows in the sink's edges.
bool sink_withholds_too_much(gale_sink *sink)
{
	if (sink->withholding.account.used < sink->backlog_limit || sink->position.after_port ||
	    sink_awaits_barrier(sink))
		return false;
	gale_wake_after(sink->task, GALE_MILLISECOND);
	return true;
}
