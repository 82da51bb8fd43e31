// SPDX-License-Identifier: BSD-3-Clause
// Feeds a bolt from its edges.
#include "dataplane/runtime/bolt.h"

#include <sys/param.h>

#include "dataplane/runtime/call.h"
#include "dataplane/runtime/carry.h"
#include "dataplane/runtime/crash.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/markers.h"
#include "dataplane/runtime/merge.h"
#include "dataplane/runtime/stream.h"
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

// Shorter batches do not help a bolt whose cost is for each batch rather than each row. So a slice
// keeps growing until a batch is slow. If even one row is slow, two are tried now and then, and a
// batch is then slow only if it takes half as long again as that row.
static void adjust_slice(gale_task *task, unsigned slice, unsigned rows, int64_t ns)
{
	enum { BATCHES_BETWEEN_TRIES = 16 };
	if (task->paced)
		return;
	if (ns > SLOW_EXECUTE && ns > task->fixed_us * GALE_MICROSECOND * 3 / 2) {
		const bool try_two =
			slice == 1 &&
			gale_counter_get(&task->stats->batches) % BATCHES_BETWEEN_TRIES == 0;
		task->fixed_us = try_two ? ns / GALE_MICROSECOND : 0;
		slice = try_two ? 2 : MAX(rows * QUICK_EXECUTE * 2 / ns, 1);
	} else if (slice < GALE_BATCH_MAX && ns * slice < rows * QUICK_EXECUTE) {
		slice = MIN(2 * slice, (unsigned)GALE_BATCH_MAX);
	} else if (slice < GALE_BATCH_MAX && rows == slice) {
		slice = MIN(slice + slice / 8 + 1, (unsigned)GALE_BATCH_MAX);
	} else {
		return;
	}
	atomic_store_explicit(&task->slice, slice, memory_order_relaxed);
}

static unsigned execute_slice(const struct edge *edge, const char *rows, struct token *tokens,
			      unsigned count, int64_t queued_at, struct call *call)
{
	gale_task *task = edge->consumer;
	task->current_edge = edge;
	task->current_input = rows;
	task->tokens = tokens;
	task->current_rows = count;
	task->rows_failed = 0;
	if (task->writes_later && !task->kept_since)
		task->kept_since = task_lcore(task)->origin;

	*call = call_begin(task);
	if (task->carry)
		rows = carry_begin(task, edge->subscription, rows, count);
	unsigned taken = task->type->execute(task, rows, count);
	if (taken > count) {
		gale_abort(task, "execute took %u rows of %u", taken, count);
		taken = 0;
	}
	if (task->emitted_in_call)
		streams_finish(task);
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
	if (task->sink && !task->writes_later)
		histogram_record(&stats->arrival, call->ended - task_lcore(task)->origin, taken);
	return taken;
}

unsigned bolt_execute(struct edge *edge, const char *rows, struct token *tokens, unsigned count,
		      int64_t queued_at)
{
	gale_task *task = edge->consumer;
	const size_t row_size = edge->subscription->delivered.size;
	edge->ending = 0;
	task_unwait(task);

	unsigned done = 0;
	for (int64_t spent = 0; done < count && spent < CALLBACK_BUDGET;) {
		const unsigned slice = atomic_load_explicit(&task->slice, memory_order_relaxed);
		const unsigned offered =
			task->carry && task->carry->row_by_row
				? 1
				: crash_limit_rows(MIN(count - done, slice), tokens);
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

void bolt_finish_batch(struct edge *edge)
{
	if (edge->current->markers)
		markers_take(edge, edge->current);
	edge_release(edge);
	task_lcore(edge->consumer)->worked = true;
}

bool bolt_take_batch(struct edge *edge)
{
	const struct batch *batch = edge->paused || edge->held ? NULL : edge_peek(edge);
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
	bolt_finish_batch(edge);
	return true;
}

// Takes a batch from each edge in turn, until all are empty or its time is used up.
static void take_input(gale_task *task)
{
	const bool has_more =
		task->resume == GALE_BUSY || (task->worked && task_lcore(task)->has_more);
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
		if (task->began - start > task_budget(task))
			return;
	}
	// With its queues empty the task counts as idle, so its partial batches are sent at once,
	// unless a task that may have called it directly has more rows.
	task->worked = has_more;
}

static bool has_caught_up(const gale_task *task)
{
	for (unsigned i = 0; i < task->input_count; i++)
		if (task->inputs[i]->ahead && !task->merge)
			return false;
	return !task->frozen;
}

void bolt_poll(gale_task *task)
{
	task->hurried = task->hurried && !has_caught_up(task);
	if (task->merge)
		merge_inputs(task);
	else
		take_input(task);
	markers_poll(task);
}
