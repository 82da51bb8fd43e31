// SPDX-License-Identifier: BSD-3-Clause
// A batch is what an edge's ring carries: rows, a copy of the bytes that their views point at, and
// the markers that follow those rows.
#pragma once

#include <gale/schema.h>

#include "dataplane/base/memory.h"
#include "dataplane/runtime/arena.h"

// A row's place in a tuple tree. A root of 0 means that the row is in no tree.
struct token {
	uint64_t root;
	uint64_t value; // the row's edge id, XORed with those of its children
};

enum marker {
	MARKER_WATERMARK = 1 << 0,
	MARKER_FLUSH = 1 << 1, // the sender will send nothing more unless a tree fails
	MARKER_END = 1 << 2,
};

struct batch {
	struct batch *next;
	uint32_t count;
	uint32_t markers;
	gale_time watermark;
	int64_t queued_at; // the gale_clock when its first row was added
	int64_t origin; // the gale_clock when a spout read the input that led to the first row
	struct token *tokens; // one for each row on a tracked edge, else NULL
	struct arena views;
	OWN_CACHE_LINE char rows[];
};
