// SPDX-License-Identifier: BSD-3-Clause
// Time arithmetic that rounds down for times before 1970 too, and saturates instead of overflowing.
#pragma once

#include <stdint.h>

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
