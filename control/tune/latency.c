// SPDX-License-Identifier: BSD-3-Clause
// Two pinned threads pass a counter back and forth. The quickest burst counts, since anything else
// on those CPUs can only slow one down.
#include "control/tune/latency.h"

#include <math.h>

#include <gale/task.h>

#include "dataplane/base/memory.h"
#include "dataplane/base/thread.h"

#define RALLY_TIME (30 * GALE_MILLISECOND)

// Stands in if the threads never run at the same time.
#define TYPICAL_NS 100.0

enum { BURST = 128, SPINS_A_LOOK = 1 << 12 };

struct rally {
	OWN_CACHE_LINE atomic_uint ball;
	OWN_CACHE_LINE int64_t deadline;
	double best_ns;
};

// False once the time is up.
static bool hit(struct rally *rally, unsigned turn)
{
	for (unsigned spins = 1; atomic_load_explicit(&rally->ball, memory_order_relaxed) != turn;
	     spins++)
		if (spins % SPINS_A_LOOK == 0 && gale_clock() > rally->deadline)
			return false;
	atomic_store_explicit(&rally->ball, turn + 1, memory_order_relaxed);
	return true;
}

static void *serve(void *argument)
{
	struct rally *rally = argument;
	double best = INFINITY;
	int64_t start = gale_clock();
	for (unsigned turn = 0; start < rally->deadline && hit(rally, turn); turn += 2) {
		if ((turn + 2) % BURST == 0) {
			const int64_t now = gale_clock();
			best = fmin(best, (double)(now - start) / BURST);
			start = now;
		}
	}
	rally->best_ns = isfinite(best) ? best : TYPICAL_NS;
	return NULL;
}

static void *answer(void *rally)
{
	for (unsigned turn = 1; hit(rally, turn);)
		turn += 2;
	return NULL;
}

static double measure_pair(int first, int second)
{
	struct rally rally = { .deadline = gale_clock() + RALLY_TIME, .best_ns = TYPICAL_NS };
	pthread_t threads[2];
	unsigned started = 0;
	for (unsigned side = 0; side < 2; side++) {
		cpu_set_t cpus;
		CPU_ZERO(&cpus);
		CPU_SET(side ? second : first, &cpus);
		started += thread_start(&threads[started], "gale-latency", &cpus,
					side ? answer : serve, &rally) == 0;
	}
	while (started)
		pthread_join(threads[--started], NULL);
	return rally.best_ns;
}

void latency_measure(const struct cpu *cpus, unsigned count, double ns[DISTANCES])
{
	for (enum cpu_distance reach = 0; reach < DISTANCES; reach++)
		ns[reach] = 0;
	for (const struct cpu *a = cpus; a < cpus + count; a++)
		for (const struct cpu *b = a + 1; b < cpus + count; b++)
			if (ns[cpu_distance(a, b)] == 0)
				ns[cpu_distance(a, b)] = measure_pair(a->id, b->id);
}
