// SPDX-License-Identifier: BSD-3-Clause
// Places tasks, sources first, each on the lcore where it costs least (cost.h).
#include <gale/value.h>

#include "control/placement/cost.h"
#include "control/placement/plan.h"
#include "dataplane/base/memory.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/wiring.h"

// The load that all measured work adds up to. It leaves room in a cost's term for 1 a task.
enum { MEASURED_LOAD = 1 << (COST_COUNT_BITS - 1) };

struct planner {
	const gale_topology *topology;
	struct placed *tasks; // by id: those placed so far
	bool ignore_pins;
	struct slot *slots; // by lcore
	struct slot_usage cores[CPU_SETSIZE];
};

static void planner_add_lcores(struct planner *planner)
{
	const gale_topology *topology = planner->topology;
	planner->slots = gale_alloc(topology->cpu_count, sizeof *planner->slots);
	for (unsigned i = 0; i < topology->cpu_count; i++) {
		const struct cpu *cpu = machine_cpu(&topology->machine, topology->cpus[i]);
		planner->slots[i] = (struct slot){ cpu, .parent = &planner->cores[cpu->core] };
	}
}

static void begin_component(struct planner *planner)
{
	for (unsigned i = 0; i < planner->topology->cpu_count; i++)
		planner->slots[i].usage.own_tasks = 0;
}

// The CPU that the user chose for a task, or NULL. The `pin` option names CPUs in turn. A placement
// file names one for each task, so it says nothing about those that a rebalance adds.
static const int *pin_of(const struct planner *planner, const struct component *component,
			 unsigned index)
{
	const gale_node *node = node_of(component);
	if (planner->ignore_pins || !node->pin_count ||
	    (index >= node->pin_count &&
	     json_object_get(planner->topology->placement, component->name)))
		return NULL;
	return &node->pins[index % node->pin_count];
}

// The lcore of the first sender that local_or_shuffle pairs with the target of this rank, or NULL
// if the source has no task in this worker.
static const struct slot *paired_slot(const struct planner *planner, const struct component *source,
				      unsigned rank, unsigned targets)
{
	const struct placed *tasks = &planner->tasks[source->tasks.first];
	unsigned senders = 0;
	for (unsigned i = 0; i < source->tasks.count; i++)
		senders += tasks[i].component != NULL;
	for (unsigned i = 0, sender = 0; i < source->tasks.count; i++)
		if (tasks[i].component && sender++ == pairing_group(rank, senders, targets))
			return &planner->slots[tasks[i].lcore];
	return NULL;
}

static const char *reason_for(const struct slot *slot, struct slot_request request)
{
	if (request.cpu)
		return "pinned";
	if (request.alone)
		return slot->usage.load ? "the least loaded lcore; none is free for the acker"
					: "an lcore of its own, as an acker should have";
	if (request.numa_node)
		return slot->cpu->numa_node == *request.numa_node
			       ? "on its device's NUMA node"
			       : "no lcore is left on its device's NUMA node";
	if (!request.source)
		return slot->usage.load ? "the least loaded lcore" : "a free lcore";
	if (slot == request.source)
		return "beside its source, so batches stay in cache";
	const enum cpu_distance distance = cpu_distance(slot->cpu, request.source->cpu);
	if (distance == OTHER_NUMA_NODE)
		return "apart from its other tasks; no lcore is left on its source's NUMA node";
	return distance == SAME_NUMA_NODE
		       ? "apart from its other tasks, on its source's NUMA node"
		       : "apart from its other tasks, sharing a cache with its source";
}

// Chooses an lcore for `task`, which has this rank among the `count` tasks that its component has
// in this worker. Returns false if it is pinned to a CPU that has no lcore.
static bool place_task(struct planner *planner, struct placed *task, unsigned rank, unsigned count,
		       unsigned load)
{
	const struct component *component = task->component;
	const gale_node *node = node_of(component);
	struct slot_request request = {
		.cpu = pin_of(planner, component, task->index),
		.numa_node = node->numa_node >= 0 ? &node->numa_node : NULL,
		.alone =
			component == planner->topology->graph.acker &&
			(count == 1 || dedicated_acker_lcores(planner->topology->cpu_count, count)),
	};
	for (unsigned i = 0; i < component->input_count && !request.source; i++)
		request.source = paired_slot(planner, component->inputs[i]->source, rank, count);

	slot_cost least = ~(slot_cost)0;
	for (unsigned i = 0; i < planner->topology->cpu_count; i++) {
		const slot_cost cost = cost_of_slot(&planner->slots[i], i, request);
		least = MIN(least, cost);
	}
	task->lcore = cost_slot_index(least);
	struct slot *slot = &planner->slots[task->lcore];
	task->reason = reason_for(slot, request);
	slot_add_task(slot, load);
	return !request.cpu || slot->cpu->id == *request.cpu;
}

static bool is_here(const struct share *share, uint32_t id)
{
	return !share || !share->worker_of || share->worker_of[id] == share->worker;
}

static unsigned count_here(const struct share *share, const struct component *component)
{
	unsigned count = 0;
	for (unsigned i = 0; i < component->tasks.count; i++)
		count += is_here(share, component->tasks.first + i);
	return count;
}

