// SPDX-License-Identifier: BSD-3-Clause
// Which CPUs get lcores when the user names none, and how many copies of a pipeline run on them.
#include <math.h>
#include <sys/param.h>

#include "control/topology/topology.h"
#include "dataplane/base/memory.h"

enum {
	// With no more CPUs than this, every one gets an lcore, so that tasks can be pinned to any.
	SMALL_MACHINE = 4,
	// From this many CPUs on, one is left to the threads that are not lcores.
	SPARE_FROM = 3,
	// Roughly what a pipeline's buffers take, and those of its edges to each other pipeline.
	PIPELINE_BYTES = 1 << 20,
	PIPELINE_PAIR_BYTES = 8 << 10,
};

static bool are_chosen_by_default(const gale_topology *topology)
{
	return !topology->settings.cores && !topology->settings.lcores;
}

// It is one CPU of each physical core, since SMT siblings slow each other down. Without siblings to
// spare for I/O threads, those get the first CPU, which takes most interrupts anyway.
void cpus_choose(gale_topology *topology)
{
	const struct machine *machine = &topology->machine;
	const bool small = machine->count <= SMALL_MACHINE;
	bool siblings = false;
	for (unsigned i = 1; i < machine->count; i++)
		siblings |= machine->cpus[i].core == machine->cpus[i - 1].core;
	for (unsigned i = !small && !siblings; i < machine->count; i++)
		if (small || !i || machine->cpus[i].core != machine->cpus[i - 1].core)
			GALE_APPEND(topology->cpus, topology->cpu_count, machine->cpus[i].id);
}

unsigned cpus_spare(const gale_topology *topology)
{
	return are_chosen_by_default(topology) && topology->cpu_count >= SPARE_FROM &&
	       topology->cpu_count == topology->machine.count;
}

// A cgroup that has used up its quota is stopped until the next period, normally for tens of
// milliseconds. Lcores that never sleep must therefore leave some of even a small quota unused.
static unsigned lcores_within_quota(const gale_topology *topology)
{
	const double quota = topology->machine.quota;
	if (!are_chosen_by_default(topology) || !quota || quota >= topology->machine.count)
		return UINT_MAX;
	const unsigned cpus = (unsigned)ceil(quota);
	return MAX(cpus - (cpus >= SPARE_FROM || topology->settings.busy_poll), 1);
}

// Buffers may take a quarter of the budget, which leaves the rest to state and batches.
static unsigned width_within_budget(const gale_topology *topology, size_t width)
{
	while (are_chosen_by_default(topology) && width > SMALL_MACHINE &&
	       width * (PIPELINE_BYTES + width * PIPELINE_PAIR_BYTES) > topology->graph.budget / 4)
		width--;
	return width;
}

unsigned cpus_default_width(const gale_topology *topology)
{
	unsigned ackers = 0;
	for (size_t i = 0; i < topology->node_count; i++)
		if (topology->nodes[i]->component.traits & GALE_TRACKED)
			ackers = topology->settings.ackers;
	const unsigned lcores = MIN(topology->cpu_count, lcores_within_quota(topology));
	const unsigned spare = lcores == topology->cpu_count ? cpus_spare(topology) : 0;
	return width_within_budget(topology,
				   lcores - spare - dedicated_acker_lcores(lcores, ackers));
}

enum cpu_claim { CPU_PINNED_TO, CPU_NEAR_DEVICE, CPU_UNCLAIMED };

static enum cpu_claim claim_on(const gale_topology *topology, int cpu)
{
	enum cpu_claim claim = CPU_UNCLAIMED;
	for (size_t i = 0; i < topology->node_count; i++) {
		const gale_node *node = topology->nodes[i];
		for (unsigned p = 0; p < node->pin_count; p++)
			if (node->pins[p] == cpu)
				return CPU_PINNED_TO;
		if (node->numa_node == machine_cpu(&topology->machine, cpu)->numa_node)
			claim = CPU_NEAR_DEVICE;
	}
	return claim;
}

// Containers with quotas usually share all of their host's CPUs. If each took the first few, they
// would crowd there, so the choice begins at the CPU on which the kernel has put this thread.
void cpus_keep_within_quota(gale_topology *topology)
{
	const unsigned count = topology->cpu_count, limit = lcores_within_quota(topology);
	if (count <= limit)
		return;
	const struct cpu *here = machine_cpu(&topology->machine, sched_getcpu());
	unsigned first = 0;
	for (unsigned i = count; here && i--;)
		if (machine_cpu(&topology->machine, topology->cpus[i])->core == here->core)
			first = i;

	cpu_set_t kept = { 0 };
	for (enum cpu_claim claim = CPU_PINNED_TO; claim <= CPU_UNCLAIMED; claim++) {
		for (unsigned i = 0; i < count; i++) {
			const int cpu = topology->cpus[(first + i) % count];
			if (claim_on(topology, cpu) == claim &&
			    (claim == CPU_PINNED_TO || (unsigned)CPU_COUNT(&kept) < limit))
				CPU_SET(cpu, &kept);
		}
	}
	topology->cpu_count = 0;
	for (unsigned i = 0; i < count; i++)
		if (CPU_ISSET(topology->cpus[i], &kept))
			topology->cpus[topology->cpu_count++] = topology->cpus[i];
}
