// SPDX-License-Identifier: BSD-3-Clause
// Holding a row adds a child to its tree that never leaves the task. The row itself is acked when
// execute returns, like any other, and the child keeps the tree open. A handle is a slot number and
// that slot's generation, so a use after release is detected.
#include <sys/param.h>

#include <gale/migrate.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/carry.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"

enum { RENEWALS_PER_ROUND = 4096 };
#define PATIENCE_WITHOUT_TIMEOUT (30 * GALE_SECOND)

struct hold {
	uint32_t generation;
	uint32_t next_free; // plus one
	struct token *tokens;
	size_t count;
	size_t parked; // how many of the tokens, from the first, the ackers know to be parked
	unsigned joins, parked_joins; // how many pending joins are anchored to it; are parked
	bool used, released, patient, to_park;
	bool waits; // for later input, so that its tokens are parked
	gale_time watermark; // the task's, when the hold began
	int64_t renewed; // the gale_clock when it began, or was last renewed
	struct row_context context; // of its first row, if the task carries that
};

struct hold_anchor {
	uint32_t slot, anchor;
};

struct tree_join {
	size_t count;
	uint64_t watch_id; // for the bolt's `fail`, if `watched`
	bool parked, watched;
	uint32_t slots[];
};

// On a task that sees no trees, holds stay zero.
static struct hold *find(gale_task *task, gale_hold handle, const char *action)
{
	if (!handle.handle)
		return NULL;
	const uint32_t slot = (uint32_t)handle.handle - 1;
	if (task->trees && slot < task->trees->holds.slot_count) {
		struct hold *hold = &task->trees->holds.slots[slot];
		if (hold->used && !hold->released && hold->generation == handle.handle >> 32)
			return hold;
	}
	gale_abort(task, "%s a tuple that it had already acked or failed", action);
	return NULL;
}

static struct hold *find_or_make(gale_task *task, gale_hold *handle)
{
	if (handle->handle)
		return find(task, *handle, "added to the hold of");
	struct holds *holds = &task->trees->holds;
	if (!holds->first_free) {
		GALE_APPEND(holds->slots, holds->slot_count, (struct hold){ 0 });
		holds->first_free = holds->slot_count;
	}
	struct hold *hold = &holds->slots[holds->first_free - 1];
	handle->handle = (uint64_t)hold->generation << 32 | holds->first_free;
	holds->first_free = hold->next_free;
	hold->used = true;
	hold->watermark = task->watermark;
	hold->renewed = task->began;
	holds->working++;
	return hold;
}

// A hold that waits only for joins is parked when they all are.
static void park_if_waiting(struct holds *holds, struct hold *hold)
{
	const bool waits =
		hold->waits || (hold->released && hold->joins && hold->joins == hold->parked_joins);
	if (waits && hold->parked < hold->count && !hold->to_park) {
		hold->to_park = true;
		GALE_APPEND(holds->to_park, holds->to_park_count, hold - holds->slots);
	}
}

static void stop_working(struct holds *holds, const struct hold *hold)
{
	if (!hold->patient && !hold->released) {
		holds->working--;
		holds->changed = true;
	}
}

static void drop_tokens(struct holds *holds, struct hold *hold)
{
	holds->token_count -= hold->count;
	free(hold->tokens);
	hold->tokens = NULL;
	hold->count = hold->parked = 0;
}

// Gives the hold a child of each token. Consecutive tokens of one tree share a child.
static void add_children(gale_task *task, struct hold *hold, struct token *parents, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct token *parent = &parents[i];
		if (!parent->root ||
		    (hold->count && hold->tokens[hold->count - 1].root == parent->root))
			continue;
		const struct token child = { parent->root, edge_id(&task->random) };
		parent->value ^= child.value;
		task->trees->tokens_changed = true;
		GALE_APPEND(hold->tokens, hold->count, child);
		task->trees->holds.token_count++;
	}
	park_if_waiting(&task->trees->holds, hold);
}

