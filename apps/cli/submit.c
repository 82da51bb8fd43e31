// SPDX-License-Identifier: BSD-3-Clause
// gale submit
#include <stdlib.h>

#include "apps/cli/cluster.h"
#include "control/cluster/schedule.h"
#include "control/cluster/submission.h"
#include "control/topology/topology.h"

static const cli_option options[] = {
	{ "workers", "N", "how many worker processes (the file's `workers`, or 1)" },
	{ "worker-cores", "N", "how many cores each gets (1)" },
	{ "place", "COMPONENT=MACHINE,...", "the machines or labels that its tasks go to, in turn",
	  .repeats = true },
	{ "one-per-machine", "COMPONENT", "no two of its tasks share a machine", .repeats = true },
	{ "name", "NAME", "its name on the cluster, instead of the file's" },
	{ "wait", NULL, "wait until it ends, and print its results" },
	{ 0 },
};

static bool read_place(const char *given, json_t *places)
{
	const char *next = strchr(given, '=');
	json_t *labels = json_array();
	if (next == NULL || json_object_setn(places, given, next - given, labels) != 0)
		next = NULL;
	while (next != NULL && *next != '\0') {
		size_t size = strcspn(++next, ",");
		bool added =
			size > 0 && json_array_append_new(labels, json_stringn(next, size)) == 0;
		next = added ? next + size : NULL;
	}
	json_decref(labels);
	return next != NULL;
}

// NULL after a usage error.
static json_t *read_wishes(const cli_call *call)
{
	int64_t workers = 0, cores = 1;
	if (!cli_integer(call, "workers", 1, SCHEDULE_MAX_WORKERS, &workers) ||
	    !cli_integer(call, "worker-cores", 1, 1024, &cores))
		return NULL;
	json_t *plan = json_pack("{sI sI s{} s{} s{} so}", "workers", (json_int_t)workers, "cores",
				 (json_int_t)cores, "parallelism", "place", "ignored", "apart",
				 json_texts(cli_values(call, "one-per-machine")));
	gale_list places = cli_values(call, "place");
	for (size_t i = 0; i < places.count; i++) {
		if (!read_place(places.items[i], json_object_get(plan, "place"))) {
			cli_usage_error(call, "--place %s: expected COMPONENT=MACHINE,...",
					places.items[i]);
			json_decref(plan);
			return NULL;
		}
	}
	return plan;
}

static gale_topology *load(const char *path, const load_options *given, json_t *plan)
{
	gale_topology *topology = submission_load(path, given, plan, NULL);
	if (gale_error(topology) != NULL)
		return topology;
	submission_complete(topology, plan);
	gale_topology_free(topology);
	return submission_load(path, given, plan, NULL);
}

static int hand_over(const cli_call *call, const char *name, const json_t *plan,
		     const gale_buffer *package)
{
	struct client *client;
	int status = operate_connect(call, &client);
	if (status != CLI_OK)
		return status;
	json_t *reply = cluster_submit(client, name, plan, package);
	int workers = (int)integer_at(reply, "workers");
	status = cli_take_reply(call, reply);
	if (status == CLI_OK)
		fprintf(stderr, "%s has started on %d worker%s\n", name, workers,
			workers == 1 ? "" : "s");
	if (status == CLI_OK && cli_flag(call, "wait")) {
		// A run on finite input may start again, so only its final output is printed.
		struct log_request request = { name, -1, true, stdout };
		bool live = flag_at(plan, "live");
		status = live ? CLI_OK : cli_take_reply(call, cluster_await_end(client, name));
		status = status ?: cli_take_reply(call, cluster_print_logs(client, &request));
	}
	client_close(client);
	return status;
}

static int submit(const cli_call *call)
{
	json_t *plan = read_wishes(call);
	if (plan == NULL)
		return CLI_USAGE;
	const char *path = cli_topology_path(call);
	gale_list files = { 0 };
	load_options given = { .sets = cli_values(call, "set"),
			       .name = cli_value(call, "name"),
			       .files = &files };
	gale_topology *topology = load(path, &given, plan);
	gale_buffer package = { 0 };
	char *error = NULL;
	int status = CLI_USAGE;
	if (gale_error(topology) != NULL) {
		cli_fail(call, "%s", gale_error(topology));
	} else {
		const char *option;
		json_t *unused;
		json_object_foreach(json_object_get(plan, "ignored"), option, unused)
			fprintf(stderr, "gale submit: %s is for one machine, and does not apply\n",
				option);
		json_object_del(plan, "ignored");
		submission_describe(topology, plan);
		bool packed = submission_pack(path, &given, &package, &error);
		status = cli_take_error(call, packed, error)
				 ?: hand_over(call, topology->graph.name, plan, &package);
	}
	gale_buffer_free(&package);
	gale_topology_free(topology);
	json_decref(plan);
	return status;
}

CLI_VERB(
	submit, .section = CLI_CLUSTER, .summary = "run a topology on a cluster",
	.arguments = "TOPOLOGY.yaml", .min_arguments = 1, .max_arguments = 1,
	.description = "Checks the topology, packages it with its plugins, scripts and tables, and "
		       "returns "
		       "once its workers have started. It runs until it is killed or its input "
		       "ends. Input "
		       "files are not packaged: they must be on the machines that read them.",
	.options = CLI_OPTIONS(cli_cluster_options, cli_set_options, options),
	.examples = CLI_EXAMPLES({ "submit sites.yaml --workers 3 --place paris=tap1 --zookeeper "
				   "zk1:2181 --key cluster.key",
				   "three workers, with the component paris on the machine tap1" }),
	.run = submit);
