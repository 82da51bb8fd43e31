// SPDX-License-Identifier: BSD-3-Clause
// Nanoseconds from the TSC, or from the kernel where the TSC cannot be trusted. rte_get_tsc_hz
// needs EAL, which takes 100 ms to measure the rate, so it is measured here over the first
// millisecond or more. The kernel gives the time until then.
#include <pthread.h>
#include <time.h>

#include <rte_cpuflags.h>
#include <rte_cycles.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/sysfs.h"

struct clock_pair {
	uint64_t cycles;
	int64_t ns;
};

static struct clock_pair origin;
static bool tsc_trusted;
static uint64_t ns_per_cycle; // 32.32 fixed point; published last

int64_t clock_read(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return gale_nanoseconds(time);
}

// The tightest of several tries, since any one may be interrupted.
static struct clock_pair read_both(void)
{
	struct clock_pair best = { 0 };
	uint64_t tightest = UINT64_MAX;
	for (int i = 0; i < 16; i++) {
		const uint64_t before = rte_rdtsc_precise();
		const int64_t ns = clock_read(CLOCK_MONOTONIC);
		const uint64_t span = rte_rdtsc_precise() - before;
		if (span < tightest) {
			tightest = span;
			best = (struct clock_pair){ before + span / 2, ns };
		}
	}
	return best;
}

// The counter must keep one rate through changes of frequency and sleep, and agree between CPUs.
// The kernel withdraws it as a clock source once it has seen otherwise. Arm's counter always does.
static bool tsc_is_reliable(void)
{
#ifdef RTE_ARCH_X86
	return rte_cpu_get_flag_enabled(RTE_CPUFLAG_INVTSC) > 0 &&
	       strstr(sysfs_read(
			      "/sys/devices/system/clocksource/clocksource0/available_clocksource")
			      .text,
		      "tsc ");
#else
	return true;
#endif
}

static void begin_measuring(void)
{
	tsc_trusted = tsc_is_reliable();
	origin = read_both();
}

static void end_measuring(void)
{
	const struct clock_pair end = read_both();
	const __uint128_t elapsed = (__uint128_t)(end.ns - origin.ns) << 32;
	__atomic_store_n(&ns_per_cycle, elapsed / (end.cycles - origin.cycles), __ATOMIC_RELEASE);
}

static __attribute__((cold)) int64_t read_while_measuring(void)
{
	static pthread_once_t begun = PTHREAD_ONCE_INIT, ended = PTHREAD_ONCE_INIT;
	pthread_once(&begun, begin_measuring);
	const int64_t now = clock_read(CLOCK_MONOTONIC);
	if (now - origin.ns >= GALE_MILLISECOND)
		pthread_once(&ended, end_measuring);
	return now;
}

static uint64_t scale(void)
{
	return __atomic_load_n(&ns_per_cycle, __ATOMIC_ACQUIRE);
}

int64_t gale_clock(void)
{
	const __uint128_t factor = scale();
	if (__builtin_expect(!factor, 0))
		return read_while_measuring();
	if (__builtin_expect(!tsc_trusted, 0))
		return clock_read(CLOCK_MONOTONIC);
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
	while (!scale())
		read_while_measuring();
	return 0x1p32 / (double)scale();
}
