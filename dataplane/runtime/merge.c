// SPDX-License-Identifier: BSD-3-Clause
// Finds the order of the rows at the heads of a bolt's edges, and gathers them into batches.
#include "dataplane/runtime/merge.h"

#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/bolt.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/markers.h"
#include "dataplane/runtime/trees/trees.h"

// After a fork, an awaited edge may be silent because its sender is blocked on one of the full
// ones. Those are then read ahead, into up to a quarter of the budget, if that much is free.
#define READ_AHEAD_AFTER GALE_MILLISECOND
enum { BUDGET_PARTS = 4 };

// How long a silent edge is waited for, if it may have nothing to say (a live source) or may be
// stuck behind rows for which the read-ahead has no room.
#define LIVE_PATIENCE (100 * GALE_MILLISECOND)
#define STUCK_PATIENCE (5 * GALE_SECOND)

struct merge {
	int64_t waiting_since; // the gale_clock from which no input has moved, or 0

	// The batch that is being gathered, with the edge and the merge time of each row.
	struct merge_pick {
		struct edge *edge;
		int64_t time;
	} picks[GALE_BATCH_MAX];
	struct token tokens[GALE_BATCH_MAX];
	OWN_CACHE_LINE char rows[];
};

// What an edge has to offer: a row with this time, or else no row before this time.
struct merge_head {
	struct edge *edge;
	int64_t time;
	const char *row, *end; // what is left of the edge's current batch, or NULL
	const struct token *token; // of that row, or NULL
	size_t row_size;
	bool has_behind;
};

struct merge *merge_new(const struct component *component)
{
	size_t row_size = 0;
	for (unsigned i = 0; i < component->input_count; i++)
		row_size = MAX(row_size, component->inputs[i]->delivered.size);
	return alloc_lines(sizeof(struct merge) + GALE_BATCH_MAX * row_size + GALE_VIEW_PADDING);
}

// A late row is merged where it arrived, which is never before its edge's watermark.
static inline int64_t time_of(const struct merge_head *head, const char *row)
{
	const struct row_context *context = (const struct row_context *)(row + head->row_size) - 1;
	return (int64_t)((uint64_t)context->time.ns + (head->has_behind ? context->behind : 0));
}

// Whether the rows that wait here may keep their spout from sending what they wait for: more rows,
// or the flush that follows its drain marker.
static bool holds_spout_up(const gale_task *task)
{
	bool draining = false;
	for (unsigned i = 0; i < task->input_count; i++)
		draining |= task->inputs[i]->ending == MARKER_DRAIN;
	return task->component->tracked &&
	       (draining || task->engine->graph->max_pending || task->engine->barriers);
}

void merge_ack_waiting(gale_task *task, struct batch *batch, unsigned first)
{
	if (!batch->tokens)
		return;
	trees_release(task->trees, batch->tokens + first, batch->count - first);
	memset(batch->tokens + first, 0, (batch->count - first) * sizeof *batch->tokens);
}

// A checkpoint saves the rows that wait, so with checkpoints their trees need not wait at all.
static void park(gale_task *task, struct batch *batch, unsigned first)
{
	if (!batch->tokens || batch->parked)
		return;
	if (task->engine->barriers)
		merge_ack_waiting(task, batch, first);
	batch->parked = true;
	trees_toggle_parked(task->trees, batch->tokens + first, batch->count - first);
	task_lcore(task)->worked = true;
}

static struct batch *read_ahead(struct edge *edge)
{
	struct batch *batch = edge_read_ahead(edge);
	if (batch) {
		if (edge->current->parked)
			park(edge->consumer, batch, 0);
		edge->consumer->merge->waiting_since = 0;
		task_lcore(edge->consumer)->worked = true;
	}
	return batch;
}

