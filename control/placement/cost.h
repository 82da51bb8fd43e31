// SPDX-License-Identifier: BSD-3-Clause
// The cost of giving a task to a slot. A slot is an lcore for the planner, a rebalance and the
// tuner, and a worker process for the cluster's scheduler. Each of them fills in what it knows,
// and a term that it does not know is the same for every slot.
#pragma once

#include <stdint.h>
#include <sys/param.h>

#include "dataplane/base/machine.h"

enum cpu_distance { SAME_CPU, SAME_CORE, SAME_CACHE, SAME_NUMA_NODE, OTHER_NUMA_NODE, DISTANCES };

static inline enum cpu_distance cpu_distance(const struct cpu *a, const struct cpu *b)
{
	if (a->core == b->core)
		return a->id == b->id ? SAME_CPU : SAME_CORE;
	if (a->cache == b->cache)
		return SAME_CACHE;
	return a->numa_node == b->numa_node ? SAME_NUMA_NODE : OTHER_NUMA_NODE;
}

struct slot_usage {
	unsigned load; // a task adds 1, or more if its work has been measured
	unsigned own_tasks; // tasks of the component that is being placed
};

struct slot {
	const struct cpu *cpu; // NULL for a worker
	struct slot_usage usage;
	struct slot_usage *parent; // the sum over an lcore's physical core, or a worker's machine
	unsigned neighbours; // tasks here that exchange tuples with the component being placed
	bool reserved; // for an acker
};

// What a task asks of an lcore. It asks nothing of a worker.
struct slot_request {
	const int *cpu, *numa_node; // its pin and its device's node; NULL if it has none
	const struct slot *source; // where the sender that it is paired with runs, or NULL
	bool alone; // it wants an lcore to itself, as an acker does
};

// The terms are packed into one number, the most important in the highest bits, so that `<`
// compares them in order. The lowest bits hold the slot's index, which breaks ties.
typedef unsigned __int128 slot_cost;

enum { COST_COUNT_BITS = 20, COST_INDEX_BITS = 16 };

static inline slot_cost cost_append(slot_cost cost, unsigned bits, unsigned term)
{
	return cost << bits | term;
}

static inline unsigned cost_slot_index(slot_cost cost)
{
	return cost % (1U << COST_INDEX_BITS);
}

// docs/internals/architecture.md and docs/reference/cluster.md give users this order.
static inline slot_cost cost_of_slot(const struct slot *slot, unsigned index,
				     struct slot_request request)
{
	const unsigned most = (1U << COST_COUNT_BITS) - 1;
	const struct slot_usage machine = slot->cpu ? (struct slot_usage){ 0 } : *slot->parent;
	const bool paired = slot == request.source && !request.alone;
	const bool sibling_busy = slot->cpu && slot->parent->load > slot->usage.load;
	// The source's SMT sibling is no better than another CPU that shares its cache.
	const unsigned distance =
		!request.source || slot == request.source
			? SAME_CPU
			: MAX(cpu_distance(slot->cpu, request.source->cpu), SAME_CACHE);

	slot_cost cost = request.cpu && slot->cpu->id != *request.cpu;
	cost = cost_append(cost, 1, slot->reserved && !request.alone);
	cost = cost_append(cost, COST_COUNT_BITS,
			   request.alone ? slot->usage.load : slot->usage.own_tasks);
	cost = cost_append(cost, COST_COUNT_BITS, machine.own_tasks);
	cost = cost_append(cost, 1,
			   request.numa_node && slot->cpu->numa_node != *request.numa_node);
	cost = cost_append(cost, 2, paired ? 0 : 1 + sibling_busy);
	cost = cost_append(cost, 3, distance);
	cost = cost_append(cost, COST_COUNT_BITS, slot->usage.load);
	cost = cost_append(cost, COST_COUNT_BITS, machine.load);
	cost = cost_append(cost, COST_COUNT_BITS, most - MIN(slot->neighbours, most));
	return cost_append(cost, COST_INDEX_BITS, index);
}

static inline void slot_add_task(struct slot *slot, unsigned load)
{
	slot->usage.load += load;
	slot->usage.own_tasks++;
	slot->parent->load += load;
	slot->parent->own_tasks++;
}
