// SPDX-License-Identifier: BSD-3-Clause
// What a task knows of the gaps in its event time (gale/time.h), since time last stepped back.
#pragma once

#include "dataplane/runtime/batch.h"

// There is a list for each kind of gap, and that of the partly unseen has the unseen too. A stop's
// gap has no end, and swallows those that it touches. A restart takes that gap back, so a further
// list has the other partly unseen ones alone.
enum { TIMELINE_BOUNDED_UNSEEN = GALE_GAP_PARTLY_UNSEEN + 1 };

struct edge;

struct timeline {
	struct gap_list lists[TIMELINE_BOUNDED_UNSEEN + 1];
	bool lost_earlier; // before a step back
	unsigned steps;

	// For a task that sets event time. Its input was cut at its start or at its stop, which is
	// reported with the time of its first or last row, unless the component has reported that
	// itself.
	bool start_cut, stop_cut, start_reported, stop_reported;
	// By gale_clock, when a spout's first turn ended, or when a bolt's source began. Else 0.
	int64_t read_since;
	bool has_rows;
	bool has_clock; // last_time and stray_from are from the gale_event_clock that it published
	int64_t last_time;
	// The greatest watermark of inputs that may not send it again after a restore, or
	// INT64_MIN.
	int64_t greatest_input;
	// A bit for each input that had finished before a step back, and the greatest watermark of
	// those. A restored source sends its own again, which means nothing on the new timeline.
	uint64_t left_inputs;
	int64_t left_watermark;
	int64_t resumed_at; // after a restore: all time before this has been seen. Else INT64_MIN

	// Where its stray gap will begin. A bolt with several sources takes the latest of theirs,
	// since one may have real rows where another has only strays.
	int64_t stray_from;
	bool takes_strays;
};

void timeline_init(struct timeline *timeline);
// Records a gap without passing it on. Returns false if it was known already.
bool timeline_record(gale_task *task, struct gap gap);
void timeline_take_gap(struct edge *input, struct gap gap);
void timeline_take_strays(gale_task *task, int64_t from); // for a bolt with several sources
void timeline_take_ending(gale_task *task); // of any input
void timeline_begin_spout(gale_task *task); // after its first turn
// For a task that sets event time, before it sends rows. Without one, `first` and `last` are NULL.
void timeline_see_rows(gale_task *task, const gale_time *first, const gale_time *last);

void timeline_leave_inputs(struct timeline *timeline, uint64_t inputs, int64_t watermark);

void timeline_report_stop(gale_task *task);
void timeline_report_strays(gale_task *task); // once no more input is expected
void timeline_copy(gale_task *to, const gale_task *from); // for a rebalance
void timeline_free(struct timeline *timeline);