// Keeps tasks off the spare lcores, unless the user wants more tasks than the others can run.
// Returns how many lcores come before the spare ones.
static unsigned reserve_spare_lcores(struct planner *planner)
{
	const gale_topology *topology = planner->topology;
	const unsigned others = topology->cpu_count - cpus_spare(topology);
	for (unsigned i = 0; i < topology->graph.component_count; i++)
		if (topology->graph.components[i]->tasks.count > topology->width ||
		    topology->width > others)
			return topology->cpu_count;
	for (unsigned i = others; i < topology->cpu_count; i++)
		planner->slots[i].reserved = true;
	return others;
}

// Keeps other tasks off the lcores that the ackers are pinned to, or else off the last of the first
// `usable` ones.
static void reserve_for_ackers(struct planner *planner, const struct component *acker,
			       unsigned count, unsigned usable)
{
	const unsigned lcores = planner->topology->cpu_count;
	const unsigned pins = planner->ignore_pins ? 0 : node_of(acker)->pin_count;
	for (unsigned i = 0; i < lcores; i++) {
		struct slot *slot = &planner->slots[i];
		slot->reserved |= !pins && i >= usable - dedicated_acker_lcores(lcores, count);
		for (unsigned p = 0; p < pins; p++)
			slot->reserved |= node_of(acker)->pins[p] == slot->cpu->id;
	}
}

// I/O threads get the cores that run no task, else the idle SMT siblings, else every CPU.
static cpu_set_t choose_io_cpus(const struct planner *planner)
{
	const struct machine *machine = &planner->topology->machine;
	cpu_set_t all = { 0 }, idle_cores = { 0 };
	for (const struct cpu *cpu = machine->cpus; cpu < machine->cpus + machine->count; cpu++) {
		CPU_SET(cpu->id, &all);
		if (!planner->cores[cpu->core].load)
			CPU_SET(cpu->id, &idle_cores);
	}
	cpu_set_t idle_cpus = all;
	for (unsigned i = 0; i < planner->topology->cpu_count; i++)
		if (planner->slots[i].usage.load)
			CPU_CLR(planner->slots[i].cpu->id, &idle_cpus);
	return CPU_COUNT(&idle_cores) ? idle_cores : CPU_COUNT(&idle_cpus) ? idle_cpus : all;
}

static bool place_all(gale_topology *topology, const struct share *share, const double *work,
		      struct plan *plan)
{
	const struct graph *graph = &topology->graph;
	*plan = (struct plan){ .task_limit = graph->task_count + 1 };
	plan->tasks = gale_alloc(plan->task_limit, sizeof *plan->tasks);
	struct planner planner = { topology, plan->tasks, .ignore_pins = work != NULL };
	planner_add_lcores(&planner);
	const unsigned usable = reserve_spare_lcores(&planner);
	if (graph->acker)
		reserve_for_ackers(&planner, graph->acker, count_here(share, graph->acker), usable);
	double total_work = 0;
	for (uint32_t id = 1; work && id < plan->task_limit; id++)
		total_work += work[id];

	bool placed = true;
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		const unsigned count = count_here(share, component);
		begin_component(&planner);
		for (unsigned index = 0, rank = 0; placed && rank < count; index++) {
			const uint32_t id = component->tasks.first + index;
			if (!is_here(share, id))
				continue;
			const unsigned load = work && total_work > 0
						      ? 1 + MEASURED_LOAD * work[id] / total_work
						      : 1;
			plan->tasks[id] = (struct placed){ component, index };
			placed = place_task(&planner, &plan->tasks[id], rank++, count, load) ||
				 gale_refuse(
					 node_of(component), "pin",
					 "it is pinned to CPU %d, which has no lcore (see cores)",
					 *pin_of(&planner, component, index));
		}
	}
	plan->io_cpus = choose_io_cpus(&planner);
	free(planner.slots);
	if (!placed)
		plan_free(plan);
	return placed;
}

static bool fits_budget(gale_topology *topology, const struct share *share)
{
	const struct graph *graph = &topology->graph;
	const size_t least = budget_least(graph, share, topology->cpu_count);
	return least <= graph->budget ||
	       topology_refuse(
		       topology, NULL,
		       "the buffers of %u tasks and their edges need %s, and the memory budget "
		       "is %s; raise --memory, or use fewer cores or tasks",
		       graph->task_count, gale_human((double)least, "B").text,
		       gale_human((double)graph->budget, "B").text);
}

bool plan_make(gale_topology *topology, const struct share *share, struct plan *plan)
{
	return fits_budget(topology, share) && place_all(topology, share, NULL, plan);
}

void plan_make_measured(gale_topology *topology, const double *work, struct plan *plan)
{
	place_all(topology, NULL, work, plan);
}

bool plan_rebalance(const gale_topology *topology, const struct plan *running,
		    const struct component *component, unsigned count, unsigned *lcores)
{
	struct planner planner = { topology, running->tasks };
	planner_add_lcores(&planner);
	for (uint32_t id = 1; id < running->task_limit; id++) {
		const struct placed *task = &running->tasks[id];
		if (!task->component || task->component == component)
			continue;
		struct slot *slot = &planner.slots[task->lcore];
		slot_add_task(slot, 1);
		// An acker that has a right to its own lcore keeps it, also after it was moved.
		slot->reserved |=
			task->component == topology->graph.acker &&
			(pin_of(&planner, task->component, task->index) ||
			 task->index < dedicated_acker_lcores(topology->cpu_count,
							      task->component->tasks.count));
	}

	bool placed = true;
	begin_component(&planner);
	for (unsigned index = 0; placed && index < count; index++) {
		struct placed task = { component, index };
		placed = place_task(&planner, &task, index, count, 1);
		lcores[index] = task.lcore;
	}
	free(planner.slots);
	return placed;
}