static void hold_rows(gale_task *task, gale_hold *handle, unsigned first, unsigned count,
		      bool with_trees)
{
	if (first > task->current_rows || count > task->current_rows - first) {
		gale_abort(task, "held %u rows from row %u, which are not in hand", count, first);
		return;
	}
	const bool tracked = task->tokens && with_trees;
	if (!tracked && !task->component->carries)
		return;
	const bool is_new = !handle->handle;
	struct hold *hold = find_or_make(task, handle);
	if (hold && is_new && count && task->component->carries && task->current_edge)
		hold->context = *carry_context(task, first);
	if (hold && tracked)
		add_children(task, hold, task->tokens + first, count);
}

void gale_hold_rows(gale_task *task, gale_hold *handle, unsigned first, unsigned count)
{
	hold_rows(task, handle, first, count, !task->keeps_rows);
}

bool gale_hold_is_tracked(gale_task *task, gale_hold handle)
{
	const struct hold *hold = find(task, handle, "asked about");
	return hold && hold->count;
}

void holds_suspend_timeout(gale_task *task, gale_hold handle, bool waits)
{
	struct hold *hold = find(task, handle, "held");
	if (!hold)
		return;
	stop_working(&task->trees->holds, hold);
	hold->patient = true;
	hold->waits |= waits;
	park_if_waiting(&task->trees->holds, hold);
}

void gale_hold_patiently(gale_task *task, gale_hold handle)
{
	if (task->trees)
		task->trees->holds.was_patient = true;
	holds_suspend_timeout(task, handle, true);
}

void gale_bequeath(gale_task *task, gale_hold handle, gale_task *successor, gale_hold *into)
{
	struct hold *old = find(task, handle, "bequeathed");
	struct hold *new = old ? find_or_make(successor, into) : NULL;
	if (!new)
		return;
	// Children change the tokens' values, so the values that were parked are kept to undo that.
	struct holds *holds = &task->trees->holds;
	for (; old->parked; old->parked--)
		GALE_APPEND(holds->to_unpark, holds->to_unpark_count, old->tokens[old->parked - 1]);
	old->to_park = false;
	new->context = old->context;
	add_children(successor, new, old->tokens, old->count);
	if (old->patient)
		gale_hold_patiently(successor, *into);
}

int64_t holds_patience(const gale_task *task)
{
	return task->engine->graph->timeout ?: PATIENCE_WITHOUT_TIMEOUT;
}

gale_time holds_watermark(gale_task *task)
{
	const int64_t expired = task_lcore(task)->now - holds_patience(task);
	struct holds *holds = &task->trees->holds;
	gale_time time = task->watermark;
	for (uint32_t i = 0; holds->working && i < holds->slot_count; i++) {
		const struct hold *hold = &holds->slots[i];
		if (hold->used && !hold->patient && !hold->released && hold->renewed > expired)
			time.ns = MIN(time.ns, hold->watermark.ns);
	}
	holds->changed = false;
	return time;
}

void gale_renew(gale_task *task, gale_hold handle)
{
	struct hold *hold = find(task, handle, "renewed");
	if (!hold)
		return;
	hold->renewed = task->began;
	trees_renew(task->trees, hold->tokens, hold->count);
}

static gale_anchor anchor_to_trees(gale_task *task, const gale_hold *handles, size_t count,
				   const uint64_t *watch_id)
{
	struct trees *trees = task->trees;
	struct tree_join *join = gale_scratch(task, sizeof *join + count * sizeof *join->slots);
	*join = (struct tree_join){ .watch_id = watch_id ? *watch_id : 0, .watched = watch_id };
	for (size_t i = 0; i < count; i++) {
		const struct hold *hold = find(task, handles[i], "anchored to");
		if (hold && hold->count)
			join->slots[join->count++] = hold - trees->holds.slots;
	}
	if (!join->count)
		return GALE_UNANCHORED;

	struct holds *holds = &trees->holds;
	const struct hold *first = &holds->slots[join->slots[0]];
	if (join->count == 1 && first->count == 1 && !watch_id) {
		const gale_anchor anchor = trees_add_anchors(trees, 1);
		trees->anchors[anchor - GALE_BATCH_MAX] =
			(struct token){ first->tokens[0].root, 0 };
		GALE_APPEND(holds->anchors, holds->anchor_count,
			    (struct hold_anchor){ join->slots[0], anchor });
		return anchor;
	}
	for (size_t i = 0; i < join->count; i++)
		holds->slots[join->slots[i]].joins++;
	const size_t size = sizeof *join + join->count * sizeof *join->slots;
	return roots_start_tree(task, (uintptr_t)memcpy(gale_alloc(1, size), join, size));
}

