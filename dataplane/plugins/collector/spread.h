// SPDX-License-Identifier: BSD-3-Clause
// Emits flows as rows, cut where the windows of later bolts may begin. A flow's packets are taken
// to be evenly spaced from its first to its last, and its bytes follow them. The parts are whole
// numbers that add up to the flow, and a time without a packet gets no part.
#pragma once

#include <gale/emit.h>

#include "flow.h"

struct spreader {
	int64_t period; // parts end at its multiples; 0 leaves flows whole
	// A flow that began before the watermark is moved to begin there, and so keeps its rate.
	// Otherwise its older packets all count at the watermark.
	bool shifts;
	int64_t latest; // the time of the latest row so far

	bool blocked; // the output was, when it last emitted

	bool begun;
	bool whole; // no flow of the batch has to be cut
	size_t emitted; // of whole flows
	struct unfinished_flow *unfinished;
	size_t unfinished_count, capacity;
	int64_t next; // the earliest time at which one of those has a packet
};

// Returns true once all flows are out. Until then, call it again with the same flows.
bool spread_flows(struct spreader *spreader, gale_task *task, struct flow_row *flows, size_t count,
		  struct flow_span span);
void spreader_free(struct spreader *spreader);
