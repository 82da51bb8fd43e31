// SPDX-License-Identifier: BSD-3-Clause
// What a client changes in a cluster. Only what needs scheduling goes through nimbus; the rest is
// written to ZooKeeper, where the workers see it. Each order returns once it has taken effect.
#include <errno.h>
#include <stdlib.h>

#include <gale/memory.h>

#include "control/cluster/channel.h"
#include "control/cluster/console.h"
#include "control/cluster/files.h"
#include "control/cluster/package.h"
#include "control/cluster/submission.h"
#include "control/topology/topology.h"

#define ELECTION_TIME (20 * GALE_SECOND)
#define EFFECT_TIME (90 * GALE_SECOND)
#define STEP (100 * GALE_MILLISECOND)

static json_t *ask_with(struct console *console, const json_t *nimbus, const json_t *request,
			const gale_buffer *package)
{
	gale_buffer blob = package != NULL ? *package : (gale_buffer){ 0 }; // the reply has none
	return channel_ask(&console->key, text_at(nimbus, "address"), request, &blob);
}

// Outlasts the election of another leader. Takes over the request.
static json_t *ask_leader(struct console *console, json_t *request, const gale_buffer *package)
{
	json_t *reply = NULL;
	int64_t deadline = boot_clock() + ELECTION_TIME;
	do {
		if (reply != NULL)
			store_wait(console->store, STEP);
		json_decref(reply);
		json_t *nimbuses = store_refresh(console->store)
					   ? store_list(console->store, STORE_NIMBUS)
					   : NULL;
		const json_t *leader = leader_among(nimbuses);
		reply = leader != NULL ? ask_with(console, leader, request, package)
				       : json_pack("{ss sb}", "error", "no nimbus is running",
						   "retry", true);
		json_decref(nimbuses);
	} while ((flag_at(reply, "retry") || flag_at(reply, "unreachable")) &&
		 boot_clock() < deadline);
	json_decref(request);
	return reply;
}

// Gives an order's outcome, or NULL while it has none.
typedef json_t *outcome(const struct sighting *now, const struct sighting *before);

static json_t *await(struct console *console, const char *name, const struct sighting *before,
		     outcome *judge, int64_t ns)
{
	struct sighting now = { 0 };
	json_t *reply = NULL;
	for (int64_t began = boot_clock(); reply == NULL;
	     store_wait(console->store, reply ? 0 : STEP)) {
		reply = console_look(console, name, &now) ?: judge(&now, before);
		if (reply == NULL && boot_clock() - began > ns)
			reply = reply_failure("%s is still %s; see gale stats and gale logs", name,
					      sighting_state(&now));
	}
	sighting_free(&now);
	return reply;
}

static json_t *failure_of(const json_t *topology)
{
	return reply_failure("%s has failed: %s", text_at(topology, "name"),
			     text_at(topology, "note"));
}

static json_t *has_started(const struct sighting *now, const struct sighting *before)
{
	const json_t *topology = now->topology;
	const char *state = sighting_state(now);
	if (text_is(topology, "phase", "failed"))
		return failure_of(topology);
	if (!topology_has_ended(topology) &&
	    integer_at(topology, "generation") == integer_at(before->topology, "generation"))
		return NULL;
	if (topology_has_ended(topology) || strcmp(state, "active") == 0 ||
	    strcmp(state, "inactive") == 0)
		return json_pack("{si}", "workers", topology_workers(topology));
	for (unsigned i = 0; i < topology_workers(topology) && before->topology == NULL; i++)
		if (member_of(now->members, "fault", i) != NULL && topology_is_live(topology))
			return reply_failure("worker %u could not start, and is tried again until "
					     "gale kill %s: %s",
					     i, text_at(topology, "name"),
					     text_at(member_of(now->members, "fault", i), "error"));
	return NULL;
}

static json_t *is_over(const struct sighting *now, const struct sighting *before)
{
	if (before->topology != NULL &&
	    !text_is(now->topology, "id", text_at(before->topology, "id")))
		return json_object();
	if (!sighting_is_over(now))
		return NULL;
	return text_is(now->topology, "phase", "failed") ? failure_of(now->topology)
							 : json_object();
}

// The others have their copies before the leader accepts it, so that it outlives any one of them.
static void share_package(struct console *console, const gale_buffer *package)
{
	json_t *nimbuses = store_list(console->store, STORE_NIMBUS), *nimbus;
	json_t *request = json_pack("{ss}", "verb", "keep");
	const char *name;
	json_object_foreach(nimbuses, name, nimbus)
		if (nimbus != leader_among(nimbuses))
			json_decref(ask_with(console, nimbus, request, package));
	json_decref(request);
	json_decref(nimbuses);
}

json_t *cluster_submit(struct client *client, const char *name, const json_t *plan,
		       const gale_buffer *package)
{
	struct console *console = (struct console *)client;
	char checksum[DIGEST_TEXT_SIZE];
	package_checksum(package, checksum);
	share_package(console, package);
	json_t *reply = ask_leader(console,
				   json_pack("{ss ss so ss sO}", "verb", "submit", "name", name,
					     "id", random_id(), "package", checksum, "plan", plan),
				   package);
	if (reply_error(reply) != NULL)
		return reply;
	json_decref(reply);
	store_sync(console->store);
	return await(console, name, &(struct sighting){ 0 }, has_started, EFFECT_TIME);
}

json_t *cluster_await_end(struct client *client, const char *name)
{
	return await((struct console *)client, name, &(struct sighting){ 0 }, is_over, INT64_MAX);
}

