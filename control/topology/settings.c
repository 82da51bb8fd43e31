// SPDX-License-Identifier: BSD-3-Clause
// The settings of a topology, and the lcores that follow from them.
#include <ctype.h>
#include <sched.h>

#include <gale/net.h>

#include "control/topology/topology.h"
#include "dataplane/base/memory.h"

enum { MAX_LCORES = 1024 };

// With no more CPUs than this, every one gets an lcore.
enum { SMALL_MACHINE = 4 };

#define SETTING(...) GALE_OPTION(struct settings, __VA_ARGS__)

static const gale_option settings[] = {
	SETTING(cores, TEXT, "the CPU of each lcore, such as 0,2-5"),
	SETTING(width, INTEGER, "how many copies of a pipeline to run; by default one an lcore",
		.min = 1, .max = MAX_PARALLELISM),
	SETTING(memory, SIZE, "the budget for state; by default half of what the process may use",
		.min = 1 << 20),
	SETTING(busy_poll, BOOL, "never let an idle lcore sleep"),
	SETTING(duration, DURATION, "stop after this long", .min = 1),
	SETTING(drain, DURATION, "how long a stop may take", .fallback = "40s", .min = 1),
	SETTING(ackers, INTEGER, "acker tasks; 0 acks every tuple at once", .fallback = "1",
		.max = MAX_PARALLELISM),
	SETTING(pin_ackers, TEXT, "the CPUs of the ackers"),
	SETTING(max_pending, INTEGER, "the most pending trees of a spout task; 0 for what fits"),
	SETTING(timeout, DURATION, "when a tree fails; 0 for never", .fallback = "30s"),
	SETTING(ring, INTEGER, "batches that an edge holds", .fallback = "64", .min = 1,
		.max = 1 << 16),
	SETTING(batch, INTEGER, "the most rows in a batch", .fallback = "1024", .min = 1,
		.max = GALE_BATCH_MAX),
	SETTING(placement, TEXT, "a placement file, as `gale tune` writes", .reads = true),
	SETTING(exact_name, BOOL, "fail if the name is in use, instead of running as NAME-2"),
	SETTING(stats, TEXT, "a file for the statistics at exit", .writes = true),
	SETTING(http, TEXT, "ADDRESS:PORT for the web page and /metrics"),
	SETTING(eal, LIST, "further arguments for DPDK's EAL"),
	SETTING(user, TEXT, "the user to become once the ports are open"),
	SETTING(workers, INTEGER, "worker processes in a cluster", .min = 1, .max = MAX_TASKS),
};

const gale_option_table settings_table = GALE_OPTIONS(struct settings, settings);

static bool read_cpu(const char **text, long *cpu)
{
	char *end;
	*text += strspn(*text, " ");
	if (!isdigit((uint8_t) * *text))
		return false;
	*cpu = strtol(*text, &end, 10);
	*text = end + strspn(end, " ");
	return *cpu < CPU_SETSIZE;
}

bool cpu_list_parse(const char *text, int **cpus, unsigned *count)
{
	do {
		long first, last;
		if (!read_cpu(&text, &first))
			return false;
		last = first;
		if (*text == '-' && (text++, !read_cpu(&text, &last)))
			return false;
		if (last < first || *count + (last - first) >= MAX_PARALLELISM)
			return false;
		while (first <= last)
			GALE_APPEND(*cpus, *count, (int)first++);
	} while (*text++ == ',');
	return text[-1] == '\0';
}

// One lcore a core, since SMT siblings slow each other, and at least one CPU left for I/O threads:
// the first, which takes most interrupts anyway.
static void choose_cpus(gale_topology *topology)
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

static bool read_cpus(gale_topology *topology, const char *cores)
{
	const char *place = givens_place(&topology->givens, "cores");
	if (!cpu_list_parse(cores, &topology->cpus, &topology->cpu_count))
		return topology_refuse(topology, place,
				       "cores must be a list of CPUs such as 0,2-5, not \"%s\"",
				       cores);
	if (topology->cpu_count > MAX_LCORES)
		return topology_refuse(topology, place, "cores names more than %d lcores",
				       MAX_LCORES);
	for (unsigned i = 0; i < topology->cpu_count; i++)
		if (!machine_cpu(&topology->machine, topology->cpus[i]))
			return topology_refuse(
				topology, place,
				"cores: CPU %d is not among the %u that this process may "
				"use (see `taskset -cp $$`)",
				topology->cpus[i], topology->machine.count);
	return true;
}

static unsigned default_width(const gale_topology *topology)
{
	unsigned ackers = 0;
	for (size_t i = 0; i < topology->node_count; i++)
		if (topology->nodes[i]->component.traits & GALE_TRACKED)
			ackers = topology->settings.ackers;
	return topology->cpu_count - dedicated_acker_lcores(topology->cpu_count, ackers);
}

static bool check_http(gale_topology *topology, const char *text)
{
	gale_address address;
	const char *fault = text ? gale_parse_address(text, 0, &address) : NULL;
	return !fault || topology_refuse(topology, givens_place(&topology->givens, "http"),
					 "http: \"%s\": %s", text, fault);
}

bool settings_resolve(gale_topology *topology)
{
	const gale_option_table *const tables[] = { &settings_table, NULL };
	struct settings *values = &topology->settings;
	if (!options_known(topology, NULL, &topology->givens, tables) ||
	    !options_fill(topology, NULL, &topology->givens, &settings_table, values) ||
	    !check_http(topology, values->http))
		return false;

	if (!topology->machine.count && !machine_load(&topology->machine, NULL))
		return topology_refuse(topology, NULL, "hwloc finds no CPU to run on");
	if (!values->cores)
		choose_cpus(topology);
	else if (!read_cpus(topology, values->cores))
		return false;
	topology->width = values->width ?: default_width(topology);

	struct graph *graph = &topology->graph;
	graph->timeout = values->timeout;
	graph->max_pending = values->max_pending;
	graph->ring_batches = values->ring;
	graph->batch_rows = values->batch;
	graph->budget = (size_t)values->memory ?: machine_memory() / 2;
	graph->busy_poll = values->busy_poll;
	return true;
}
