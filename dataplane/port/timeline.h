// SPDX-License-Identifier: BSD-3-Clause
// One task's view of time on its ports: which stretches they did not cover or lost frames in, and
// where the system clock stepped.
//
// Only the monitor's thread decides that the clock has stepped, so that every task takes the same
// steps. A task's time is the monotonic clock plus an offset, and so runs on undisturbed until the
// task has heard of the step and has returned the frames that were stamped before it.
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include <gale/time.h>

#include "dataplane/base/clock.h"
#include "dataplane/port/driver.h"

// Frames that several CPUs have stamped reach a ring out of order, by up to this much.
#define PORT_DISORDER (100 * GALE_MILLISECOND)
// A smaller change of the clock cannot be told from that disorder, and is followed in silence.
#define PORT_MIN_STEP (2 * PORT_DISORDER)

// A gap or, if `step` is not 0, a step of the clock at some moment between the two times. The times
// are by the clock before that step.
struct port_event {
	int64_t from, to, step;
	gale_gap_kind kind;
};

struct port_timeline {
	// The lock protects what the monitor has posted, and the task only tries it.
	pthread_mutex_t lock;
	struct {
		struct port_event *events;
		size_t count;
		int64_t offset, sampled_at; // after those events
	} posted;
	atomic_bool has_news; // the monitor sets it, and the task clears it once it has taken all

	// The rest belongs to the task.
	int64_t offset; // of the time of day from the monotonic clock
	int64_t sampled_at; // every gap before this time has been reported
	struct port_event step; // the latest
	bool stepping; // that step has yet to be taken
	int64_t stepped_by; // the sum of those that have been taken
	int64_t began, ends; // the time since the last step; it has an end only while stepping
	struct port_event *covered; // the times between earlier steps
	size_t covered_count;
};

// NTP slews this clock as it does the time of day, so that only a step changes their difference.
// That does not hold for gale_clock.
static inline int64_t port_monotonic(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

void port_timeline_init(struct port_timeline *timeline, int64_t offset);
void port_timeline_release(struct port_timeline *timeline);

// For the monitor: passes on what one sample has found.
void port_timeline_post(struct port_timeline *timeline, const struct port_event *events,
			size_t count, int64_t offset, int64_t sampled_at);

// These report the time before and after the ports received as unseen.
void port_timeline_begin(struct port_timeline *timeline, gale_task *task, int64_t time);
void port_timeline_end(gale_task *task, int64_t time);

// Reports the gaps that have been posted, up to the next step. At one, it sets `stepping`.
void port_timeline_follow(struct port_timeline *timeline, gale_task *task);

// While stepping: how many frames of a burst, stamped by the kernel, came before the step.
unsigned port_timeline_split(struct port_timeline *timeline, const struct port_queue *queue,
			     const gale_frame *frames, unsigned count, int64_t now);

// Takes the step, and reports the gaps that it makes.
void port_timeline_step(struct port_timeline *timeline, gale_task *task);

// True if no clock that took the last step can have given this stamp.
static inline bool port_timeline_missed_step(const struct port_timeline *timeline, int64_t stamp,
					     int64_t now)
{
	return stamp > timeline->step.to &&
	       (stamp > now + PORT_MIN_STEP || stamp < timeline->step.from + timeline->step.step);
}
