// SPDX-License-Identifier: BSD-3-Clause
// The options that several verbs share.
#include <stdlib.h>
#include <string.h>

#include <gale/memory.h>
#include <gale/topology.h>

#include "apps/cli/input.h"
#include "apps/cli/internal.h"
#include "apps/cli/shipped.h"
#include "control/topology/topology.h"
#include "control/topology/value_files.h"
#include "control/topology/yaml/load.h"

// Each is the topology setting of the same name.
const cli_option cli_run_options[] = {
	{ "cores", "LIST", "the CPUs to run lcores on, such as 2-5,8" },
	{ "duration", "DURATION", "drain and stop after this long, such as 30s" },
	{ "name", "NAME", "the name that list, top, stats and the others know it by" },
	{ "placement", "FILE", "place the tasks as `gale tune` wrote" },
	{ "memory", "SIZE", "the budget for state and buffers, such as 2G" },
	{ "state", "FOLDER", "keep checkpoints there, and go on from the last one" },
	CLI_CHECKPOINT_OPTIONS,
	{ "stats", "FILE", "write the statistics there at exit, as JSON" },
	{ "http", "ADDRESS:PORT",
	  "serve the web page, results and metrics (docs/reference/page.md)" },
	{ "busy-poll", NULL, "never let an idle lcore sleep" },
	{ "auto-pin", NULL, "move tasks off an lcore that stays overloaded or loses its CPU" },
	{ "eal", "ARGUMENTS", "further arguments for DPDK's EAL" },
	{ "user", "USER", "become this user once the inputs are open" },
	{ 0 },
};

const cli_option cli_format_options[] = {
	{ "format", NULL, "a table on a terminal and JSON lines elsewhere, unless given",
	  GALE_CHOICES("table", "json", "csv") },
	{ 0 },
};

const cli_option cli_set_options[] = {
	{ "set", "NAME=VALUE", "give a value to one of the topology's parameters",
	  .repeats = true },
	{ 0 },
};

const cli_option cli_secret_options[] = {
	{ "set-file", "NAME=FILE", "as --set, with the value in a file, where ps cannot show it",
	  .repeats = true },
	{ "set-env", "NAME=VARIABLE", "as --set, with the value in an environment variable",
	  .repeats = true },
	{ 0 },
};

void cli_configure(const cli_call *call, gale_topology *topology)
{
	if (cli_value(call, "name"))
		gale_configure(topology, "exact_name", "true");
	for (const cli_option *option = cli_run_options; option->name; option++) {
		const gale_list values = cli_values(call, option->name);
		if (strcmp(option->name, "name") == 0)
			continue;
		GALE_AUTO_FREE char *setting = gale_strdup(option->name);
		for (char *dash = setting; (dash = strchr(dash, '-'));)
			*dash = '_';
		for (size_t i = 0; i < values.count; i++)
			gale_configure(topology, setting, values.items[i]);
	}
}

const char *cli_topology_path(const cli_call *call)
{
	return shipped_path(call->arguments.items[0]);
}

static struct {
	const char **items;
	size_t count;
	char *error;
	bool gathered;
} assignments;

static void fetch_assignments(const cli_call *call, const char *option, bool from_file)
{
	const gale_list given = cli_values(call, option);
	for (size_t i = 0; i < given.count && assignments.error == NULL; i++) {
		const char *name = given.items[i], *equals = strchr(name, '=');
		GALE_AUTO_FREE char *value = NULL;
		GALE_AUTO_FREE char *error =
			equals ? parameter_fetch(from_file, equals + 1, &value)
			       : gale_sprintf("expected NAME=%s", from_file ? "FILE" : "VARIABLE");
		if (error != NULL)
			assignments.error = gale_sprintf("--%s: %s", option, error);
		else
			GALE_APPEND(assignments.items, assignments.count,
				    gale_sprintf("%.*s=%s", (int)(equals - name), name, value));
	}
}

// The values are fetched only once, since a file may be a pipe and `gale tune` loads many times.
const char *cli_sets(const cli_call *call, gale_list *sets)
{
	if (!assignments.gathered) {
		const gale_list plain = cli_values(call, "set");
		for (size_t i = 0; i < plain.count; i++)
			GALE_APPEND(assignments.items, assignments.count, plain.items[i]);
		fetch_assignments(call, "set-file", true);
		fetch_assignments(call, "set-env", false);
		assignments.gathered = true;
	}
	*sets = (gale_list){ assignments.items, .count = assignments.count };
	return assignments.error;
}

gale_topology *cli_load(const cli_call *call)
{
	GALE_AUTO_FREE load_argument *input = cli_input(call, 1);
	load_options options = { .name = cli_value(call, "name"),
				 .arguments = input,
				 .format = cli_value(call, "format") };
	const char *error = cli_sets(call, &options.sets);
	gale_topology *topology = error ? gale_topology_new(call->verb->name)
					: topology_load(cli_topology_path(call), &options);
	if (error != NULL)
		topology_refuse(topology, NULL, "%s", error);
	// The assignments from files follow those of --set, in their order.
	const gale_list files = cli_values(call, "set-file");
	const size_t first = cli_values(call, "set").count;
	for (size_t i = 0; error == NULL && i < files.count; i++)
		value_files_add(topology, strchr(files.items[i], '=') + 1,
				strchr(options.sets.items[first + i], '=') + 1);
	cli_configure(call, topology);
	return topology;
}
