// SPDX-License-Identifier: BSD-3-Clause
// Decides when each frame of a capture is due.
#include "pace.h"

#include <sys/param.h>
#include <time.h>

#include <gale/task.h>
#include <gale/value.h>

// Unless the pace is exact, frames that are due within this time are emitted together. One by one,
// any rate would keep the lcore fully busy.
#define QUANTUM (20 * GALE_MICROSECOND)
// A sleep may end this late, so an exact pace keeps the lcore polling for the last of a wait.
#define LATEST_WAKEUP (20 * GALE_MILLISECOND)
// A round of the lcore may take this long, so the very last of a wait is spent in the callback.
#define LONGEST_ROUND (5 * GALE_MICROSECOND)
// Stamps that are further behind than this are not merely out of order.
#define STEP_BACK GALE_SECOND

// NTP keeps this clock's rate true, whereas gale_clock is calibrated once and would drift.
static int64_t monotonic(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * GALE_SECOND + now.tv_nsec;
}

static double elapsed(const struct packets_pacer *pacer)
{
	return (double)(monotonic() - pacer->began);
}

// Returns the time since the start once that is at least `due`. Until then it returns -1, and sets
// the task's timer.
static double await(const struct packets_pacer *pacer, gale_task *task, double due)
{
	double now = elapsed(pacer);
	while (pacer->exact && now < due && due - now < LONGEST_ROUND)
		now = elapsed(pacer);
	if (now >= due)
		return now;
	const int64_t wait = (int64_t)MIN(due - now, GALE_SECOND) + 1;
	gale_wake_after(task, pacer->exact ? MAX(wait - LATEST_WAKEUP, 0) : wait);
	return -1;
}

static uint32_t take_at_rate(struct packets_pacer *pacer, gale_task *task, uint32_t count)
{
	const double least = pacer->exact ? 1 : MAX(MIN(count, pacer->rate * QUANTUM), 1);
	const double now = await(pacer, task, ((double)pacer->played + least - 1) / pacer->rate);
	if (now < 0)
		return 0;
	count = (uint32_t)MIN(count, MAX(1 + now * pacer->rate - (double)pacer->played, 1));
	pacer->played += count;
	return count;
}

// The stamp by which a frame is played. One that is far from the time reached counts only if the
// next frame agrees, so that a single wrong stamp neither stalls the run nor hurries it.
static int64_t stamp_of(const struct packets_pacer *pacer, const gale_chunk *chunk, uint32_t at)
{
	const int64_t time = chunk->frames[at].time + chunk->shift;
	if (at + 1 == chunk->count)
		return time;
	const int64_t next = chunk->frames[at + 1].time + chunk->shift;
	const bool stray_ahead = time - MAX(pacer->reached, next) > GALE_FAR_STAMP;
	const bool stray_behind = pacer->reached - time > STEP_BACK && next >= pacer->reached;
	return stray_ahead || stray_behind ? pacer->reached : time;
}

static double due_at(const struct packets_pacer *pacer, int64_t stamp)
{
	return (double)(stamp - pacer->origin) / pacer->speed;
}

static void announce_long_wait(struct packets_pacer *pacer, gale_task *task, int64_t stamp)
{
	const double wait = (double)(stamp - pacer->reached) / pacer->speed;
	if (wait > GALE_FAR_STAMP && pacer->announced != stamp)
		gale_warn(task, "the next packet is due in %s", gale_human_duration(wait).text);
	pacer->announced = stamp;
}

// A frame that is out of order follows the one before it at once. So does the first after a step
// back, and the schedule then goes on from its stamp.
static uint32_t take_at_speed(struct packets_pacer *pacer, gale_task *task, const gale_chunk *chunk,
			      uint32_t count)
{
	double now = -1;
	uint32_t taken = 0;
	for (; taken < count; taken++) {
		const int64_t stamp = stamp_of(pacer, chunk, taken);
		if (pacer->reached - stamp > STEP_BACK) {
			pacer->origin -= pacer->reached - stamp;
			pacer->reached = stamp;
		}
		if (!taken) {
			announce_long_wait(pacer, task, stamp);
			now = await(pacer, task, MAX(due_at(pacer, stamp), 0));
		}
		if (now < 0 || now < due_at(pacer, stamp))
			break;
		pacer->reached = MAX(pacer->reached, stamp);
	}
	return taken;
}

uint32_t pacer_take(struct packets_pacer *pacer, gale_task *task, const gale_chunk *chunk,
		    uint32_t count)
{
	if (!pacer->began) {
		uint32_t left_out = 0;
		while (left_out < count &&
		       chunk->frames[left_out].time + chunk->shift < pacer->from)
			left_out++;
		if (left_out)
			return left_out;
		pacer->origin = pacer->reached = chunk->frames->time + chunk->shift;
		pacer->played = 0;
		pacer->began = monotonic();
	}
	return pacer->speed ? take_at_speed(pacer, task, chunk, count)
			    : take_at_rate(pacer, task, count);
}
