// SPDX-License-Identifier: BSD-3-Clause
// Edge ids for emitted rows, and the updates that a callback leaves for the ackers.
#include "dataplane/runtime/trees/trees.h"

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stream.h"

struct trees *trees_new(gale_task *task)
{
	struct trees *trees = alloc_lines(sizeof *trees);
	if (task->component->tracked) {
		trees->updates = task_updates(task)->cursor;
		trees->ackers = task->engine->graph->acker->tasks;
	}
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
	trees->anchor_capacity = 2 * trees->anchor_capacity ?: GALE_BATCH_MAX;
	trees->anchors =
		gale_resize(trees->anchors, trees->anchor_capacity, sizeof *trees->anchors);
}

static void send_updates(struct trees *trees)
{
	if (trees->updates.count)
		gale_out_end(&trees->updates);
}

void trees_poll(gale_task *task)
{
	roots_poll(task);
	if (task->trees->holds.token_count && task->phase < TASK_ENDING)
		holds_poll(task);
	send_updates(task->trees);
}

void trees_end(gale_task *task)
{
	roots_retire_idle_page(task);
	trees_settle(task);
}

void trees_branch(gale_task *task, struct selection rows, struct token *tokens)
{
	struct token *const in_hand = task->tokens, *const others = task->trees->anchors;
	const uint32_t in_hand_count = in_hand ? task->rows_in_hand : 0;
	const uint32_t other_count = task->trees->anchor_count;
	uint64_t random = task->random;

	for (unsigned i = 0; i < rows.count; i++) {
		const gale_anchor anchor = rows.anchors[rows.picks ? rows.picks[i] : i];
		struct token *parent;
		if (anchor < in_hand_count) {
			parent = &in_hand[anchor];
		} else if (anchor - GALE_BATCH_MAX < other_count) {
			parent = &others[anchor - GALE_BATCH_MAX];
		} else {
			if (anchor != GALE_UNANCHORED && anchor >= task->rows_in_hand)
				gale_abort(task,
					   "anchored a tuple to %u, which is not in hand; "
					   "hold an input to anchor to it later",
					   anchor);
			tokens[i] = (struct token){ 0 };
			continue;
		}
		const uint64_t id = edge_id(&random);
		parent->value ^= id;
		tokens[i] = (struct token){ parent->root, id };
	}
	task->random = random;
}

// Sends one update for each run of tokens of one tree. Even a value of zero is sent: it completes
// a tree that got no tuples.
static void send_tokens(struct trees *trees, const struct token *tokens, size_t count)
{
	const gale_task_range ackers = trees->ackers;
	gale_out out = trees->updates;
	for (size_t i = 0; i < count;) {
		struct update update = { tokens[i].root, tokens[i].value };
		while (++i < count && tokens[i].root == update.root)
			update.value ^= tokens[i].value;
		if (update.root)
			emit_update(&out, ackers, update);
	}
	trees->updates = out;
}

void trees_release_rows(gale_task *task, unsigned taken)
{
	send_tokens(task->trees, task->tokens, taken);
}

void trees_settle(gale_task *task)
{
	struct trees *trees = task->trees;
	if (trees->holds.loan_count || trees->holds.released_count)
		holds_settle(task);
	if (trees->anchor_count)
		send_tokens(trees, trees->anchors, trees->anchor_count);
	trees->anchor_count = 0;
	send_updates(trees);
}

void trees_fail(gale_task *task, const struct token *tokens, size_t count, gale_failure why)
{
	for (size_t i = 0; i < count; i++)
		if (tokens[i].root && (!i || tokens[i].root != tokens[i - 1].root))
			trees_update(task->trees,
				     update_of(UPDATE_FAIL, tokens[i].root, failure_pack(why)));
}

void trees_shed(gale_task *task, const struct token *tokens, unsigned count, uint32_t consumer)
{
	trees_fail(task, tokens, count, (gale_failure){ GALE_SHED, consumer });
	send_updates(task->trees);
}

void gale_fail_row(gale_task *task, unsigned row)
{
	if (row >= task->rows_in_hand) {
		gale_abort(task, "failed row %u, which is not in hand", row);
		return;
	}
	task->rows_failed++;
	if (task->tokens) {
		trees_fail(task, &task->tokens[row], 1, (gale_failure){ GALE_FAILED, task->id });
		// An id that nobody acks, so that no order of updates completes the tree.
		task->tokens[row].value ^= edge_id(&task->random);
	}
}
