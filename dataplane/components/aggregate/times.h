// SPDX-License-Identifier: BSD-3-Clause
// Time arithmetic that rounds down for times before 1970 too, and saturates instead of overflowing.
#pragma once

#include <gale/task.h>
#include <gale/time.h>

// Returns the number of the period that contains a time. Period 0 starts at the epoch.
static inline int64_t period_of(int64_t time, int64_t length)
{
	return time / length - (time % length < 0);
}

static inline int64_t period_start(int64_t period, int64_t length)
{
	int64_t start;
	if (__builtin_mul_overflow(period, length, &start))
		return period < 0 ? INT64_MIN : INT64_MAX;
	return start;
}

static inline int64_t time_after(int64_t time, uint64_t duration)
{
	int64_t later;
	return __builtin_add_overflow(time, duration, &later) ? INT64_MAX : later;
}

// A flush also closes the windows of stray rows, but time has not really come to those.
static inline bool time_came_to(gale_coverage window)
{
	return window.covered && !window.stray;
}

// Returns the window that time has reached once a flush has closed this one, or INT64_MIN. One that
// a stop cuts is not over, since a worker that takes this one's place may add to it.
static inline int64_t window_after_flush(const gale_task *task, int64_t window,
					 gale_coverage coverage)
{
	const bool stopped = gale_flush_reason(task) != GALE_FLUSH_STEP &&
			     coverage.partial_until.ns == INT64_MAX;
	return time_came_to(coverage) ? window + !stopped : INT64_MIN;
}
