// SPDX-License-Identifier: BSD-3-Clause
// Helpers that add nanoseconds without overflow, and convert them for the C library and libevent.
#pragma once

#include <sys/time.h>
#include <time.h>

#include <gale/base.h>

// Returns time + ns, saturating at INT64_MAX, since a user's duration can be arbitrarily long.
static inline int64_t gale_after(int64_t time, int64_t ns)
{
	int64_t sum;
	return __builtin_add_overflow(time, ns, &sum) ? INT64_MAX : sum;
}

static inline int64_t gale_nanoseconds(struct timespec time)
{
	return time.tv_sec * GALE_SECOND + time.tv_nsec;
}

static inline struct timespec gale_timespec(int64_t ns)
{
	return (struct timespec){ .tv_sec = ns / GALE_SECOND, .tv_nsec = ns % GALE_SECOND };
}

static inline struct timeval gale_timeval(int64_t ns)
{
	return (struct timeval){ .tv_sec = ns / GALE_SECOND,
				 .tv_usec = ns % GALE_SECOND / GALE_MICROSECOND };
}
