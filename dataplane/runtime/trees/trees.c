// SPDX-License-Identifier: BSD-3-Clause
// Edge ids for emitted rows, and the updates that a callback leaves for the ackers.
#include "dataplane/runtime/trees/trees.h"

#include <rte_ring.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stream.h"

struct trees *trees_new(gale_task *task)
{
	struct trees *trees = alloc_lines(sizeof *trees);
	if (task->component->tracked)
		trees->updates = task_updates(task)->cursor;
	roots_init(task, &trees->roots);
	return trees;
}

void trees_free(gale_task *task)
{
	if (!task->trees)
		return;
	roots_free(task);
	holds_free(&task->trees->holds);
	free(task->trees->anchors);
	free(task->trees);
}

void trees_grow_anchors(struct trees *trees)
{
	trees->anchor_capacity = 2 * trees->anchor_count;
	trees->anchors =
		gale_resize(trees->anchors, trees->anchor_capacity, sizeof *trees->anchors);
}

static void send_updates(struct trees *trees)
{
	if (trees->updates.count)
		gale_out_end(&trees->updates);
}

void trees_renew(struct trees *trees, const struct token *tokens, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (tokens[i].root && (!i || tokens[i].root != tokens[i - 1].root))
			trees_update(trees, control_update(UPDATE_RENEW, tokens[i].root, 0));
}

void trees_toggle_parked(struct trees *trees, const struct token *tokens, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (tokens[i].root)
			trees_update(trees,
				     control_update(UPDATE_PARK, tokens[i].root, tokens[i].value));
}

static void renew_batches(gale_task *task, const struct batch *batch, int64_t before)
{
	for (; batch && batch->tokens; batch = batch->next)
		if (batch->queued_at < before)
			trees_renew(task->trees, batch->tokens, batch->count);
}

// A row that waits its turn in a queue is not lost. Replaying it would only lengthen the queue.
static void renew_queues(gale_task *task, int64_t before)
{
	for (unsigned i = 0; i < task->input_count; i++) {
		const struct edge *edge = task->inputs[i];
		renew_batches(task, edge->current, before);
		renew_batches(task, edge->ahead, before);
		const unsigned fill = edge_fill(edge);
		GALE_AUTO_FREE void **batches = gale_alloc(fill, sizeof *batches);
		const unsigned count =
			rte_ring_dequeue_burst_start(edge->full, batches, fill, NULL);
		rte_ring_dequeue_finish(edge->full, 0);
		for (unsigned b = 0; b < count; b++)
			renew_batches(task, batches[b], before);
	}
	for (unsigned i = 0; i < task->output_count; i++) {
		renew_batches(task, task->outputs[i]->open, before);
		renew_batches(task, task->outputs[i]->backlog, before);
	}
}

void trees_poll(gale_task *task)
{
	struct trees *trees = task->trees;
	const int64_t period = task->engine->graph->timeout / RENEWALS_PER_TIMEOUT,
		      now = task_lcore(task)->now;
	roots_poll(task);
	if (period && now >= trees->renew_queues_at && !task_has_ended(task)) {
		trees->renew_queues_at = gale_after(now, period);
		renew_queues(task, now - period);
	}
	if (trees->holds.to_park_count && !task_has_ended(task))
		holds_settle(task);
	if (task->trees->holds.token_count && !task_has_ended(task))
		holds_poll(task);
	send_updates(task->trees);
}

void trees_end(gale_task *task)
{
	roots_retire_idle_page(task);
	trees_settle(task);
}

// The anchors of some rows, and the tokens of the current callback that anchors refer to.
struct parents {
	const gale_anchor *anchors;
	const uint16_t *picks;
	struct token *inputs, *others;
	uint32_t input_count, other_count;
};

static struct parents parents_of(const gale_task *task, const struct selection *rows)
{
	return (struct parents){ rows->anchors,
				 rows->picks,
				 task->tokens,
				 task->trees->anchors,
				 task->tokens ? task->current_rows : 0,
				 task->trees->anchor_count };
}

// NULL for a row that is in no tree.
static inline struct token *parent_of(gale_task *task, struct parents parents, unsigned row)
{
	const gale_anchor anchor = parents.anchors[parents.picks ? parents.picks[row] : row];
	if (anchor < parents.input_count)
		return &parents.inputs[anchor];
	if (anchor - GALE_BATCH_MAX < parents.other_count)
		return &parents.others[anchor - GALE_BATCH_MAX];
	if (anchor != GALE_UNANCHORED && anchor >= task->current_rows)
		gale_abort(task,
			   "anchored a tuple to %u, which is not in hand; hold an input to anchor "
			   "to it later",
			   anchor);
	return NULL;
}

