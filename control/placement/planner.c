// SPDX-License-Identifier: BSD-3-Clause
// Places tasks, sources first, each on the lcore with the least cost. The costs, in their order:
// a component's tasks are spread; a spout is on its device's NUMA node; a bolt is beside the source
// that it is paired with, else near its sources; whole cores come before SMT siblings; then load.
#include "control/placement/plan.h"
#include "dataplane/base/memory.h"

enum distance { SAME_LCORE, SAME_CACHE, SAME_NODE, FAR };

struct seat {
	const struct cpu *cpu;
	unsigned tasks, own_tasks; // own: of the component being placed
	bool reserved; // for an acker
};

struct planner {
	gale_topology *topology;
	const struct share *share;
	struct plan *plan;
	struct seat *seats; // one an lcore
	unsigned seat_count;
	unsigned core_tasks[CPU_SETSIZE]; // by core
};

// What a task would like.
struct wish {
	const struct seat *beside; // a source's seat, or NULL
	bool paired; // nearly all its input comes from there
	int numa_node;
	bool alone;
};

struct cost {
	unsigned terms[6];
};

static bool is_here(const struct planner *planner, uint32_t id)
{
	const struct share *share = planner->share;
	return !share || !share->worker_of || share->worker_of[id] == share->worker;
}

static enum distance distance(const struct seat *a, const struct seat *b)
{
	if (!b || a == b)
		return SAME_LCORE;
	if (a->cpu->cache == b->cpu->cache)
		return SAME_CACHE;
	return a->cpu->numa_node == b->cpu->numa_node ? SAME_NODE : FAR;
}

static struct cost cost_of(const struct planner *planner, const struct seat *seat, struct wish wish)
{
	const bool sibling_busy = planner->core_tasks[seat->cpu->core] > seat->tasks;
	return (struct cost){ {
		seat->reserved,
		wish.alone ? seat->tasks : seat->own_tasks,
		wish.numa_node >= 0 && seat->cpu->numa_node != wish.numa_node,
		wish.paired && seat == wish.beside ? 0 : 1 + sibling_busy,
		distance(seat, wish.beside),
		seat->tasks,
	} };
}

static bool is_cheaper(const struct cost *a, const struct cost *b)
{
	size_t i = 0;
	while (i + 1 < GALE_COUNT(a->terms) && a->terms[i] == b->terms[i])
		i++;
	return a->terms[i] < b->terms[i];
}

static struct seat *cheapest(const struct planner *planner, struct wish wish)
{
	struct seat *best = planner->seats;
	struct cost least = cost_of(planner, best, wish);
	for (struct seat *seat = best + 1; seat < planner->seats + planner->seat_count; seat++) {
		const struct cost cost = cost_of(planner, seat, wish);
		if (is_cheaper(&cost, &least)) {
			best = seat;
			least = cost;
		}
	}
	return best;
}

// The seat of the task with this rank, going round, among the component's tasks here.
static const struct seat *seat_of_rank(const struct planner *planner,
				       const struct component *component, unsigned rank)
{
	const gale_task_range tasks = component->tasks;
	unsigned here = 0;
	for (uint32_t id = tasks.first; id < tasks.first + tasks.count; id++)
		here += is_here(planner, id);
	rank %= here ?: 1;
	for (uint32_t id = tasks.first; id < tasks.first + tasks.count; id++)
		if (is_here(planner, id) && !rank--)
			return &planner->seats[planner->plan->tasks[id].lcore];
	return NULL;
}

static struct wish wish_of(const struct planner *planner, const struct component *component,
			   unsigned rank)
{
	struct wish wish = { .numa_node = node_of(component)->numa_node };
	for (unsigned i = 0; i < component->input_count && !wish.beside; i++)
		wish.beside = seat_of_rank(planner, component->inputs[i]->source, rank);
	wish.alone = component == planner->topology->graph.acker;
	wish.paired = wish.beside && !wish.alone;
	return wish;
}

static const char *reason_for(const struct seat *seat, struct wish wish)
{
	if (wish.alone)
		return seat->tasks ? "the least loaded lcore; none is free for the acker"
				   : "an lcore of its own, as an acker should have";
	if (wish.numa_node >= 0)
		return seat->cpu->numa_node == wish.numa_node
			       ? "on its device's NUMA node"
			       : "no lcore is left on its device's NUMA node";
	if (!wish.beside)
		return seat->tasks ? "the least loaded lcore" : "a free lcore";
	static const char *const reasons[] = {
		[SAME_LCORE] = "beside its source, so batches stay in cache",
		[SAME_CACHE] = "apart from its other tasks, sharing a cache with its source",
		[SAME_NODE] = "apart from its other tasks, on its source's NUMA node",
		[FAR] = "apart from its other tasks; no lcore is left on its source's NUMA node",
	};
	return reasons[distance(seat, wish.beside)];
}

