// SPDX-License-Identifier: BSD-3-Clause
// Tuple trees (docs/reliability.md). On a stream that carries no trees, all of this is harmless
// and nearly free. Misuse, such as a second ack or an anchor to a released hold, aborts the run.
#pragma once

#include <gale/emit.h>

// Spouts with GALE_TRACKED: starts a tree, to which this callback can anchor any number of tuples.
// Exactly one of ack and fail is later called with the id.
GALE_API gale_anchor gale_track(gale_task *task, uint64_t id);

// Starts a tree for each of `count` consecutive ids, and returns the first of as many consecutive
// anchors.
GALE_API gale_anchor gale_track_many(gale_task *task, uint64_t first_id, unsigned count);

// How many more trees max_pending and the budget allow. next is not called at 0.
GALE_API uint64_t gale_track_room(const gale_task *task);

// In execute: fails the tree of an input row.
GALE_API void gale_fail_row(gale_task *task, unsigned row);

// Keeps the trees of any number of input rows open after execute has returned. It keeps no data.
// Zero-initialise one; release it with exactly one gale_ack or gale_fail.
typedef struct {
	uint64_t handle;
} gale_hold;

// In execute: adds rows to a hold, making it if it is zero.
GALE_API void gale_hold_rows(gale_task *task, gale_hold *hold, unsigned first, unsigned count);

// For windows: the timeout does not run while this hold lasts.
GALE_API void gale_hold_patiently(gale_task *task, gale_hold hold);

// Starts the timeout of the held trees afresh.
GALE_API void gale_renew(gale_task *task, gale_hold hold);

// An anchor to all that these holds keep; zero ones are passed over. Its cost does not depend on
// how many tuples are then anchored to it.
GALE_API gale_anchor gale_anchor_to(gale_task *task, const gale_hold *holds, size_t count);

// These do nothing with a zero hold.
GALE_API void gale_ack(gale_task *task, gale_hold hold);
GALE_API void gale_fail(gale_task *task, gale_hold hold);