// Finds the time at which to merge the edge's first row. A wild stamp would hold up all rows behind
// it, so if those return to an earlier time, it goes with the first of them. Returns false if that
// cannot be told yet.
static bool find_time(struct merge_head *head)
{
	struct edge *edge = head->edge;
	const struct batch *batch = edge->current;
	const int64_t time = head->time = time_of(head, head->row);
	if (time <= gale_after(MAX(edge->merged_time, edge->watermark.ns), GALE_FAR_STAMP))
		return true;
	for (unsigned row = edge->consumed + 1, seen = 1; batch; row = 0) {
		for (; row < batch->count; row++) {
			const int64_t later = time_of(head, batch->rows + row * head->row_size);
			if (gale_after(later, GALE_FAR_STAMP) < time) {
				head->time = later;
				return true;
			}
			if (later >= gale_after(time, GALE_STEP_SPAN) || ++seen == GALE_STEP_STAMPS)
				return true;
		}
		if (batch->markers & (MARKER_STEP | MARKERS_OF_ENDING) ||
		    time <= gale_after(markers_watermark_in(edge, batch), GALE_FAR_STAMP))
			return true;
		batch = (batch == edge->current ? edge->ahead : batch->next) ?: read_ahead(edge);
	}
	return false;
}

bool merge_may_read_ahead(const gale_task *task)
{
	size_t bytes = 0;
	for (unsigned i = 0; i < task->input_count; i++)
		bytes += task->inputs[i]->ahead_bytes;
	return bytes < gale_budget(task) / BUDGET_PARTS / task->peers.count &&
	       !budget_is_exceeded(task->engine);
}

static bool only_aligns(const struct component *component)
{
	return component->traits & GALE_ALIGNS && !component->order_is_required;
}

static bool is_given_up(const gale_task *task, struct edge *edge)
{
	const int64_t now = task_lcore(task)->now;
	// A rebalance may be holding the awaited source back, until the other edges are empty.
	if (only_aligns(task->component) && atomic_load(&task->engine->rebalancing))
		return true;
	edge->heard_at = edge->heard_at ?: now;
	return task->component->live ? now - edge->heard_at >= LIVE_PATIENCE : edge->given_up;
}

// Returns false if the edge need not be waited for.
static bool find_head(gale_task *task, struct edge *edge, struct merge_head *head)
{
	while (!edge->paused && !edge->held && edge_peek(edge) &&
	       edge->consumed == edge->current->count) {
		bolt_finish_batch(edge);
		task->merge->waiting_since = 0;
	}
	if (edge->paused || (!edge->current && edge_has_finished(edge)) ||
	    (edge->held && task->ignores_barrier))
		return false;
	const struct batch *batch = edge->current;
	const size_t size = edge->subscription->delivered.size;
	*head = (struct merge_head){ edge, .row_size = size,
				     .has_behind = edge->subscription->has_behind };
	if (batch) {
		head->row = batch->rows + edge->consumed * size;
		head->end = batch->rows + batch->count * size;
		head->token = batch->tokens ? batch->tokens + edge->consumed : NULL;
		if (find_time(head) || is_given_up(task, edge))
			return true;
	}
	head->row = NULL;
	head->time = edge->watermark.ns;
	return !is_given_up(task, edge);
}

bool merge_is_waiting(const gale_task *task)
{
	return task->merge->waiting_since;
}

static void wait_for(gale_task *task, struct edge *awaited)
{
	struct lcore *lcore = task_lcore(task);
	struct merge *merge = task->merge;
	merge->waiting_since = merge->waiting_since ?: lcore->now;
	const int64_t waited = lcore->now - merge->waiting_since;
	const bool parks = holds_spout_up(task);
	const bool may_be_stuck =
		task->component->after_fork && (waited >= READ_AHEAD_AFTER || parks);
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		if (!edge->current)
			continue;
		lcore->polling = true;
		if (parks) {
			park(task, edge->current, edge->consumed);
			for (struct batch *batch = edge->ahead; batch && !batch->parked;
			     batch = batch->next)
				park(task, batch, 0);
		}
		while (may_be_stuck && merge_may_read_ahead(task) && read_ahead(edge))
			;
	}
	if (may_be_stuck && waited >= STUCK_PATIENCE && !merge_may_read_ahead(task)) {
		awaited->given_up = true;
		if (!only_aligns(task->component))
			gale_fault(task,
				   "rows came out of time order, because it could wait no longer "
				   "for %s; raise --memory",
				   awaited->producer->component->name);
	}
}

