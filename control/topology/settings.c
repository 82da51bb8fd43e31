// SPDX-License-Identifier: BSD-3-Clause
// Parses a topology's settings, and chooses the CPUs of its lcores from them.

#include <rte_launch.h>
#include <rte_lcore.h>

#include <gale/net.h>

#include "control/topology/topology.h"
#include "dataplane/base/memory.h"

enum { MAX_LCORES = 1024 };

#define SETTING(...) GALE_OPTION(struct settings, __VA_ARGS__)

static const gale_option settings[] = {
	SETTING(cores, TEXT, "the CPU of each lcore, such as 0,2-5"),
	SETTING(lcores, TEXT, "in a program that has started EAL, the EAL lcores to run on"),
	SETTING(width, INTEGER, "how many copies of a pipeline to run; by default one an lcore",
		.min = 1, .max = MAX_PARALLELISM),
	SETTING(memory, SIZE,
		"the budget for state and buffers; by default half of what the process may use",
		.min = 1 << 20),
	SETTING(busy_poll, BOOL, "never let an idle lcore sleep"),
	SETTING(auto_pin, BOOL, "move tasks off an lcore that stays overloaded or loses its CPU"),
	SETTING(duration, DURATION, "stop after this long", .min = 1),
	SETTING(drain, DURATION, "how long a stop may take", .fallback = "40s", .min = 1),
	SETTING(ackers, INTEGER,
		"acker tasks (on two or three lcores, one for each spout task); 0 acks at once",
		.fallback = "1", .max = MAX_PARALLELISM),
	SETTING(pin_ackers, TEXT, "the CPUs of the ackers"),
	SETTING(max_pending, INTEGER, "the most pending trees of a spout task; 0 for what fits"),
	SETTING(timeout, DURATION, "when a tree fails; 0 for never", .fallback = "30s"),
	SETTING(ring, INTEGER, "batches that an edge holds", .fallback = "64", .min = 1,
		.max = 1 << 16),
	SETTING(batch, INTEGER, "the most rows in a batch", .fallback = "1024", .min = 1,
		.max = GALE_BATCH_MAX),
	SETTING(placement, TEXT, "a placement file, as `gale tune` writes", .reads = true),
	SETTING(state, TEXT, "a folder for checkpoints, from which the next run goes on"),
	SETTING(checkpoint, DURATION, "how often to take one", .fallback = "10s",
		.min = GALE_MILLISECOND),
	SETTING(forget, LIST, "components that start afresh, whatever the checkpoint has of them"),
	SETTING(exact_name, BOOL, "fail if the name is in use, instead of running as NAME-2"),
	SETTING(stats, TEXT, "a file for the statistics at exit", .writes = true),
	SETTING(http, TEXT, "ADDRESS:PORT for the web page and /metrics"),
	SETTING(eal, LIST, "further arguments for DPDK's EAL"),
	SETTING(user, TEXT, "the user to become once the ports are open"),
	SETTING(workers, INTEGER, "worker processes in a cluster", .min = 1, .max = MAX_TASKS),
};

const gale_option_table settings_table = GALE_OPTIONS(struct settings, settings);

static bool read_cpus(gale_topology *topology, const char *cores)
{
	const char *place = option_place(&topology->raw_options, "cores");
	if (!cpu_list_parse(cores, &topology->cpus, &topology->cpu_count))
		return topology_refuse(topology, place,
				       "cores must be a list of CPUs such as 0,2-5, not \"%s\"",
				       cores);
	if (topology->cpu_count > MAX_LCORES)
		return topology_refuse(topology, place, "cores names more than %d lcores",
				       MAX_LCORES);
	return true;
}

