// SPDX-License-Identifier: BSD-3-Clause
// Decides what the stamps that are far from the rest mean: nothing, a step, or sparse input.
#include <sys/param.h>

#include <gale/value.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/task.h"

// With fewer stamps than this, it is too early to say which are "the rest".
enum { TRUSTED_STAMPS = 3 };

gale_event_clock gale_event_clock_new(int64_t lateness)
{
	return (gale_event_clock){
		.reached = INT64_MIN,
		.previous = INT64_MIN,
		.lateness = lateness,
		.far = MIN(gale_after(lateness, FAR_STAMP), INT64_MAX / 2),
		.seen_from = INT64_MAX,
		.seen_to = INT64_MIN,
	};
}

static uint64_t distance(int64_t a, int64_t b)
{
	return a < b ? (uint64_t)b - (uint64_t)a : (uint64_t)a - (uint64_t)b;
}

// Moves time to where a run of far stamps has shown it to be. Returns false for a step back.
static bool settle(gale_event_clock *clock, int64_t reached, int64_t time)
{
	const bool back = reached < clock->reached;
	if (back) {
		clock->left_at = MAX(clock->reached, clock->previous);
		clock->left_watermark = gale_event_clock_watermark(clock).ns;
		clock->seen_from = MIN(clock->seen_from, clock->earliest);
		clock->seen_to = MAX(clock->seen_to, clock->left_at);
		clock->earliest = time;
		clock->steps++;
	}
	clock->reached = clock->previous = clock->settled_at = reached;
	return !back;
}

static bool see_far(gale_event_clock *clock, int64_t time)
{
	const int64_t last = clock->run_last;
	clock->run_last = time;
	if (clock->run_count && distance(time, last) <= clock->far) {
		if (++clock->run_count < STEP_STAMPS &&
		    distance(time, clock->run_first) < STEP_SPAN)
			return true;
		const bool forward = settle(clock, MIN(time, last), time);
		clock->previous = time;
		clock->run_count = clock->runs = 0;
		return forward;
	}

	// In sparse input each stamp is far beyond the last, so time follows one behind. After
	// dense input it takes one such stamp more, since two wild ones are as likely to ascend as
	// not.
	const bool ascends = clock->run_count && time > last;
	clock->runs = ascends ? clock->runs + 1 : 1;
	clock->run_first = time;
	clock->run_count = 1;
	const bool sparse =
		last > clock->reached && distance(clock->reached, clock->settled_at) < STEP_SPAN;
	return clock->runs < (sparse ? 2 : 3) || settle(clock, last, time);
}

// The first stamps may themselves be the wild ones, so they close nothing. Returns true while it is
// too early to tell.
static bool see_first(gale_event_clock *clock, int64_t time)
{
	if (clock->stamps && time < clock->previous && distance(time, clock->previous) > clock->far)
		clock->stamps = 0;
	if (!clock->stamps)
		clock->earliest = clock->settled_at = clock->previous = time;
	if (++clock->stamps < TRUSTED_STAMPS && distance(time, clock->earliest) < STEP_SPAN) {
		clock->previous = time;
		return true;
	}
	clock->stamps = TRUSTED_STAMPS;
	clock->reached = MIN(clock->earliest, clock->previous);
	return false;
}

bool gale_event_clock_examine(gale_event_clock *clock, int64_t time)
{
	if (clock->stamps < TRUSTED_STAMPS && see_first(clock, time))
		return true;
	// The last near stamp is confirmed by any later one, even a far one.
	clock->reached = MAX(clock->reached, MIN(time, clock->previous));
	bool same_timeline = true;
	if (distance(time, clock->reached) <= clock->far) {
		clock->run_count = clock->runs = 0;
		clock->previous = time;
	} else {
		same_timeline = see_far(clock, time);
	}
	clock->near_span = clock->run_count ? 0 : 2 * clock->far + 1;
	return same_timeline;
}

static void report(gale_task *task, gale_gap_kind kind, int64_t from, int64_t to)
{
	gale_report_gap(task, kind, (gale_time){ from }, (gale_time){ to });
}

static void catch_up(gale_task *task, unsigned steps)
{
	while (task->timeline.steps < steps)
		gale_step_back(task);
}

void gale_event_clock_step(gale_task *task, const gale_event_clock *clock)
{
	catch_up(task, clock->steps - 1);
	// The old timeline's last watermark is sent here, so that it does not depend on batches.
	gale_advance(task, (gale_time){ clock->left_watermark });
	report(task, GALE_GAP_UNSEEN, gale_after(clock->left_at, 1), INT64_MAX);
	gale_step_back(task);
	report(task, GALE_GAP_UNSEEN, INT64_MIN, clock->earliest);
	report(task, GALE_GAP_REPEATED, clock->seen_from, gale_after(clock->seen_to, 1));
	gale_warn(task,
		  "time stepped back from %s to %s; the windows that this cuts or repeats are "
		  "marked partial",
		  gale_show(GALE_TIME, &clock->left_at).text,
		  gale_show(GALE_TIME, &clock->earliest).text);
}

void gale_event_clock_publish(gale_task *task, const gale_event_clock *clock)
{
	catch_up(task, clock->steps);
	gale_advance(task, gale_event_clock_watermark(clock));
	if (!clock->stamps)
		return;
	// Should the input end here, nothing contradicts a run of far stamps at its very end.
	struct timeline *timeline = &task->timeline;
	timeline->has_clock = true;
	timeline->last_time = MAX(MAX(clock->reached, clock->previous),
				  clock->run_count ? clock->run_last : INT64_MIN);
	timeline->stray_from = gale_after(timeline->last_time, (int64_t)clock->far);
}

void gale_event_clock_finish(gale_task *task, const gale_event_clock *clock)
{
	gale_event_clock_publish(task, clock);
	timeline_report_strays(task);
}
