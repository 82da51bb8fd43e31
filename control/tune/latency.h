// SPDX-License-Identifier: BSD-3-Clause
// How long a cache line takes from one CPU to another.
#pragma once

#include "dataplane/base/machine.h"

enum reach { SAME_CORE, SHARED_CACHE, SAME_NUMA_NODE, OTHER_NUMA_NODE, REACHES };

static inline enum reach reach_between(const struct cpu *a, const struct cpu *b)
{
	if (a->core == b->core)
		return SAME_CORE;
	if (a->cache == b->cache)
		return SHARED_CACHE;
	return a->numa_node == b->numa_node ? SAME_NUMA_NODE : OTHER_NUMA_NODE;
}

// Nanoseconds one way, for the first pair of these CPUs at each reach; 0 where there is no pair.
void latency_measure(const struct cpu *cpus, unsigned count, double ns[REACHES]);
