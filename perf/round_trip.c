// SPDX-License-Identifier: BSD-3-Clause
// Prints how many nanoseconds a cache line takes to go from the first CPU to the second and back.
// A hypervisor can change that at any moment, and with it every figure that crosses cores.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// It takes the median of several runs, since any one may be interrupted.
enum { RUNS = 21, TRIPS = 500 };

static _Alignas(64) atomic_uint ball;
static cpu_set_t allowed;

static void move_to_cpu(int rank)
{
	cpu_set_t one = { 0 };
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && rank-- == 0)
			CPU_SET(cpu, &one);
	if (sched_setaffinity(0, sizeof one, &one)) {
		fputs("round-trip: it needs two CPUs\n", stderr);
		exit(1);
	}
}

static void play(unsigned first, unsigned trips)
{
	for (unsigned turn = first; turn < first + 2 * trips; turn += 2) {
		while (atomic_load_explicit(&ball, memory_order_acquire) != turn)
			;
		atomic_store_explicit(&ball, turn + 1, memory_order_release);
	}
}

static void *answer(void *unused)
{
	move_to_cpu(1);
	play(1, RUNS * TRIPS);
	return unused;
}

static int64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

int main(void)
{
	pthread_t other;
	if (sched_getaffinity(0, sizeof allowed, &allowed) ||
	    pthread_create(&other, NULL, answer, NULL))
		return 1;
	move_to_cpu(0);
	int64_t ns[RUNS];
	for (unsigned run = 0; run < RUNS; run++) {
		const int64_t start = now();
		play(2 * run * TRIPS, TRIPS);
		ns[run] = now() - start;
	}
	pthread_join(other, NULL);
	qsort(ns, RUNS, sizeof *ns, compare);
	printf("%lld\n", (long long)ns[RUNS / 2] / TRIPS);
}
