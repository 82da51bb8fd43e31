// SPDX-License-Identifier: BSD-3-Clause
// Feeds a bolt from its edges, and follows their markers to its flush and end.
#include "dataplane/runtime/bolt.h"

#include <sys/param.h>

#include "dataplane/runtime/call.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/trees/trees.h"

// A bolt that takes longer than this over one batch is given fewer rows at a time, and its senders
// make their batches equally short. Other tasks on the lcore then still get their turns, and rows
// do not wait long in its queue.
#define SLOW_EXECUTE (5 * GALE_MILLISECOND)
#define QUICK_EXECUTE GALE_MILLISECOND

char *bolt_inbox(gale_task *task, size_t size)
{
	if (size > task->inbox_size) {
		free(task->inbox);
		task->inbox_size = MAX(size, 2 * task->inbox_size);
		task->inbox = alloc_lines(task->inbox_size + GALE_VIEW_PADDING);
	}
	return task->inbox;
}

void gale_pace(gale_task *task, unsigned rows)
{
	task->paced = true;
	atomic_store_explicit(&task->slice, MAX(MIN(rows, (unsigned)GALE_BATCH_MAX), 1),
			      memory_order_relaxed);
}

void gale_set_in_flight(gale_task *task, bool in_flight)
{
	task->in_flight = in_flight;
}

static void adjust_slice(gale_task *task, unsigned slice, unsigned rows, int64_t ns)
{
	if (task->paced)
		return;
	if (ns > SLOW_EXECUTE)
		slice = MAX(rows * QUICK_EXECUTE * 2 / ns, 1);
	else if (slice < GALE_BATCH_MAX && ns * slice < rows * QUICK_EXECUTE)
		slice = MIN(2 * slice, (unsigned)GALE_BATCH_MAX);
	else
		return;
	atomic_store_explicit(&task->slice, slice, memory_order_relaxed);
}

static unsigned execute_slice(const struct edge *edge, const char *rows, struct token *tokens,
			      unsigned count, int64_t queued_at, struct call *call)
{
	gale_task *task = edge->consumer;
	task->current_edge = edge;
	task->tokens = tokens;
	task->current_rows = count;
	task->rows_failed = 0;

	*call = call_begin(task);
	unsigned taken = task->type->execute(task, rows, count);
	if (taken > count) {
		gale_abort(task, "execute took %u rows of %u", taken, count);
		taken = 0;
	}
	if (tokens && queued_at)
		trees_release(task->trees, tokens, taken);
	task->current_rows = 0;
	call_end(task, call, taken > 0);
	if (!taken)
		return 0;

	struct task_stats *stats = task->stats;
	gale_count(&stats->executed, taken);
	gale_count(&stats->acked, taken - MIN(taken, task->rows_failed));
	gale_count(&stats->failed, task->rows_failed);
	call_record_batch(task, call, taken, queued_at ? task->began - queued_at : 0);
	if (task->sink)
		histogram_record(&stats->arrival, call->ended - task_lcore(task)->origin, 1);
	return taken;
}

unsigned bolt_execute(struct edge *edge, const char *rows, struct token *tokens, unsigned count,
		      int64_t queued_at)
{
	gale_task *task = edge->consumer;
	const size_t row_size = edge->subscription->delivered.size;
	edge->flushed = false;
	task_unwait(task);

	unsigned done = 0;
	for (int64_t spent = 0; done < count && spent < CALLBACK_BUDGET;) {
		const unsigned slice = atomic_load_explicit(&task->slice, memory_order_relaxed);
		const unsigned offered = MIN(count - done, slice);
		struct call call;
		const unsigned taken =
			execute_slice(edge, rows + done * row_size, tokens ? tokens + done : NULL,
				      offered, queued_at, &call);
		if (taken)
			adjust_slice(task, slice, taken, call.own_ns);
		done += taken;
		spent += call.own_ns;
		if (taken < offered || !task_takes_input(task))
			break;
	}
	return done;
}

