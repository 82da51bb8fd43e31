// SPDX-License-Identifier: BSD-3-Clause
// Nanoseconds from the TSC. EAL takes 100 ms to measure its rate, so that is done here in one.
#include <pthread.h>
#include <time.h>

#include <rte_cycles.h>

#include "dataplane/base/clock.h"

struct reading {
	uint64_t cycles;
	int64_t ns;
};

static struct reading origin;
static uint64_t ns_per_cycle; // 32.32 fixed point; published last

int64_t clock_read(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return gale_nanoseconds(time);
}

// The tightest of several tries, since any one may be interrupted.
static struct reading read_both(void)
{
	struct reading best = { 0 };
	uint64_t tightest = UINT64_MAX;
	for (int i = 0; i < 16; i++) {
		const uint64_t before = rte_rdtsc_precise();
		const int64_t ns = clock_read(CLOCK_MONOTONIC);
		const uint64_t span = rte_rdtsc_precise() - before;
		if (span < tightest) {
			tightest = span;
			best = (struct reading){ before + span / 2, ns };
		}
	}
	return best;
}

static void calibrate(void)
{
	origin = read_both();
	struct reading end;
	do
		end = read_both();
	while (end.ns - origin.ns < GALE_MILLISECOND);
	const __uint128_t elapsed = (__uint128_t)(end.ns - origin.ns) << 32;
	__atomic_store_n(&ns_per_cycle, elapsed / (end.cycles - origin.cycles), __ATOMIC_RELEASE);
}

static uint64_t scale(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (__builtin_expect(!__atomic_load_n(&ns_per_cycle, __ATOMIC_ACQUIRE), 0))
		pthread_once(&once, calibrate);
	return ns_per_cycle;
}

int64_t gale_clock(void)
{
	const __uint128_t factor = scale();
	return origin.ns + (int64_t)((rte_rdtsc() - origin.cycles) * factor >> 32);
}

gale_time gale_now(void)
{
	return (gale_time){ clock_read(CLOCK_REALTIME) };
}

int64_t clock_thread_cpu(void)
{
	return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

double clock_cycles_per_ns(void)
{
	return 0x1p32 / (double)scale();
}
