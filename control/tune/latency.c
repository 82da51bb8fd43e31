// SPDX-License-Identifier: BSD-3-Clause
// Two pinned threads pass a counter back and forth. The quickest burst counts, since anything else
// on those CPUs can only slow one down.
#include "control/tune/latency.h"

#include <math.h>

#include <gale/task.h>

#include "dataplane/base/memory.h"
#include "dataplane/base/thread.h"

#define TEST_TIME (30 * GALE_MILLISECOND)

// This is assumed if the two threads never run at the same time.
#define TYPICAL_NS 100.0

enum { BURST = 128, SPINS_PER_CLOCK_READ = 1 << 12 };

struct ping_pong {
	OWN_CACHE_LINE atomic_uint counter;
	OWN_CACHE_LINE int64_t deadline;
	double best_ns;
};

// Waits for the counter to reach `turn`, and increments it. Returns false once the time is up.
static bool take_turn(struct ping_pong *test, unsigned turn)
{
	for (unsigned spins = 1; atomic_load_explicit(&test->counter, memory_order_relaxed) != turn;
	     spins++)
		if (spins % SPINS_PER_CLOCK_READ == 0 && gale_clock() > test->deadline)
			return false;
	atomic_store_explicit(&test->counter, turn + 1, memory_order_relaxed);
	return true;
}

static void *ping(void *argument)
{
	struct ping_pong *test = argument;
	double best = INFINITY;
	int64_t start = gale_clock();
	for (unsigned turn = 0; start < test->deadline && take_turn(test, turn); turn += 2) {
		if ((turn + 2) % BURST == 0) {
			const int64_t now = gale_clock();
			best = fmin(best, (double)(now - start) / BURST);
			start = now;
		}
	}
	test->best_ns = isfinite(best) ? best : TYPICAL_NS;
	return NULL;
}

static void *pong(void *test)
{
	for (unsigned turn = 1; take_turn(test, turn);)
		turn += 2;
	return NULL;
}

static double measure_pair(int first, int second)
{
	struct ping_pong test = { .deadline = gale_clock() + TEST_TIME, .best_ns = TYPICAL_NS };
	pthread_t threads[2];
	unsigned started = 0;
	for (unsigned side = 0; side < 2; side++) {
		cpu_set_t cpus;
		CPU_ZERO(&cpus);
		CPU_SET(side ? second : first, &cpus);
		started += thread_start(&threads[started], "gale-latency", &cpus,
					side ? pong : ping, &test) == 0;
	}
	while (started)
		pthread_join(threads[--started], NULL);
	return test.best_ns;
}

void latency_measure(const struct cpu *cpus, unsigned count, double ns[DISTANCES])
{
	for (const struct cpu *a = cpus; a < cpus + count; a++)
		for (const struct cpu *b = a + 1; b < cpus + count; b++)
			if (a->id != b->id && ns[cpu_distance(a, b)] == 0)
				ns[cpu_distance(a, b)] = measure_pair(a->id, b->id);
}