// The watermark is the least of those of the inputs that have not flushed or ended. Once all have,
// it stays where it is, and the flush callback emits what is left.
static void update_watermark(gale_task *task)
{
	int64_t least = INT64_MAX;
	bool waiting = false;
	for (unsigned i = 0; i < task->input_count; i++) {
		if (!task->inputs[i]->flushed) {
			least = MIN(least, task->inputs[i]->watermark.ns);
			waiting = true;
		}
	}
	if (!waiting || least <= task->watermark.ns)
		return;

	task->watermark.ns = least;
	if (task->type->watermark) {
		struct call call = call_begin(task);
		task->type->watermark(task, task->watermark);
		call_end(task, &call, false);
	} else {
		gale_advance(task, task->watermark);
	}
}

void bolt_take_markers(struct edge *edge, unsigned markers, gale_time watermark)
{
	gale_task *task = edge->consumer;
	task_unwait(task);
	// The watermark is applied before the flush, so that the bolt sees the same sequence
	// whether or not the two came in one batch.
	if (markers & MARKER_WATERMARK) {
		edge->watermark.ns = MAX(edge->watermark.ns, watermark.ns);
		update_watermark(task);
	}
	if (markers & (MARKER_FLUSH | MARKER_END)) {
		edge->flushed = task->flush_pending = true;
		edge->ended |= (markers & MARKER_END) != 0;
		update_watermark(task);
	}
}

bool bolt_take_batch(struct edge *edge)
{
	const struct batch *batch = edge_peek(edge);
	if (!batch)
		return false;
	struct lcore *lcore = task_lcore(edge->consumer);
	lcore->origin = batch->origin;

	const unsigned first = edge->consumed;
	if (first < batch->count) {
		const size_t row_size = edge->subscription->delivered.size;
		edge->consumed += bolt_execute(edge, batch->rows + first * row_size,
					       batch->tokens ? batch->tokens + first : NULL,
					       batch->count - first, batch->queued_at);
		if (edge->consumed < batch->count) {
			lcore->polling |= task_takes_input(edge->consumer);
			return false;
		}
	}
	if (batch->markers)
		bolt_take_markers(edge, batch->markers, batch->watermark);
	edge_release(edge);
	lcore->worked = true;
	return true;
}

// Takes a batch from each edge in turn, until all are empty or CALLBACK_BUDGET is used up.
static void take_input(gale_task *task)
{
	const bool fed_directly = task->worked;
	int64_t start = 0;
	for (unsigned empty = 0; empty < task->input_count && task_takes_input(task);) {
		if (++task->next_input >= task->input_count)
			task->next_input = 0;
		if (!bolt_take_batch(task->inputs[task->next_input])) {
			empty++;
			continue;
		}
		empty = 0;
		start = start ?: task->began;
		if (task->began - start > CALLBACK_BUDGET)
			return;
	}
	// With its queues empty the task counts as idle, so its partial batches are sent at once.
	task->worked = fed_directly;
}

static void count_inputs(const gale_task *task, unsigned *flushed, unsigned *ended)
{
	*flushed = *ended = 0;
	for (unsigned i = 0; i < task->input_count; i++) {
		*flushed += task->inputs[i]->flushed;
		*ended += task->inputs[i]->ended;
	}
}

// A flush that comes before the end serves only to release held trees, so a bolt that holds none is
// not called for it. A bolt that prints its totals thus does so once, however many replays there
// were.
static void follow_markers(gale_task *task)
{
	unsigned flushed, ended;
	count_inputs(task, &flushed, &ended);
	if (flushed < task->input_count) {
		task->flush_pending = task->drained = false;
		return;
	}
	const bool last = ended == task->input_count;
	if (task->flush_pending) {
		const bool wanted = last || (task->trees && holds_keep_trees(task));
		task->flush = task->type->flush && wanted ? GALE_BUSY : GALE_DONE;
		task->flush_pending = false;
		task->flush_sent = false;
		task->drained = true;
		task->phase = TASK_FLUSHING;
	}
	if (task->phase == TASK_FLUSHING && !task_step(task, &task->flush, task->type->flush))
		return;

	task->phase = TASK_RUNNING;
	if (last)
		task_end(task);
	else
		task_mark_flushed(task);
}

void bolt_poll(gale_task *task)
{
	take_input(task);
	// If the bolt has emitted rows since it passed a flush on, it must send another flush after
	// them.
	if (task->flush_pending || task->phase == TASK_FLUSHING ||
	    (task->drained && !task->flush_sent))
		follow_markers(task);
}
