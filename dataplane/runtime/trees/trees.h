// SPDX-License-Identifier: BSD-3-Clause
// A task's part in tuple trees: the tokens that it gives to its rows (trees.c), the trees it owns
// (roots.c) and the tokens it holds (holds.c).
//
// Every tuple belongs to one tree. A tuple with anchors in several starts a tree of its own, a
// join, which its bolt owns; the anchors are held until the join is resolved, and share its fate.
#pragma once

#include <gale/ack.h>

#include "dataplane/runtime/task.h"
#include "dataplane/runtime/trees/pages.h"
#include "dataplane/runtime/trees/update.h"

enum { RENEWALS_PER_TIMEOUT = 4 };

struct roots {
	struct pages pages;
	struct root_page *filling; // NULL when the next tree needs a new page
	uint32_t incarnation;
	uint64_t next_root;
	uint64_t pending;
	uint64_t parked; // of those, the trees that only wait in windows
	uint64_t stalled_with; // `pending` has been this since stalled_at, with all parked and no
			       // room
	int64_t stalled_at;
	size_t page_limit;
	int64_t scan_at;
	unsigned losses; // the value of engine->losses that was last acted on

	// Verdicts on the trees that were complete when the callback that began them ended.
	struct update *completed;
	size_t completed_count, completed_room;

	// Ids to ack at once, where there are no ackers.
	uint64_t *untracked;
	size_t untracked_count;

	// After a spout's rebalance (io/feed/migrate.c). A new task counts the parked trees of old
	// ones whose verdicts it awaits, and an old task has a type on the heap that forwards them.
	uint64_t adopted;
	gale_type *forwarder;
};

struct holds {
	struct hold *slots;
	uint32_t slot_count;
	uint32_t first_free; // plus one
	uint64_t token_count;
	uint32_t *released; // slots acked in this callback
	size_t released_count;
	struct hold_anchor *anchors; // those of this callback that stand for a hold's only token
	size_t anchor_count;
	uint32_t *to_park; // slots that may have tokens to park
	size_t to_park_count;
	struct token *to_unpark; // tokens that a rebalance has handed on
	size_t to_unpark_count;
	uint32_t working; // holds that are neither patient nor released
	bool changed; // since holds_watermark
	bool was_patient; // it has held rows patiently, even if they were in no tree

	// The sweep that renews patient holds.
	int64_t renew_at;
	uint32_t renew_slot;
	size_t renew_token;
};

struct trees {
	gale_out updates;

	// What anchors from GALE_BATCH_MAX up refer to, in this callback.
	struct token *anchors;
	uint32_t anchor_count, anchor_capacity;

	int64_t renew_queues_at;
	struct roots roots;
	struct holds holds;
	bool tokens_changed; // since trees_lend; most consumers add no child that is queued
	struct token inbox[GALE_BATCH_MAX]; // the tokens of the rows of a direct call
};

// trees.c

struct trees *trees_new(gale_task *task);
void trees_free(gale_task *task);
void trees_poll(gale_task *task); // verdicts, timeouts and renewals
void trees_end(gale_task *task); // sends its last updates

// Gives each row a new edge id in the tree of its anchor.
void trees_branch(gale_task *task, const struct selection *rows, struct token *tokens);
// Rows that are executed by a direct call need no edge ids or updates, since their parents cannot
// be acked before them. The consumer borrows the parents' tokens, or tokens with their roots, and
// afterwards the ids of the children that it has added are merged back into the parents.
struct token *trees_lend(gale_task *task, const struct selection *rows, gale_task *consumer);
void trees_take_back(gale_task *task, const struct selection *rows, const gale_task *consumer,
		     const struct token *tokens);
// Acks tokens.
void trees_release(struct trees *trees, const struct token *tokens, size_t count);
// Sends all that a callback has done to trees.
void trees_settle(gale_task *task);
void trees_renew(struct trees *trees, const struct token *tokens, size_t count);
// A parked token waits for later input, so its tree does not count against max_pending. The same
// update parks a token and ends that.
void trees_toggle_parked(struct trees *trees, const struct token *tokens, size_t count);
void trees_fail(gale_task *task, const struct token *tokens, size_t count, gale_failure why);
void trees_shed(gale_task *task, const struct token *tokens, unsigned count, uint32_t consumer);
void trees_grow_anchors(struct trees *trees);

static inline bool trees_pending(const gale_task *task)
{
	return task->trees->roots.pending;
}

static inline bool trees_await_verdicts(const gale_task *task)
{
	return task->trees->roots.pending || task->trees->roots.adopted;
}

static inline bool trees_all_parked(const gale_task *task)
{
	return task->trees->roots.parked == task->trees->roots.pending;
}

// No edge to an acker is tracked, so an update needs no anchor.
static inline void emit_update(gale_out *out, struct update update)
{
	unsigned room;
	*(struct update *)gale_out_rows(out, &room) = update;
	out->count++;
}

static inline void trees_update(struct trees *trees, struct update update)
{
	emit_update(&trees->updates, update);
}

// Returns the first of `count` new anchors, whose tokens the caller fills in.
static inline gale_anchor trees_add_anchors(struct trees *trees, unsigned count)
{
	const uint32_t first = trees->anchor_count;
	trees->anchor_count += count;
	if (trees->anchor_count > trees->anchor_capacity)
		trees_grow_anchors(trees);
	return GALE_BATCH_MAX + first;
}

// An edge id is never zero, which would leave no trace in the XOR.
static inline uint64_t edge_id(uint64_t *random)
{
	return random_next(random) ?: 1;
}

// roots.c

void roots_init(gale_task *task, struct roots *roots);
void roots_free(gale_task *task);
void roots_poll(gale_task *task);
void roots_release(gale_task *task); // settles the trees that a spout's callback has begun
void roots_retire_idle_page(gale_task *task);
gale_anchor roots_start_tree(gale_task *task, uint64_t id); // a spout's message id, or a join

// holds.c

void holds_free(struct holds *holds);
void holds_settle(gale_task *task);
void holds_poll(gale_task *task);
// Like gale_hold_patiently, but unless the hold `waits` for later input, its trees are not parked.
void holds_suspend_timeout(gale_task *task, gale_hold handle, bool waits);
void holds_resolve_join(gale_task *task, uint64_t join, const gale_failure *why); // NULL: acked
void holds_park_join(gale_task *task, uint64_t join);
// How long a working hold may delay a marker. One that is never released must not stop time.
int64_t holds_patience(const gale_task *task);
// The watermark at which the oldest of the working holds began, or else the task's own.
gale_time holds_watermark(gale_task *task);
void holds_free_join(uint64_t join);
void holds_ack_all(gale_task *task);

static inline bool holds_keep_trees(const gale_task *task)
{
	return task->trees->holds.token_count;
}

// Whether the bolt has rows that it is expected to finish without waiting for a window.
static inline bool holds_are_working(const gale_task *task)
{
	return task->trees->holds.working;
}
