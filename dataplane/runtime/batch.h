// SPDX-License-Identifier: BSD-3-Clause
// Rows that wait on an edge, with all that they refer to, and the markers that follow them.
#pragma once

#include <gale/schema.h>

#include "dataplane/base/memory.h"
#include "dataplane/runtime/arena.h"

// A row's place in a tuple tree. A root of 0 means none.
struct token {
	uint64_t root;
	uint64_t value; // the row's edge id, XORed with those of its children
};

enum marker {
	MARKER_WATERMARK = 1 << 0,
	MARKER_FLUSH = 1 << 1, // the sender has nothing more unless a tree fails
	MARKER_END = 1 << 2,
};

struct batch {
	struct batch *next;
	uint32_t count;
	uint32_t markers;
	gale_time watermark;
	int64_t queued_at; // gale_clock, at its first row
	int64_t origin; // gale_clock, when a spout took in what the first row came from
	struct token *tokens; // one a row, on a tracked edge
	struct arena views;
	OWN_CACHE_LINE char rows[];
};