static inline struct merge_head *earliest(struct merge_head *heads, unsigned count)
{
	struct merge_head *first = heads;
	for (struct merge_head *head = heads + 1; head < heads + count; head++)
		first = head->time < first->time ? head : first;
	return first;
}

// Inputs that need only stay level are taken a batch at a time. The bolt can let go of its rows
// only when the least watermark moves, so that edge goes first, even if its next row lies far
// ahead.
static struct merge_head *furthest_behind(struct merge_head *heads, unsigned count)
{
	struct merge_head *first = heads;
	for (struct merge_head *head = heads + 1; head < heads + count; head++) {
		const int64_t own = head->edge->watermark.ns, least = first->edge->watermark.ns;
		first = own < least || (own == least && !first->row) ? head : first;
	}
	return first;
}

// Copies rows in order until one needs find_head, and returns how many. Unless `mixes` is set, they
// are all from one edge.
static unsigned gather(struct merge *merge, struct merge_head *heads, unsigned head_count,
		       bool mixes)
{
	struct merge_head *const first = earliest(heads, head_count);
	char *into = merge->rows;
	unsigned count = 0;
	for (struct merge_head *head = first; head->row && (mixes || head == first);
	     head = earliest(heads, head_count)) {
		const int64_t time = head->time;
		merge->picks[count] = (struct merge_pick){ head->edge, time };
		merge->tokens[count++] = head->token ? *head->token++ : (struct token){ 0 };
		into = mempcpy(into, head->row, head->row_size);
		head->row += head->row_size;
		if (head->row == head->end || count == GALE_BATCH_MAX)
			break;
		head->time = time_of(head, head->row);
		if (head->time > gale_after(time, GALE_FAR_STAMP))
			break;
	}
	return count;
}

// Returns false if the bolt left some of the rows.
static bool execute_gathered(gale_task *task, unsigned count)
{
	struct merge *merge = task->merge;
	struct lcore *lcore = task_lcore(task);
	const struct batch *batch = merge->picks[0].edge->current;
	lcore->origin = batch->origin;
	const unsigned taken = bolt_execute(merge->picks[0].edge, merge->rows,
					    task->component->tracked ? merge->tokens : NULL, count,
					    batch->queued_at);
	for (const struct merge_pick *pick = merge->picks; pick < merge->picks + taken; pick++) {
		struct edge *edge = pick->edge;
		if (edge->current->parked)
			trees_toggle_parked(task->trees, &edge->current->tokens[edge->consumed], 1);
		edge->consumed++;
		edge->ending = 0;
		edge->merged_time = pick->time;
		edge->heard_at = lcore->now;
	}
	merge->waiting_since = 0;
	lcore->polling |= taken < count && task_takes_input(task);
	return taken == count;
}

void merge_inputs(gale_task *task)
{
	const struct component *component = task->component;
	// Any other bolt may ask which input or task its batch came from.
	const bool mixes = (component->traits & (GALE_ORDERED | GALE_MIXED_INPUTS)) == GALE_ORDERED;
	const bool aligns = only_aligns(component);
	const int64_t start = gale_clock();
	while (task_takes_input(task) && task->began - start < CALLBACK_BUDGET) {
		struct merge_head heads[task->input_count + 1];
		unsigned count = 0;
		for (unsigned i = 0; i < task->input_count; i++)
			count += find_head(task, task->inputs[i], &heads[count]);
		if (!count || !task_takes_input(task))
			return;

		struct merge_head *first =
			aligns ? furthest_behind(heads, count) : earliest(heads, count);
		const unsigned rows = aligns ? gather(task->merge, first, 1, false)
					     : gather(task->merge, heads, count, mixes);
		if (!rows)
			wait_for(task, first->edge);
		if (!rows || !execute_gathered(task, rows))
			return;
	}
}
