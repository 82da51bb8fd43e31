// SPDX-License-Identifier: BSD-3-Clause
// gale submit: checks a topology, packages it and sends it to the cluster.
#include "apps/cli/cluster.h"
#include "control/cluster/client.h"
#include "control/cluster/record.h"
#include "control/cluster/schedule.h"
#include "control/cluster/submission.h"
#include "control/topology/topology.h"

// Adds one --place COMPONENT=MACHINE,... to `places`. Returns false if it is malformed.
static bool read_place(const char *given, json_t *places)
{
	const char *next = strchr(given, '=');
	json_auto_t *labels = json_array();
	if (next == NULL || json_object_setn(places, given, next - given, labels) != 0)
		return false;
	for (size_t size; *next != '\0'; next += size) {
		size = strcspn(++next, ",");
		if (size == 0 || json_array_append_new(labels, json_stringn(next, size)) != 0)
			return false;
	}
	return true;
}

// Returns the plan that the options ask for (submission.h), or NULL after a usage error.
static json_t *read_plan(const cli_call *call)
{
	int64_t workers = 0, cores = 1;
	if (!cli_integer(call, "workers", 1, SCHEDULE_MAX_WORKERS, &workers) ||
	    !cli_integer(call, "worker-cores", 1, 1024, &cores))
		return NULL;
	json_auto_t *plan = json_pack("{sI sI s{} s{} s{} so}", "workers", (json_int_t)workers,
				      "cores", (json_int_t)cores, "parallelism", "place", "ignored",
				      "apart", json_texts(cli_values(call, "one-per-machine")));
	static const char *const settings[] = { "state", "checkpoint" };
	for (size_t i = 0; i < GALE_COUNT(settings); i++) {
		const char *value = cli_value(call, settings[i]);
		if (value != NULL && json_object_set_new(plan, settings[i], json_string(value))) {
			cli_usage_error(call, "--%s: it is not UTF-8", settings[i]);
			return NULL;
		}
	}
	json_object_set_new(plan, "forget", json_texts(cli_values(call, "forget")));
	gale_list places = cli_values(call, "place");
	for (size_t i = 0; i < places.count; i++) {
		if (!read_place(places.items[i], json_object_get(plan, "place"))) {
			cli_usage_error(call, "--place %s: expected COMPONENT=MACHINE,...",
					places.items[i]);
			return NULL;
		}
	}
	return json_incref(plan);
}

// The first load completes the plan, and the second sees the topology as its workers will.
static gale_topology *load(const char *path, const load_options *given, json_t *plan)
{
	gale_topology *topology = submission_load(path, given, plan, NULL);
	if (gale_error(topology) != NULL || !submission_complete(topology, plan))
		return topology;
	gale_topology_free(topology);
	return submission_load(path, given, plan, NULL);
}

// Returns the reply that decides the exit status.
static json_t *submit(struct client *client, gale_topology *topology, const json_t *plan,
		      const gale_buffer *package, bool wait)
{
	json_auto_t *started = cluster_submit(client, topology, plan, package);
	if (reply_error(started) != NULL)
		return json_incref(started);
	const unsigned workers = topology_workers(started);
	fprintf(stderr, "%s has started on %u worker%s\n", topology->graph.name, workers,
		workers == 1 ? "" : "s");
	return wait ? cluster_print_results(client, started, stdout) : json_object();
}

static int pack_and_submit(const cli_call *call, gale_topology *topology, const load_options *given,
			   json_t *plan)
{
	const char *option;
	json_t *unused;
	json_object_foreach(json_object_get(plan, "ignored"), option, unused)
		fprintf(stderr, "gale submit: %s is for one machine, and does not apply\n", option);
	json_object_del(plan, "ignored");
	submission_describe(topology, plan);

	GALE_AUTO_BUFFER gale_buffer package = { 0 };
	GALE_AUTO_FREE char *error = NULL;
	struct client *client;
	if (!submission_pack(cli_topology_path(call), given, &package, &error))
		return cli_fail(call, "%s", error);
	if (cli_cluster_connect(call, &client) != CLI_OK)
		return CLI_FAILED;
	json_auto_t *reply = submit(client, topology, plan, &package, cli_flag(call, "wait"));
	client_close(client);
	return operate_check(call, reply);
}

int cli_submit(const cli_call *call)
{
	json_auto_t *plan = read_plan(call);
	if (plan == NULL)
		return CLI_USAGE;
	gale_list files = { 0 };
	load_options given = { .name = cli_value(call, "name"), .files = &files };
	const char *unfetched = cli_sets(call, &given.sets);
	if (unfetched != NULL) {
		cli_fail(call, "%s", unfetched);
		return CLI_USAGE;
	}
	gale_topology *topology = load(cli_topology_path(call), &given, plan);
	int status = CLI_USAGE;
	if (gale_error(topology) != NULL)
		cli_fail(call, "%s", gale_error(topology));
	else
		status = pack_and_submit(call, topology, &given, plan);
	gale_topology_free(topology);
	return status;
}
