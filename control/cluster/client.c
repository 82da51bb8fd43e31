// SPDX-License-Identifier: BSD-3-Clause
// Opens a cluster for the verbs, and finds the processes that can answer them.
#include <pthread.h>
#include <stdlib.h>

#include <gale/memory.h>

#include "control/cluster/channel.h"
#include "control/cluster/console.h"

#define ZOOKEEPER_PATIENCE (15 * GALE_SECOND)

void sighting_free(struct sighting *sighting)
{
	json_decref(sighting->topology);
	json_decref(sighting->members);
	*sighting = (struct sighting){ 0 };
}

static json_t *refuse_name(struct console *console, const char *name)
{
	json_t *topologies = store_list(console->store, STORE_TOPOLOGIES), *topology;
	gale_speller speller = { .typed = name };
	const char *known;
	json_object_foreach(topologies, known, topology)
		gale_speller_offer(&speller, known);
	json_decref(topologies);
	return reply_failure("the cluster has no topology named \"%s\"%s", name, speller.hint);
}

json_t *console_look(struct console *console, const char *name, struct sighting *sighting)
{
	for (int64_t deadline = boot_clock() + ZOOKEEPER_PATIENCE; boot_clock() < deadline;
	     store_wait(console->store, 100 * GALE_MILLISECOND)) {
		sighting_free(sighting);
		if (!store_refresh(console->store))
			continue;
		sighting->topology = is_plain_name(name)
					     ? store_get(console->store, STORE_TOPOLOGIES, name)
					     : json_null();
		if (json_is_null(sighting->topology))
			return refuse_name(console, name);
		if (sighting->topology != NULL)
			sighting->members = topology_members(console->store, sighting->topology);
		if (sighting->members != NULL)
			return NULL;
	}
	return reply_failure("ZooKeeper is out of reach");
}

bool sighting_is_over(const struct sighting *sighting)
{
	return topology_has_ended(sighting->topology) && workers_in(sighting->members, NULL) == 0;
}

const char *sighting_state(const struct sighting *sighting)
{
	const json_t *topology = sighting->topology, *members = sighting->members;
	if (!text_is(topology, "phase", "running"))
		return topology_has_ended(topology) && !sighting_is_over(sighting)
			       ? "stopping"
			       : text_at(topology, "phase");
	if (workers_in(members, NULL) - workers_in(members, "starting") ==
	    topology_workers(topology))
		return flag_at(topology, "active") ? "active" : "inactive";
	bool has_faults = json_object_size(members) > workers_in(members, NULL);
	return has_faults || json_object_get(topology, "note") != NULL ? "degraded" : "starting";
}

struct errand {
	const struct cluster_key *key;
	const char *address;
	json_t *request, *reply;
	pthread_t thread;
};

static void *run_errand(void *argument)
{
	struct errand *errand = argument;
	errand->reply = channel_ask(errand->key, errand->address, errand->request, NULL);
	return NULL;
}

json_t *console_ask_workers(struct console *console, const struct sighting *sighting,
			    const json_t *request)
{
	enum { AT_ONCE = 64 };
	json_t *replies = json_array(), *addressed = json_deep_copy(request);
	json_object_set(addressed, "id", json_object_get(sighting->topology, "id"));
	for (unsigned first = 0, workers = topology_workers(sighting->topology); first < workers;
	     first += AT_ONCE) {
		struct errand errands[AT_ONCE] = { 0 };
		unsigned count = workers - first < AT_ONCE ? workers - first : AT_ONCE;
		for (unsigned i = 0; i < count; i++) {
			const json_t *lock = member_of(sighting->members, "worker", first + i);
			if (lock == NULL || text_is(lock, "state", "starting"))
				continue;
			errands[i] = (struct errand){ &console->key, text_at(lock, "address"),
						      addressed };
			if (pthread_create(&errands[i].thread, NULL, run_errand, &errands[i]) != 0)
				abort();
		}
		for (unsigned i = 0; i < count; i++) {
			if (errands[i].request != NULL)
				pthread_join(errands[i].thread, NULL);
			json_array_append_new(replies, errands[i].reply ?: json_null());
		}
	}
	json_decref(addressed);
	return replies;
}

json_t *console_read(struct console *console, const json_t *topology, const char *machine,
		     unsigned worker, const char *file, int64_t offset, gale_buffer *lines)
{
	json_t *supervisor = store_get(console->store, STORE_MACHINES, machine);
	json_t *request = json_pack("{ss ss ss si ss sI}", "verb", "read", "name",
				    text_at(topology, "name"), "id", text_at(topology, "id"),
				    "worker", worker, "file", file, "offset", (json_int_t)offset);
	lines->size = 0;
	json_t *reply =
		json_is_object(supervisor)
			? channel_ask(&console->key, text_at(supervisor, "address"), request, lines)
			: reply_failure("the supervisor of %s is not running", machine);
	json_decref(request);
	json_decref(supervisor);
	return reply;
}

static json_t *call(struct client *client, const json_t *request)
{
	static const struct {
		const char *name;
		console_verb *run;
	} verbs[] = {
		{ "stats", view_stats },
		{ "activate", order_activation },
		{ "deactivate", order_activation },
		{ "kill", order_kill },
		{ "rebalance", order_rebalance },
		{ "reload", order_workers },
		{ "pin", order_workers },
	};
	struct console *console = (struct console *)client;
	if (text_is(request, "verb", "list"))
		return view_list(console, request);
	for (size_t i = 0; i < GALE_COUNT(verbs); i++) {
		if (!text_is(request, "verb", verbs[i].name))
			continue;
		struct sighting sighting = { 0 };
		json_t *reply = console_look(console, text_at(request, "name"), &sighting)
					?: verbs[i].run(console, &sighting, request);
		sighting_free(&sighting);
		return reply;
	}
	return reply_refusal("%s is for a topology on one machine", text_at(request, "verb"));
}

static void close_console(struct client *client)
{
	store_close(((struct console *)client)->store);
	free(client);
}

struct client *cluster_connect(const char *hosts, const char *key_file, char **error)
{
	struct console *console = gale_alloc(1, sizeof(*console));
	console->client = (struct client){ call, close_console };
	if (key_load(key_file, &console->key, error))
		console->store =
			store_open(hosts, &console->key, STORE_DEFAULT_TIMEOUT, false, error);
	if (console->store != NULL)
		return &console->client;
	free(console);
	return NULL;
}