static json_t *refuse_ended(const struct sighting *sighting)
{
	return topology_has_ended(sighting->topology)
		       ? reply_failure("%s has ended", text_at(sighting->topology, "name"))
		       : NULL;
}

static json_t *first_failure(json_t *replies)
{
	json_t *failure = NULL, *reply;
	size_t i;
	json_array_foreach(replies, i, reply)
		if (failure == NULL && reply_error(reply) != NULL)
			failure = json_incref(reply);
	json_decref(replies);
	return failure ?: json_object();
}

json_t *order_activation(struct console *console, struct sighting *sighting, const json_t *request)
{
	json_t *refusal = refuse_ended(sighting);
	if (refusal != NULL)
		return refusal;
	if (!topology_amend(console->store, sighting->topology,
			    json_pack("{sb}", "active", text_is(request, "verb", "activate"))))
		return reply_failure("ZooKeeper is out of reach");
	// They would see the record soon enough, but the user expects it to hold from now on.
	json_decref(console_ask_workers(console, sighting, request));
	return json_object();
}

json_t *order_kill(struct console *console, struct sighting *sighting, const json_t *request)
{
	const json_t *topology = sighting->topology;
	json_t *changes = json_pack("{ss sn}", "phase", "killed", "next");
	// This is also how a failure is taken off the list.
	bool written = text_is(topology, "phase", "failed")
			       ? record_amend(console->store, topology, changes, NULL) == STORE_OK
			       : topology_amend(console->store, topology, changes);
	return written ? await(console, text_at(request, "name"), sighting, is_over, EFFECT_TIME)
		       : reply_failure("ZooKeeper is out of reach");
}

// The worker that runs "component:index", or -1.
static int worker_of_task(const json_t *topology, const char *task)
{
	size_t i, first = 0, size = strcspn(task, ":");
	uint64_t index = task[size] == ':' ? strtoull(task + size + 1, NULL, 10) : 0;
	json_t *component;
	json_array_foreach(json_object_get(json_object_get(topology, "plan"), "components"), i,
			   component) {
		const char *name = text_at(component, "name");
		uint64_t tasks = integer_at(component, "tasks");
		if (strlen(name) == size && strncmp(name, task, size) == 0 && index < tasks)
			return (int)json_integer_value(
				json_array_get(json_object_get(topology, "tasks"), first + index));
		first += tasks;
	}
	return -1;
}

json_t *order_workers(struct console *console, struct sighting *sighting, const json_t *request)
{
	json_t *refusal = refuse_ended(sighting);
	if (refusal != NULL || !text_is(request, "verb", "pin"))
		return refusal ?: first_failure(console_ask_workers(console, sighting, request));
	int worker = worker_of_task(sighting->topology, text_at(request, "task"));
	if (worker < 0)
		return reply_refusal("there is no task %s", text_at(request, "task"));
	char name[MEMBER_NAME_SIZE];
	struct sighting one = { sighting->topology,
				json_pack("{sO}", member_name(name, "worker", worker),
					  member_of(sighting->members, "worker", worker)) };
	json_t *reply = one.members != NULL
				? first_failure(console_ask_workers(console, &one, request))
				: reply_failure("worker %d is not running", worker);
	json_decref(one.members);
	return reply;
}

// Only the topology's own code knows what follows from a change, and nimbus never runs that.
static json_t *replan(struct console *console, const json_t *topology, json_t *plan,
		      const char *folder)
{
	json_t *sources = package_sources(console->store, topology), *manifest = NULL,
	       *refusal = NULL;
	gale_buffer package = { 0 };
	char *error = NULL;
	if (package_fetch(&console->key, sources, text_at(topology, "package"), &package, &error))
		manifest = package_unpack(&package, folder, &error);
	gale_topology *loaded =
		manifest != NULL ? submission_reload(manifest, folder, plan, NULL) : NULL;
	if (loaded == NULL)
		refusal = reply_failure("%s", error);
	else if (gale_error(loaded) != NULL)
		refusal = reply_refusal("%s", gale_error(loaded));
	else
		submission_describe(loaded, plan);
	if (loaded != NULL)
		gale_topology_free(loaded);
	free(error);
	gale_buffer_free(&package);
	json_decref(manifest);
	json_decref(sources);
	return refusal;
}

json_t *order_rebalance(struct console *console, struct sighting *sighting, const json_t *request)
{
	const json_t *topology = sighting->topology;
	const char *name = text_at(topology, "name");
	json_t *plan = json_deep_copy(json_object_get(topology, "plan"));
	json_object_set(plan, "workers", json_object_get(request, "workers"));
	json_object_set(json_object_get(plan, "parallelism"), text_at(request, "component"),
			json_object_get(request, "parallelism"));

	char *folder = gale_sprintf("%s/gale-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
	json_t *reply = refuse_ended(sighting);
	if (reply == NULL && mkdtemp(folder) == NULL)
		reply = reply_failure("cannot make %s: %s", folder, strerror(errno));
	if (reply == NULL) {
		char *files = gale_sprintf("%s/files", folder);
		reply = replan(console, topology, plan, files);
		gale_remove_tree(folder);
		free(files);
	}
	if (reply == NULL)
		reply = ask_leader(console,
				   json_pack("{ss ss ss sO so sO}", "verb", "rebalance", "name",
					     name, "id", text_at(topology, "id"), "generation",
					     json_object_get(topology, "generation"), "change",
					     random_id(), "plan", plan),
				   NULL);
	free(folder);
	json_decref(plan);
	if (reply_error(reply) != NULL)
		return reply;
	json_decref(reply);
	return await(console, name, sighting, has_started, EFFECT_TIME);
}
