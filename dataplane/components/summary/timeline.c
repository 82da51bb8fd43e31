// SPDX-License-Identifier: BSD-3-Clause
// Keeps the slots of a timeline, and chooses the range and the step of its chart.
#include "timeline.h"

#include <string.h>
#include <sys/param.h>

#include <gale/time.h>

#define MS GALE_MILLISECOND
#define SECOND GALE_SECOND
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

// Each divides the next. With the last, all times fit in the slots.
static const int64_t slot_lengths[] = { MS,          10 * MS,  100 * MS,    SECOND,
					10 * SECOND, MINUTE,   10 * MINUTE, HOUR,
					DAY,         10 * DAY, 100 * DAY };

// clang-format off
static const int64_t steps[] = {
	MS, 2 * MS, 5 * MS, 10 * MS, 20 * MS, 50 * MS, 100 * MS, 200 * MS, 500 * MS,
	SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 20 * SECOND, 30 * SECOND,
	MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 20 * MINUTE, 30 * MINUTE,
	HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR,
	DAY, 2 * DAY, 5 * DAY, 10 * DAY, 20 * DAY, 50 * DAY, 100 * DAY, 500 * DAY, 2000 * DAY,
};
// clang-format on

bool timeline_takes(int64_t length)
{
	for (size_t i = 0; i < GALE_COUNT(slot_lengths); i++)
		if (slot_lengths[i] == length)
			return true;
	return false;
}

static void merge(struct timeline_slot *into, const struct timeline_slot *from)
{
	into->first = into->packets ? MIN(into->first, from->first) : from->first;
	into->last = into->packets ? MAX(into->last, from->last) : from->last;
	into->packets += from->packets;
	into->bytes += from->bytes;
}

static void lengthen(struct summary_timeline *timeline, int64_t least)
{
	const int64_t *length = slot_lengths;
	while (*length < least)
		length++;
	timeline->slot_length = *length;
	size_t kept = 0;
	for (size_t i = 0; i < timeline->count; i++) {
		struct timeline_slot slot = timeline->slots[i];
		slot.start -= slot.start % *length;
		if (kept && timeline->slots[kept - 1].start == slot.start)
			merge(&timeline->slots[kept - 1], &slot);
		else
			timeline->slots[kept++] = slot;
	}
	timeline->count = kept;
}

void timeline_add(struct summary_timeline *timeline, struct timeline_slot window, int64_t length)
{
	if (!window.packets)
		return;
	if (timeline->slot_length < length)
		lengthen(timeline, length);
	window.start = MAX(window.start, 0);
	window.start -= window.start % timeline->slot_length;
	struct timeline_slot *const end = timeline->slots + timeline->count, *at = timeline->slots;
	for (size_t left = timeline->count; left; left /= 2)
		if (at[left / 2].start < window.start) {
			at += left / 2 + 1;
			left--;
		}
	if (at < end && at->start == window.start) {
		merge(at, &window);
		return;
	}
	memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
	*at = window;
	for (timeline->count++; timeline->count > TIMELINE_SLOTS;)
		lengthen(timeline, timeline->slot_length + 1);
}

// Whether the chart, which spans `span` so far, should cross a gap to the packets beyond it. The
// longer the gap, the greater their share of all packets must be.
static bool is_worth_crossing(int64_t gap, int64_t span, uint64_t beyond, uint64_t all)
{
	if (gap <= GALE_FAR_STAMP || gap / 4 <= span)
		return true;
	return gap <= 366 * DAY && beyond > all / (gap <= DAY ? 100 : 3);
}

// Grows the range of slots [*low, *high] from the one with the middle packet.
static void find_range(const struct summary_timeline *timeline, uint64_t all, size_t *low,
		       size_t *high)
{
	const struct timeline_slot *slots = timeline->slots;
	uint64_t before = 0;
	for (*low = 0; *low + 1 < timeline->count && before + slots[*low].packets <= all / 2;
	     ++*low)
		before += slots[*low].packets;
	*high = *low;
	uint64_t after = all - before - slots[*low].packets;
	for (;;) {
		const int64_t first = slots[*low].start, last = slots[*high].start;
		if (*low > 0 &&
		    is_worth_crossing(first - slots[*low - 1].start, last - first, before, all))
			before -= slots[--*low].packets;
		else if (*high + 1 < timeline->count &&
			 is_worth_crossing(slots[*high + 1].start - last, last - first, after, all))
			after -= slots[++*high].packets;
		else
			return;
	}
}

void timeline_chart(const struct summary_timeline *timeline, struct chart *chart)
{
	*chart = (struct chart){ 0 };
	for (size_t i = 0; i < timeline->count; i++)
		merge(&chart->all, &timeline->slots[i]);
	if (!timeline->count)
		return;
	size_t low, high;
	find_range(timeline, chart->all.packets, &low, &high);
	const int64_t from = timeline->slots[low].start, to = timeline->slots[high].start;
	const int64_t *step = steps;
	while (*step % timeline->slot_length || to / *step - from / *step >= CHART_COLUMNS)
		step++;
	chart->step = *step;
	chart->count = to / *step - from / *step + 1;
	for (size_t i = 0; i < chart->count; i++)
		chart->columns[i].start = (from / *step + (int64_t)i) * *step;
	for (const struct timeline_slot *slot = timeline->slots + low;
	     slot <= timeline->slots + high; slot++) {
		merge(&chart->columns[slot->start / *step - from / *step], slot);
		merge(&chart->shown, slot);
	}
}
