// SPDX-License-Identifier: BSD-3-Clause
// Merges the inputs of a bolt by event time, where the order of its rows matters. The next row is
// the earliest of those at the heads of the edges, and a tie goes to the first edge. An empty edge
// is waited for until its watermark shows that it has nothing earlier, so the order depends only on
// the input, and not on batches or on the speed of the senders.
#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/bolt.h"
#include "dataplane/runtime/engine.h"

// A row that is this far ahead of its edge's last may have a wild stamp, which would hold up all
// rows behind it. These limits match those of gale_event_clock.
#define FAR (60 * GALE_SECOND)
enum { MAX_STRAY_ROWS = 1000 };

// An awaited edge may be silent because its sender is blocked on one of the full ones. Those are
// then read ahead, into up to a quarter of the budget.
#define READ_AHEAD_AFTER GALE_MILLISECOND
enum { BUDGET_PARTS = 4 };

// How long a silent edge is waited for, if it may have nothing to say (a live source) or may be
// stuck behind the rows that wait here (max_pending, or a full read-ahead).
#define LIVE_PATIENCE (100 * GALE_MILLISECOND)
#define STUCK_PATIENCE (5 * GALE_SECOND)

// A late row is merged where it arrived, which is never before its edge's watermark.
static int64_t time_of(const struct edge *edge, const struct batch *batch, unsigned row)
{
	const size_t end = (size_t)(row + 1) * edge->subscription->delivered.size;
	const struct row_context *context = (const struct row_context *)(batch->rows + end) - 1;
	return edge->subscription->has_behind
		       ? gale_after(context->time.ns, (int64_t)MIN(context->behind, INT64_MAX))
		       : context->time.ns;
}

// Finds the time at which to merge the edge's first row. If the rows after it return to an earlier
// time, it goes with the first of those. Returns false if that cannot be told yet.
static bool head_time(struct edge *edge, int64_t *time)
{
	const struct batch *batch = edge->current;
	*time = time_of(edge, batch, edge->consumed);
	if (*time <= gale_after(MAX(edge->merged_time, edge->watermark.ns), FAR))
		return true;
	for (unsigned row = edge->consumed + 1, seen = 1; batch; row = 0) {
		for (; row < batch->count; row++) {
			const int64_t later = time_of(edge, batch, row);
			if (gale_after(later, FAR) < *time) {
				*time = later;
				return true;
			}
			if (later >= gale_after(*time, GALE_SECOND) || ++seen == MAX_STRAY_ROWS)
				return true;
		}
		if (batch->markers & (MARKER_STEP | MARKERS_OF_ENDING) ||
		    (batch->markers & MARKER_WATERMARK &&
		     *time <= gale_after(batch->watermark.ns, FAR)))
			return true;
		batch = (batch == edge->current ? edge->ahead : batch->next)
				?: edge_read_ahead(edge);
	}
	return false;
}

static size_t bytes_read_ahead(const gale_task *task)
{
	size_t bytes = 0;
	for (unsigned i = 0; i < task->input_count; i++)
		bytes += task->inputs[i]->ahead_bytes;
	return bytes;
}

static bool may_read_ahead(const gale_task *task)
{
	return bytes_read_ahead(task) < gale_budget(task) / BUDGET_PARTS / task->peers.count;
}

static bool is_given_up(gale_task *task, struct edge *edge)
{
	const int64_t now = task_lcore(task)->now;
	edge->heard_at = edge->heard_at ?: now;
	if (task->component->live)
		return now - edge->heard_at >= LIVE_PATIENCE;
	if (now - edge->heard_at < STUCK_PATIENCE || edge->given_up)
		return edge->given_up;
	edge->given_up = (task->component->tracked && task->engine->graph->max_pending) ||
			 !may_read_ahead(task);
	if (edge->given_up)
		gale_fault(task,
			   "rows came out of time order, because it could wait no longer for %s; "
			   "raise --memory or max_pending",
			   edge->producer->component->name);
	return edge->given_up;
}

// What an edge has to offer: a row with this time, or else no row before this time.
struct merge_head {
	struct edge *edge;
	unsigned index;
	int64_t time;
	bool has_row;
};

static bool precedes(int64_t time, unsigned index, const struct merge_head *other)
{
	return !other->edge || time < other->time || (time == other->time && index < other->index);
}

// The result has no edge if this one need not be waited for.
static struct merge_head head_of(gale_task *task, unsigned index)
{
	struct edge *edge = task->inputs[index];
	while (!edge->paused && edge_peek(edge) && edge->consumed == edge->current->count)
		bolt_take_rows(edge, 0);
	struct merge_head head = { edge, index };
	if (edge->paused || (!edge->current && edge->ending))
		return (struct merge_head){ 0 };
	head.has_row = edge->current && head_time(edge, &head.time);
	if (head.has_row || (edge->current && is_given_up(task, edge))) {
		head.has_row = true;
		return head;
	}
	head.time = edge->watermark.ns;
	return is_given_up(task, edge) ? (struct merge_head){ 0 } : head;
}

static void wait_for(gale_task *task, const struct edge *awaited)
{
	struct lcore *lcore = task_lcore(task);
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		lcore->polling |= edge->current != NULL;
		if (edge != awaited && edge->current &&
		    lcore->now - awaited->heard_at >= READ_AHEAD_AFTER)
			while (may_read_ahead(task) && edge_read_ahead(edge))
				lcore->worked = true;
	}
}

// Returns how many rows at the head of an edge come before any of the other edges'.
static unsigned run_length(struct merge_head first, const struct merge_head *second)
{
	struct edge *edge = first.edge;
	unsigned row = edge->consumed + 1;
	for (; row < edge->current->count; row++) {
		const int64_t time = time_of(edge, edge->current, row);
		if (!precedes(time, first.index, second) || time > gale_after(first.time, FAR))
			break;
	}
	return row - edge->consumed;
}

void merge_inputs(gale_task *task)
{
	const int64_t start = gale_clock();
	while (task_takes_input(task) && task->began - start < CALLBACK_BUDGET) {
		struct merge_head first = { 0 }, second = { 0 };
		for (unsigned i = 0; i < task->input_count; i++) {
			const struct merge_head head = head_of(task, i);
			if (head.edge && precedes(head.time, i, &first)) {
				second = first;
				first = head;
			} else if (head.edge && precedes(head.time, i, &second)) {
				second = head;
			}
		}
		if (first.edge && !first.has_row)
			wait_for(task, first.edge);
		if (!first.has_row || !task_takes_input(task))
			return;
		first.edge->merged_time = first.time;
		first.edge->heard_at = task_lcore(task)->now;
		if (!bolt_take_rows(first.edge, run_length(first, &second)))
			return;
	}
}