static bool read_eal_lcores(gale_topology *topology, const char *lcores)
{
	const char *place = option_place(&topology->raw_options, "lcores");
	unsigned count = 0;
	if (topology->settings.cores)
		return topology_refuse(topology, place, "give either cores or lcores");
	if (!eal_is_up())
		return topology_refuse(topology, place,
				       "lcores is for a program that has called rte_eal_init; "
				       "use cores");
	if (!cpu_list_parse(lcores, &topology->eal_lcores, &count))
		return topology_refuse(topology, place,
				       "lcores must be a list such as 1,3-5, not \"%s\"", lcores);
	for (unsigned i = 0; i < count; i++) {
		const unsigned id = topology->eal_lcores[i];
		if (!rte_lcore_is_enabled(id) || id == rte_get_main_lcore())
			return topology_refuse(topology, place,
					       "lcores: %u is not one of EAL's worker lcores", id);
		bool busy = rte_eal_get_lcore_state(id) != WAIT;
		for (unsigned earlier = 0; earlier < i; earlier++)
			busy |= topology->eal_lcores[earlier] == (int)id;
		if (busy)
			return topology_refuse(topology, place,
					       "lcores: lcore %u is busy, or is named twice", id);
		const rte_cpuset_t cpus = rte_lcore_cpuset(id);
		int first = 0;
		while (!CPU_ISSET(first, &cpus))
			first++;
		GALE_APPEND(topology->cpus, topology->cpu_count, first);
	}
	return true;
}

// In a program that embeds Gale, EAL has pinned the calling thread to one CPU. The CPUs that the
// settings name are therefore allowed as well as those of the affinity mask.
static bool load_machine(gale_topology *topology)
{
	cpu_set_t allowed;
	CPU_ZERO(&allowed);
	sched_getaffinity(0, sizeof allowed, &allowed);
	for (unsigned i = 0; rte_lcore_id() != LCORE_ID_ANY && i < topology->cpu_count; i++)
		CPU_SET(topology->cpus[i], &allowed);
	if (!topology->machine.count && !machine_load_cpus(&topology->machine, &allowed, NULL))
		return topology_refuse(topology, NULL, "hwloc finds no CPU to run on");
	for (unsigned i = 0; i < topology->cpu_count; i++)
		if (!machine_cpu(&topology->machine, topology->cpus[i]))
			return topology_refuse(
				topology, option_place(&topology->raw_options, "cores"),
				"cores: CPU %d is not among the %u that this process may "
				"use (see `taskset -cp $$`)",
				topology->cpus[i], topology->machine.count);
	return true;
}

static bool check_http(gale_topology *topology, const char *text)
{
	gale_address address;
	const char *fault = text ? gale_parse_address(text, 0, &address) : NULL;
	return !fault || topology_refuse(topology, option_place(&topology->raw_options, "http"),
					 "http: \"%s\": %s", text, fault);
}

static bool check_state(gale_topology *topology, struct settings *values)
{
	if (values->state && !values->state[0])
		values->state = NULL;
	// A file may give the interval, and leave it to the command line whether there is a folder.
	for (size_t i = 0; !values->state && i < topology->raw_options.count; i++) {
		const struct raw_option *raw = &topology->raw_options.items[i];
		if (!raw->place &&
		    (strcmp(raw->option, "checkpoint") == 0 || strcmp(raw->option, "forget") == 0))
			return topology_refuse(topology, NULL,
					       "%s needs a folder for the state (--state)",
					       raw->option);
	}
	return true;
}

bool settings_resolve(gale_topology *topology)
{
	struct settings *values = &topology->settings;
	if (!options_read(topology, NULL, &settings_table, values) ||
	    !check_http(topology, values->http) || !check_state(topology, values))
		return false;

	if ((values->lcores && !read_eal_lcores(topology, values->lcores)) ||
	    (values->cores && !read_cpus(topology, values->cores)) || !load_machine(topology))
		return false;
	if (!topology->cpu_count)
		cpus_choose(topology);

	struct graph *graph = &topology->graph;
	graph->timeout = values->timeout;
	graph->max_pending = values->max_pending;
	graph->ring_batches = values->ring;
	graph->batch_rows = values->batch;
	graph->budget = (size_t)values->memory ?: machine_memory() / 2;
	graph->busy_poll = values->busy_poll;
	topology->width = values->width ?: cpus_default_width(topology);
	return true;
}
