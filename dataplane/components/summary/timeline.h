// SPDX-License-Identifier: BSD-3-Clause
// Traffic over a span that is not known in advance, in fixed memory. Only slots that have traffic
// are kept, so a far stamp costs one slot. When there are too many, all become longer. The result
// does not depend on the order in which they were added.
#pragma once

#include <gale/base.h>

enum { TIMELINE_SLOTS = 4096, CHART_COLUMNS = 64 };

struct timeline_slot {
	int64_t start;
	int64_t first, last; // the times of its earliest and latest packet
	uint64_t packets, bytes;
};

// Zero-initialise one.
struct summary_timeline {
	int64_t slot_length;
	size_t count;
	struct timeline_slot slots[TIMELINE_SLOTS + 1]; // in order
};

// Whether windows of this length can be added.
bool timeline_takes(int64_t length);
// Adds the traffic of a window with such a length.
void timeline_add(struct summary_timeline *timeline, struct timeline_slot window, int64_t length);

// The traffic in equal steps, without any that lies far from the rest in time.
struct chart {
	struct timeline_slot all, shown; // totals with and without that
	int64_t step;
	size_t count;
	struct timeline_slot columns[CHART_COLUMNS];
};

void timeline_chart(const struct summary_timeline *timeline, struct chart *chart);
