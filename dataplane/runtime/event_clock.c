// SPDX-License-Identifier: BSD-3-Clause
// Decides what the stamps that are far from the rest mean: nothing, a step, or sparse input.
#include <sys/param.h>

#include <rte_common.h>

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
		.far = MIN(gale_after(lateness, GALE_FAR_STAMP), INT64_MAX / 2),

	};
}

static uint64_t distance(int64_t a, int64_t b)
{
	return a < b ? (uint64_t)b - (uint64_t)a : (uint64_t)a - (uint64_t)b;
}

// Notes what time has covered since it last jumped. A later step back repeats only that, and not
// the time that was jumped over. When the list is full, the two nearest stretches are joined.
static void end_stretch(gale_event_clock *clock, int64_t next_from)
{
	struct gale_stretch *seen = clock->seen;
	unsigned at = clock->seen_count++;
	for (; at && seen[at - 1].from > clock->unbroken_from; at--)
		seen[at] = seen[at - 1];
	seen[at] = (struct gale_stretch){ clock->unbroken_from,
					  gale_after(MAX(clock->reached, clock->previous), 1) };
	clock->unbroken_from = next_from;
	if (clock->seen_count < RTE_DIM(clock->seen))
		return;

	unsigned nearest = 0;
	uint64_t least = UINT64_MAX;
	for (unsigned i = 1; i < clock->seen_count; i++) {
		const int64_t end = seen[i - 1].to;
		const uint64_t apart = distance(end, MAX(end, seen[i].from));
		if (apart < least) {
			least = apart;
			nearest = i - 1;
		}
	}
	seen[nearest].to = MAX(seen[nearest].to, seen[nearest + 1].to);
	clock->seen_count--;
	memmove(seen + nearest + 1, seen + nearest + 2,
		(clock->seen_count - nearest - 1) * sizeof *seen);
}

// Moves time to where a run of far stamps has shown it to be. Returns false for a step back.
static bool settle(gale_event_clock *clock, int64_t reached, int64_t time)
{
	const bool back = reached < clock->reached;
	if (back) {
		// A short timeline may not have got beyond its own beginning.
		clock->left_at = MAX(MAX(clock->reached, clock->previous), clock->earliest);
		clock->left_watermark = gale_event_clock_watermark(clock).ns;
		clock->earliest = time;
		clock->steps++;
	}
	end_stretch(clock, back ? time : MIN(MAX(clock->jump_first, clock->reached), reached));
	clock->reached = clock->previous = clock->settled_at = reached;
	return !back;
}

static bool see_far(gale_event_clock *clock, int64_t time)
{
	const int64_t last = clock->run_last;
	clock->run_last = time;
	if (clock->run_count && distance(time, last) <= clock->far) {
		if (++clock->run_count < GALE_STEP_STAMPS &&
		    distance(time, clock->run_first) < GALE_STEP_SPAN)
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
	if (!ascends)
		clock->jump_first = time;
	clock->run_count = 1;
	const bool sparse = last > clock->reached &&
			    distance(clock->reached, clock->settled_at) < GALE_STEP_SPAN;
	return clock->runs < (sparse ? 2 : 3) || settle(clock, last, time);
}

// The first stamps may themselves be the wild ones, so they close nothing. Returns true while it is
// too early to tell.
static bool see_first(gale_event_clock *clock, int64_t time)
{
	if (clock->stamps && time < clock->previous && distance(time, clock->previous) > clock->far)
		clock->stamps = 0;
	if (!clock->stamps)
		clock->earliest = clock->unbroken_from = clock->settled_at = clock->previous = time;
	if (++clock->stamps < TRUSTED_STAMPS && distance(time, clock->earliest) < GALE_STEP_SPAN) {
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
	gale_report_gap_ns(task, GALE_GAP_UNSEEN, gale_after(clock->left_at, 1), INT64_MAX);
	gale_step_back(task);
	gale_report_gap_ns(task, GALE_GAP_UNSEEN, INT64_MIN, clock->earliest);
	for (unsigned i = 0; i < clock->seen_count; i++)
		gale_report_gap_ns(task, GALE_GAP_REPEATED, clock->seen[i].from, clock->seen[i].to);
	// Tasks that divide their input by flow all see each step, and one warning is enough.
	if (task->component->flow_order_matters && gale_task_index(task) > 0)
		return;
	gale_warn(task,
		  "time stepped back from %s to %s; the windows that this cuts or repeats are "
		  "marked partial",
		  gale_show(GALE_TIME, &clock->left_at).text,
		  gale_show(GALE_TIME, &clock->earliest).text);
}

void gale_event_clock_publish(gale_task *task, const gale_event_clock *clock)
{
	struct timeline *timeline = &task->timeline;
	catch_up(task, clock->steps);

	gale_advance(task, gale_event_clock_watermark(clock));
	if (!clock->stamps)
		return;
	// Should the input end here, nothing contradicts a run of far stamps at its very end.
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