// What is anchored to holds gets the event time of the first of them.
static gale_anchor anchor_to(gale_task *task, const gale_hold *handles, size_t count,
			     const uint64_t *watch_id)
{
	gale_anchor anchor = anchor_to_trees(task, handles, count, watch_id);
	size_t first = 0;
	while (first < count && !handles[first].handle)
		first++;
	const struct hold *hold = task->component->carries && first < count
					  ? find(task, handles[first], "anchored to")
					  : NULL;
	if (!hold)
		return anchor;
	struct trees *trees = task->trees;
	if (anchor == GALE_UNANCHORED) {
		anchor = trees_add_anchors(trees, 1);
		trees->anchors[anchor - GALE_BATCH_MAX] = (struct token){ 0 };
	}
	task->carry->of_holds =
		gale_resize(task->carry->of_holds, trees->anchor_capacity, sizeof hold->context);
	task->carry->of_holds[anchor - GALE_BATCH_MAX] = hold->context;
	return anchor;
}

gale_anchor gale_anchor_to(gale_task *task, const gale_hold *handles, size_t count)
{
	return anchor_to(task, handles, count, NULL);
}

gale_anchor gale_anchor_watched(gale_task *task, gale_hold handle, uint64_t id)
{
	return anchor_to(task, &handle, 1, &id);
}

// The row is passed on and not kept, so it stays in its tree even in a run with checkpoints.
gale_anchor gale_anchor_row_watched(gale_task *task, unsigned row, uint64_t id)
{
	if (!task->tokens)
		return row;
	gale_hold hold = { 0 };
	hold_rows(task, &hold, row, 1, true);
	const gale_anchor anchor = gale_anchor_watched(task, hold, id);
	gale_ack(task, hold);
	return anchor;
}

// The tokens are sent only when the callback returns, since it may still anchor tuples to them.
static void release(struct holds *holds, struct hold *hold)
{
	stop_working(holds, hold);
	hold->released = true;
	if (hold->joins)
		park_if_waiting(holds, hold);
	else
		GALE_APPEND(holds->released, holds->released_count, hold - holds->slots);
}

void gale_ack(gale_task *task, gale_hold handle)
{
	struct hold *hold = find(task, handle, "acked");
	if (hold)
		release(&task->trees->holds, hold);
}

static void fail(gale_task *task, struct hold *hold, gale_failure why)
{
	trees_fail(task, hold->tokens, hold->count, why);
	drop_tokens(&task->trees->holds, hold);
}

void gale_fail(gale_task *task, gale_hold handle)
{
	struct hold *hold = find(task, handle, "failed");
	if (!hold)
		return;
	gale_count(&task->stats->failed, hold->count);
	if (hold->patient && hold->count)
		barrier_note_failure(task);
	// In cleanup no update can be sent any more.
	if (task->in_callback)
		fail(task, hold, (gale_failure){ GALE_FAILED, task->id });
	else
		drop_tokens(&task->trees->holds, hold);
	release(&task->trees->holds, hold);
}

void holds_ack_all(gale_task *task)
{
	struct holds *holds = &task->trees->holds;
	for (uint32_t i = 0; i < holds->slot_count; i++)
		if (holds->slots[i].used && !holds->slots[i].released)
			release(holds, &holds->slots[i]);
}

// A tree's id is a number, and for a join that is its address.
static struct tree_join *join_of(uint64_t id)
{
	return (struct tree_join *)(uintptr_t)id;
}

void holds_free_join(uint64_t id)
{
	free(join_of(id));
}

void holds_park_join(gale_task *task, uint64_t id)
{
	struct holds *holds = &task->trees->holds;
	struct tree_join *join = join_of(id);
	join->parked = true;
	for (size_t i = 0; i < join->count; i++) {
		holds->slots[join->slots[i]].parked_joins++;
		park_if_waiting(holds, &holds->slots[join->slots[i]]);
	}
}

