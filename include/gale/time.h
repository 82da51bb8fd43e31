// SPDX-License-Identifier: BSD-3-Clause
// Event time that can jump, and the stretches of time that the input does not cover.
//
// A component that gives rows their event time keeps a gale_event_clock, and shows it each stamp:
//
//	if (!gale_event_clock_see(&clock, row->time)) {
//		gale_out_end(&out);
//		gale_event_clock_step(task, &clock);
//	}
//	row->behind = gale_event_clock_behind(&clock, row->time);
//
// It calls gale_event_clock_publish after each batch, and gale_event_clock_finish at the end.
#pragma once

#include <gale/schema.h>

// A stamp is far when it is this much beyond the lateness from the rest. Far stamps are a step once
// there are this many in a row, or they span this long.
#define GALE_FAR_STAMP (60 * GALE_SECOND)
#define GALE_STEP_SPAN GALE_SECOND
enum { GALE_STEP_STAMPS = 1000 };

typedef enum {
	GALE_GAP_UNSEEN, // the input went on, but was not read: before a start, or after a stop
	GALE_GAP_REPEATED, // time has stepped back, and passes through this stretch again
	GALE_GAP_LOST, // some of the input was dropped
	GALE_GAP_STRAY, // the input ended long before this, so any row here has a wrong stamp
	GALE_GAP_PARTLY_UNSEEN, // some of the input was not read, but the rest may have rows here
} gale_gap_kind;

// Tells every bolt downstream about the time from `from` up to, but not including, `to`. Report a
// gap before the watermark passes it. INT64_MIN and INT64_MAX stand for no bound.
//
// The engine reports the time before a GALE_LIVE spout's first turn as unseen, or that before its
// first row if this is earlier. It also reports the time after the last row of a spout that is
// stopped. A spout that knows better first reports a gap of its own up to INT64_MAX, or one from
// INT64_MIN, which may be empty. That must come before its first row or watermark and, if it has no
// event time, before its first turn ends.
GALE_API void gale_report_gap(gale_task *task, gale_gap_kind kind, gale_time from, gale_time to);

static inline void gale_report_gap_ns(gale_task *task, gale_gap_kind kind, int64_t from, int64_t to)
{
	gale_report_gap(task, kind, (gale_time){ from }, (gale_time){ to });
}

typedef struct {
	uint64_t covered; // nanoseconds in which any input was read; divide by this for a rate
	uint64_t whole; // those in which all was read; only then does a lack of rows mean zero
	bool partial; // it overlaps an unseen, a partly unseen or a repeated gap
	bool lossy; // it overlaps a lost gap
	bool stray; // it begins in a stray gap
	gale_time partial_until; // if it is partial, the end of the last gap that makes it so
} gale_coverage;

// What is known of a stretch of time, from the gaps that this task has got or reported.
GALE_API gale_coverage gale_coverage_of(const gale_task *task, gale_time from, gale_time to);

// The end of the unseen time before this timeline, after a start or a step back; else INT64_MIN.
GALE_API gale_time gale_timeline_start(const gale_task *task);

// The least of the watermarks of a bolt's inputs, for one that sets event time of its own.
GALE_API gale_time gale_input_watermark(const gale_task *task);

// A spout may read several origins side by side, as the partitions of a topic, and one may get
// ahead of another. If its rows have a field with GALE_ROLE_NEXT, `parse` closes windows by the
// origin that is furthest behind, and the spout must keep to this:
//
// - The field has the event time of the origin's next row, or INT64_MIN if that has no more for
// now.
// - Its first watermark follows the first row of every origin that has any.
//
// An origin that has no more rows counts as idle, and holds nothing back, after this long.
#define GALE_ORIGIN_PATIENCE GALE_SECOND

// Ends this task's timeline, so that its watermark can start again from an earlier time. A bolt
// downstream takes the step once all its inputs have; if it has both watermark and flush, flush is
// called then (GALE_FLUSH_STEP). A task that reads the system's clock reports an unseen gap on each
// side of the step. One that reads stamps uses gale_event_clock_step instead.
GALE_API void gale_step_back(gale_task *task);

// Where time stands in a sequence of stamps. It depends on nothing but that sequence, so a copy can
// be carried from one part of a file to the next, and from task to task. Its members are private.
//
// Time moves on when two successive stamps agree that it has. A stamp that is over a minute beyond
// the lateness from that time is far. Far stamps move nothing until 1,000 in a row, or a run that
// spans a second, keep to the new time; that is a step, forwards or back.
//
// In sparse input each run is far beyond the last. The third such run moves time to the end of the
// second, and time then follows one run behind; the second run does so if time has moved by less
// than a second since it last stepped. The first two stamps move nothing unless they span a second,
// and are forgotten if the next is far behind them.
typedef struct {
	int64_t reached, previous, lateness;
	uint64_t far, near_span; // near_span is 0 while each stamp needs a closer look
	int64_t settled_at; // where time stood after the last step of either kind
	int64_t earliest; // where this timeline began
	int64_t run_first, run_last; // of the current run of far stamps
	int64_t jump_first; // of the first of the ascending runs that end in that one
	int64_t unbroken_from; // where time last jumped to
	struct gale_stretch {
		int64_t from, to;
	} seen[5]; // what was covered before that, in order; the last is room for an insertion
	int64_t left_at, left_watermark; // where the last one ended
	uint32_t stamps, run_count, runs, steps, seen_count;
} gale_event_clock;

// The version of a store (gale/state.h) whose rows begin with the bytes of a clock.
enum { GALE_EVENT_CLOCK_VERSION = 1 };

GALE_API gale_event_clock gale_event_clock_new(int64_t lateness);
GALE_API bool gale_event_clock_examine(gale_event_clock *clock, int64_t time); // for the next

// Returns false if this stamp completes a step back. Its row belongs to the new timeline.
static inline bool gale_event_clock_see(gale_event_clock *clock, gale_time time)
{
	const uint64_t distance = (uint64_t)time.ns - (uint64_t)clock->reached + clock->far;
	if (__builtin_expect(distance >= clock->near_span, 0))
		return gale_event_clock_examine(clock, time.ns);
	const int64_t both = time.ns < clock->previous ? time.ns : clock->previous;
	clock->reached = both > clock->reached ? both : clock->reached;
	clock->previous = time.ns;
	return true;
}

static inline gale_time gale_event_clock_watermark(const gale_event_clock *clock)
{
	int64_t time;
	const bool below = __builtin_sub_overflow(clock->reached, clock->lateness, &time);
	return (gale_time){ below ? INT64_MIN : time };
}

// The value for a field with GALE_ROLE_BEHIND, once the clock has seen the row's stamp.
static inline uint64_t gale_event_clock_behind(const gale_event_clock *clock, gale_time time)
{
	const int64_t watermark = gale_event_clock_watermark(clock).ns;
	return time.ns < watermark ? (uint64_t)watermark - (uint64_t)time.ns : 0;
}

// Passes on the step back that the clock has just seen, with its gaps and a warning.
GALE_API void gale_event_clock_step(gale_task *task, const gale_event_clock *clock);

// Sends the watermark. If the clock came from another task and has stepped back since this task
// last had it, this takes those steps first, so call it also before emitting from such a clock.
GALE_API void gale_event_clock_publish(gale_task *task, const gale_event_clock *clock);

// Once the clock has seen the last stamp of the input: publishes it, and reports the stray gap
// that begins where a later stamp would be far.
GALE_API void gale_event_clock_finish(gale_task *task, const gale_event_clock *clock);
