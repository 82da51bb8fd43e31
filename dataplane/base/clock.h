// SPDX-License-Identifier: BSD-3-Clause
// The engine's additions to gale_clock and gale_now.
#pragma once

#include <time.h>

#include <gale/task.h>

#define NEVER INT64_MAX

int64_t clock_thread_cpu(void); // a system call
double clock_cycles_per_ns(void); // of the TSC

// Saturates, since users choose durations.
static inline int64_t clock_after(int64_t time, int64_t ns)
{
	int64_t sum;
	return __builtin_add_overflow(time, ns, &sum) ? NEVER : sum;
}

static inline struct timespec clock_timespec(int64_t ns)
{
	return (struct timespec){ .tv_sec = ns / GALE_SECOND, .tv_nsec = ns % GALE_SECOND };
}
