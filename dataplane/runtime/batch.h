// SPDX-License-Identifier: BSD-3-Clause
// A batch is what an edge's ring carries: rows, a copy of the bytes that their views point at, and
// the markers that follow those rows. It is only as large as its rows need; see edge.c.
#pragma once

#include <gale/time.h>

#include "dataplane/base/memory.h"
#include "dataplane/runtime/arena.h"

// A row's place in a tuple tree. A root of 0 means that the row is in no tree.
struct token {
	uint64_t root;
	uint64_t value; // the row's edge id, XORed with those of its children
};

// The markers of a batch take effect after its rows, in this order.
enum marker {
	MARKER_GAP = 1 << 0,
	MARKER_WATERMARK = 1 << 1,
	MARKER_STEP = 1 << 2, // time has stepped back, and watermarks start afresh
	// The spouts upstream have finished, and wait for their trees. Rows that are still being
	// worked on, or are replayed, may follow.
	MARKER_DRAIN = 1 << 3,
	// All those trees now wait in windows, so no row follows unless a result fails.
	MARKER_FLUSH = 1 << 4,
	MARKER_END = 1 << 5,
	MARKER_BARRIER =
		1 << 6, // of a checkpoint; it never shares a batch with a step or an ending
};

// The three stages of an ending. Each has a greater value than those before it.
enum { MARKERS_OF_ENDING = MARKER_DRAIN | MARKER_FLUSH | MARKER_END };

struct gap {
	gale_gap_kind kind;
	int64_t from, to;
};

static inline bool gap_is_unseen(struct gap gap)
{
	return gap.kind == GALE_GAP_UNSEEN || gap.kind == GALE_GAP_PARTLY_UNSEEN;
}

// Sorted, and with no gap touching another.
struct gap_list {
	struct gap *gaps;
	size_t count;
};

static inline bool gap_list_is_open_ended(const struct gap_list *list)
{
	return list->count && list->gaps[list->count - 1].to == INT64_MAX;
}

struct batch {
	struct batch *next;
	size_t bytes; // what the budget has been charged for it, its views included
	uint32_t count, room; // rows: those it has, and the most that fit
	uint32_t markers;
	bool parked; // by a merge: the tokens of the rows that have not been executed
	gale_time watermark;
	struct gap gap;
	int64_t queued_at; // the gale_clock when its first row was added
	int64_t origin; // the gale_clock when a spout read the input that led to the first row
	struct token *tokens; // one for each row on a tracked edge, else NULL
	struct locality_range *locality;
	struct arena views;
	_Alignas(64) char rows[];
};
