// SPDX-License-Identifier: BSD-3-Clause
// Takes an aggregate's time from the wall clock, where its input has no event time.
#include <sys/param.h>

#include <gale/value.h>

#include "aggregator.h"

// The wall clock is read at least this often, and has stepped if it is then this far from where the
// monotonic clock says that it should be.
#define CLOCK_STEP (100 * GALE_MILLISECOND)

void wall_clock_report_downtime(struct aggregator *self)
{
	if (self->down_since != INT64_MAX)
		gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, self->down_since, gale_now().ns);
	self->down_since = INT64_MAX;
}

// After a step back, the open windows must first be closed.
bool wall_clock_follow(struct aggregator *self)
{
	const int64_t before = gale_clock(), now = gale_now().ns, after = gale_clock();
	const int64_t expected = self->watermark + (before - self->clock_read_at);
	if (self->stepping || after - before > CLOCK_STEP / 2)
		return self->stepping || (self->watermark == INT64_MIN && wall_clock_follow(self));
	if (self->watermark == INT64_MIN) {
		gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, INT64_MIN,
				   self->plan->live && !gale_is_restored(self->task) ? now
										     : INT64_MIN);
	} else if (now < expected - CLOCK_STEP && plan_needs_time(self->plan)) {
		gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, expected, INT64_MAX);
		return self->flushing = self->stepping = true;
	} else if (now > expected + CLOCK_STEP) {
		gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, expected, now);
	}
	if (now > self->watermark)
		self->clock_read_at = before;
	return aggregator_advance(self, (gale_time){ now });
}

void wall_clock_finish_step(struct aggregator *self)
{
	const int64_t left_at = self->watermark, now = gale_now().ns;
	gale_step_back(self->task);
	aggregator_restart(self);
	gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, INT64_MIN, now);
	gale_report_gap_ns(self->task, GALE_GAP_REPEATED, self->first_time, left_at);
	if (gale_task_index(self->task) == 0)
		gale_warn(self->task,
			  "the clock stepped back by %s; the windows that this cuts or repeats are "
			  "marked partial",
			  gale_human_duration((double)(left_at - now)).text);
	self->first_time = MIN(self->first_time, now);
	gale_wake(self->task);
}

void wall_clock_poll(struct aggregator *self)
{
	wall_clock_follow(self);
	const int64_t wait = self->resolution - self->watermark % self->resolution;
	gale_wake_after(self->task, MIN(MAX(wait, GALE_MILLISECOND), CLOCK_STEP));
}