void trees_branch(gale_task *task, const struct selection *rows, struct token *tokens)
{
	const struct parents parents = parents_of(task, rows);
	uint64_t random = task->random;
	for (unsigned i = 0, count = rows->count; i < count; i++) {
		struct token *parent = parent_of(task, parents, i);
		const uint64_t id = edge_id(&random);
		if (parent)
			parent->value ^= id;
		tokens[i] = (struct token){ parent ? parent->root : 0, id };
	}
	task->random = random;
	task->trees->tokens_changed = true;
}

// The parents of the rows if each has its own and they lie side by side, else NULL.
static struct token *consecutive_parents(struct parents parents, unsigned count)
{
	if (parents.picks)
		return NULL;
	const gale_anchor first = parents.anchors[0];
	gale_anchor differs = 0;
	for (gale_anchor i = 0; i < count; i++)
		differs |= parents.anchors[i] ^ (first + i);
	if (differs)
		return NULL;
	if ((uint64_t)first + count <= parents.input_count)
		return &parents.inputs[first];
	if ((uint64_t)(first - GALE_BATCH_MAX) + count <= parents.other_count)
		return &parents.others[first - GALE_BATCH_MAX];
	return NULL;
}

struct token *trees_lend(gale_task *task, const struct selection *rows, gale_task *consumer)
{
	const struct parents parents = parents_of(task, rows);
	consumer->trees->tokens_changed = false;
	struct token *tokens = consecutive_parents(parents, rows->count);
	if (tokens)
		return tokens;
	tokens = consumer->trees->inbox;
	for (unsigned i = 0, count = rows->count; i < count; i++) {
		const struct token *parent = parent_of(task, parents, i);
		tokens[i] = (struct token){ parent ? parent->root : 0, 0 };
	}
	return tokens;
}

void trees_take_back(gale_task *task, const struct selection *rows, const gale_task *consumer,
		     const struct token *tokens)
{
	if (!consumer->trees->tokens_changed)
		return;
	task->trees->tokens_changed = true;
	if (tokens != consumer->trees->inbox)
		return;
	const struct parents parents = parents_of(task, rows);
	for (unsigned i = 0, count = rows->count; i < count; i++) {
		struct token *parent = parent_of(task, parents, i);
		if (parent)
			parent->value ^= tokens[i].value;
	}
}

// Sends one update for each run of tokens of one tree. Even a value of zero is sent: it completes
// a tree that got no tuples.
void trees_release(struct trees *trees, const struct token *tokens, size_t count)
{
	gale_out out = trees->updates;
	for (size_t i = 0; i < count;) {
		struct update update = { tokens[i].root, tokens[i].value };
		while (++i < count && tokens[i].root == update.root)
			update.value ^= tokens[i].value;
		if (update.root)
			emit_update(&out, update);
	}
	trees->updates = out;
}

void trees_settle(gale_task *task)
{
	struct trees *trees = task->trees;
	if (trees->holds.anchor_count || trees->holds.released_count ||
	    trees->holds.to_unpark_count)
		holds_settle(task);
	if (trees->anchor_count && is_spout(task->component) && !trees->holds.slot_count)
		roots_release(task);
	else if (trees->anchor_count)
		trees_release(trees, trees->anchors, trees->anchor_count);
	trees->anchor_count = 0;
	send_updates(trees);
}

void trees_fail(gale_task *task, const struct token *tokens, size_t count, gale_failure why)
{
	for (size_t i = 0; i < count; i++)
		if (tokens[i].root && (!i || tokens[i].root != tokens[i - 1].root))
			trees_update(task->trees, control_update(UPDATE_FAIL, tokens[i].root,
								 failure_pack(why)));
}

void trees_shed(gale_task *task, const struct token *tokens, unsigned count, uint32_t consumer)
{
	trees_fail(task, tokens, count, (gale_failure){ GALE_SHED, consumer });
	send_updates(task->trees);
}

void gale_fail_row(gale_task *task, unsigned row)
{
	if (row >= task->current_rows) {
		gale_abort(task, "failed row %u, which is not in hand", row);
		return;
	}
	task->rows_failed++;
	if (task->tokens) {
		trees_fail(task, &task->tokens[row], 1, (gale_failure){ GALE_FAILED, task->id });
		// An id that nobody acks, so that no order of updates completes the tree.
		task->tokens[row].value ^= edge_id(&task->random);
		task->trees->tokens_changed = true;
	}
}
