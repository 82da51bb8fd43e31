// SPDX-License-Identifier: BSD-3-Clause
// A tuple tree is a spout's tuple and all that bolts derive from it. The spout is told when the
// whole tree has been processed or has failed (docs/reference/reliability.md). Call these from the
// task's callbacks on its lcore. On an untracked stream they are harmless and nearly free. Misuse,
// such as a second ack or an anchor to a released hold, aborts the run.
#pragma once

#include <gale/emit.h>

// Starts a tree in a spout with GALE_TRACKED. This callback can anchor any number of tuples to it.
// Exactly one of the spout's `ack` and `fail` is later called with the id.
GALE_API gale_anchor gale_track(gale_task *task, uint64_t id);

// Starts a tree for each of `count` consecutive ids. Row i's anchor is the result plus i.
GALE_API gale_anchor gale_track_many(gale_task *task, uint64_t first_id, unsigned count);

// Returns how many more trees max_pending and the budget allow. At 0, `next` is not called.
GALE_API uint64_t gale_track_room(const gale_task *task);

// In execute: fails the tree of an input row.
GALE_API void gale_fail_row(gale_task *task, unsigned row);

// A hold delays the ack of any number of input rows past execute. It does not keep their data.
// Start with a zeroed one, and release it with exactly one gale_ack or gale_fail.
typedef struct {
	uint64_t handle;
} gale_hold;

// In execute: adds input rows to a hold, and creates the hold if it is zero.
GALE_API void gale_hold_rows(gale_task *task, gale_hold *hold, unsigned first, unsigned count);

// Suspends the timeout of the held trees until the hold is released, as a long window needs.
GALE_API void gale_hold_patiently(gale_task *task, gale_hold hold);

// Restarts the timeout of the held trees.
GALE_API void gale_renew(gale_task *task, gale_hold hold);

// Returns one anchor to all rows in these holds, and ignores zero holds. Its cost does not depend
// on how many tuples are then anchored to it.
GALE_API gale_anchor gale_anchor_to(gale_task *task, const gale_hold *holds, size_t count);

// Does the same for one hold. If a tuple that is anchored to the result fails, or anything that
// comes of it, the bolt's own `fail` is called with the id before the spout can replay. It must not
// emit.
GALE_API gale_anchor gale_anchor_watched(gale_task *task, gale_hold hold, uint64_t id);
// Does the same for a row of the current batch, which need not be held.
GALE_API gale_anchor gale_anchor_row_watched(gale_task *task, unsigned row, uint64_t id);

// Whether a held row belongs to a tree, so that failing it brings a replay. On a tracked stream
// that is not so for unanchored rows, such as an aggregate's results in a run with checkpoints.
GALE_API bool gale_hold_is_tracked(gale_task *task, gale_hold hold);

// These ack or fail the held rows, and release the hold. They do nothing with a zero hold.
GALE_API void gale_ack(gale_task *task, gale_hold hold);
GALE_API void gale_fail(gale_task *task, gale_hold hold);