// Of several lcores on the CPU, the one with the fewest of the component's tasks.
static struct seat *pinned_seat(const struct planner *planner, gale_node *node, unsigned index)
{
	const int cpu = node->pins[index % node->pin_count];
	struct seat *best = NULL;
	for (struct seat *seat = planner->seats; seat < planner->seats + planner->seat_count;
	     seat++)
		if (seat->cpu->id == cpu && (!best || seat->own_tasks < best->own_tasks))
			best = seat;
	if (!best)
		gale_refuse(node, "pin", "it is pinned to CPU %d, which has no lcore (see cores)",
			    cpu);
	return best;
}

static bool place_component(struct planner *planner, const struct component *component)
{
	gale_node *node = node_of(component);
	for (unsigned i = 0; i < planner->seat_count; i++)
		planner->seats[i].own_tasks = 0;

	for (unsigned index = 0, rank = 0; index < component->tasks.count; index++) {
		const uint32_t id = component->tasks.first + index;
		if (!is_here(planner, id))
			continue;
		const struct wish wish = wish_of(planner, component, rank++);
		struct seat *seat = node->pin_count ? pinned_seat(planner, node, index)
						    : cheapest(planner, wish);
		if (!seat)
			return false;
		planner->plan->tasks[id] = (struct placed){
			.component = component,
			.index = index,
			.lcore = seat - planner->seats,
			.reason = node->pin_count ? "pinned" : reason_for(seat, wish),
		};
		seat->tasks++;
		seat->own_tasks++;
		planner->core_tasks[seat->cpu->core]++;
	}
	return true;
}

// Keeps the others off the lcores that the ackers are pinned to, or else off the last ones.
static void reserve_for_ackers(struct planner *planner, const struct component *acker)
{
	const gale_node *node = node_of(acker);
	unsigned here = 0;
	for (unsigned i = 0; i < acker->tasks.count; i++)
		here += is_here(planner, acker->tasks.first + i);
	const unsigned dedicated = dedicated_acker_lcores(planner->seat_count, here);
	for (unsigned i = 0; i < planner->seat_count; i++) {
		struct seat *seat = &planner->seats[i];
		seat->reserved = !node->pin_count && i >= planner->seat_count - dedicated;
		for (unsigned p = 0; p < node->pin_count; p++)
			seat->reserved |= node->pins[p] == seat->cpu->id;
	}
}

// Cores that run no task, else their idle SMT siblings, else any CPU.
static void choose_io_cpus(const struct planner *planner)
{
	const struct machine *machine = &planner->topology->machine;
	cpu_set_t *chosen = &planner->plan->io_cpus, all, busy, idle_cores;
	CPU_ZERO(&all);
	CPU_ZERO(&busy);
	CPU_ZERO(&idle_cores);
	for (const struct cpu *cpu = machine->cpus; cpu < machine->cpus + machine->count; cpu++) {
		CPU_SET(cpu->id, &all);
		if (!planner->core_tasks[cpu->core])
			CPU_SET(cpu->id, &idle_cores);
	}
	for (unsigned i = 0; i < planner->seat_count; i++)
		if (planner->seats[i].tasks)
			CPU_SET(planner->seats[i].cpu->id, &busy);
	CPU_XOR(chosen, &all, &busy);
	if (CPU_COUNT(&idle_cores))
		*chosen = idle_cores;
	else if (!CPU_COUNT(chosen))
		*chosen = all;
}

bool plan_make(gale_topology *topology, const struct share *share, struct plan *plan)
{
	const struct graph *graph = &topology->graph;
	*plan = (struct plan){ .task_limit = graph->task_count + 1 };
	plan->tasks = gale_alloc(plan->task_limit, sizeof *plan->tasks);
	struct planner planner = { topology, share, plan, .seat_count = topology->cpu_count };
	planner.seats = gale_alloc(planner.seat_count, sizeof *planner.seats);
	for (unsigned i = 0; i < planner.seat_count; i++)
		planner.seats[i].cpu = machine_cpu(&topology->machine, topology->cpus[i]);
	if (graph->acker)
		reserve_for_ackers(&planner, graph->acker);

	bool placed = true;
	for (unsigned i = 0; placed && i < graph->component_count; i++) {
		if (graph->acker && graph->components[i] == graph->acker)
			for (unsigned s = 0; s < planner.seat_count; s++)
				planner.seats[s].reserved = false;
		placed = place_component(&planner, graph->components[i]);
	}
	choose_io_cpus(&planner);
	free(planner.seats);
	if (!placed)
		plan_free(plan);
	return placed;
}