void holds_resolve_join(gale_task *task, uint64_t id, const gale_failure *why)
{
	struct holds *holds = &task->trees->holds;
	GALE_AUTO_FREE struct tree_join *join = join_of(id);
	// A task that a rebalance has replaced is closed, but still resolves its trees.
	if (why && join->watched && task->opened && task->type->fail)
		task->type->fail(task, join->watch_id, *why);
	else if (why && join->watched && task->replaced && !gale_stop_requested(task))
		gale_fault(task, "a row that it passed on before its rebalance has failed, and the "
				 "replay may be dropped");
	for (size_t i = 0; i < join->count; i++) {
		struct hold *hold = &holds->slots[join->slots[i]];
		if (why)
			fail(task, hold, *why);
		hold->joins--;
		hold->parked_joins -= join->parked;
		if (hold->released)
			release(holds, hold);
	}
}

// The children of a hold's only token are reported as if that token were acked and held anew, so a
// parked token's value is always its own id. Reporting them alone could make the entry zero.
static void add_to_hold(gale_task *task, struct hold *hold, struct token *anchor)
{
	if (!hold->count || !anchor->value) {
		anchor->root = 0;
		return;
	}
	const uint64_t id = edge_id(&task->random), change = hold->tokens[0].value ^ id;
	anchor->value ^= change;
	hold->tokens[0].value = id;
	if (hold->parked)
		trees_toggle_parked(task->trees, &(struct token){ anchor->root, change }, 1);
}

void holds_settle(gale_task *task)
{
	struct trees *trees = task->trees;
	struct holds *holds = &trees->holds;
	for (size_t i = 0; i < holds->anchor_count; i++)
		add_to_hold(task, &holds->slots[holds->anchors[i].slot],
			    &trees->anchors[holds->anchors[i].anchor - GALE_BATCH_MAX]);
	trees_toggle_parked(trees, holds->to_unpark, holds->to_unpark_count);
	for (size_t i = 0; i < holds->released_count; i++) {
		struct hold *hold = &holds->slots[holds->released[i]];
		trees_toggle_parked(trees, hold->tokens, hold->parked);
		trees_release(trees, hold->tokens, hold->count);
		drop_tokens(holds, hold);
		*hold = (struct hold){ .generation = hold->generation + 1,
				       .next_free = holds->first_free };
		holds->first_free = holds->released[i] + 1;
	}
	for (size_t i = 0; i < holds->to_park_count; i++) {
		struct hold *hold = &holds->slots[holds->to_park[i]];
		if (hold->to_park && hold->count) {
			trees_toggle_parked(trees, hold->tokens + hold->parked,
					    hold->count - hold->parked);
			hold->parked = hold->count;
		}
		hold->to_park = false;
	}
	holds->anchor_count = holds->released_count = holds->to_park_count =
		holds->to_unpark_count = 0;
}

// Restarts the timeouts of the trees that are held patiently, several times in each timeout. This
// is repeated, rather than recorded at the owner, so that the trees of a lost task do time out.
void holds_poll(gale_task *task)
{
	struct holds *holds = &task->trees->holds;
	struct lcore *lcore = task_lcore(task);
	const int64_t timeout = task->engine->graph->timeout;
	if (!timeout)
		return;

	for (size_t left = RENEWALS_PER_ROUND; lcore->now >= holds->renew_at && left;) {
		const struct hold *hold = &holds->slots[holds->renew_slot];
		left--;
		if ((hold->patient || hold->joins) && holds->renew_token < hold->count) {
			trees_renew(task->trees, &hold->tokens[holds->renew_token++], 1);
			continue;
		}
		holds->renew_token = 0;
		if (++holds->renew_slot == holds->slot_count) {
			holds->renew_slot = 0;
			holds->renew_at = gale_after(lcore->now, timeout / RENEWALS_PER_TIMEOUT);
		}
	}
	lcore_wake_at(lcore, holds->renew_at);
}

void holds_free(struct holds *holds)
{
	for (uint32_t i = 0; i < holds->slot_count; i++)
		free(holds->slots[i].tokens);
	free(holds->slots);
	free(holds->released);
	free(holds->anchors);
	free(holds->to_park);
	free(holds->to_unpark);
}
