// SPDX-License-Identifier: BSD-3-Clause
// A nimbus: it stands for election, keeps a copy of every package, and assigns while it leads.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "control/cluster/daemon.h"
#include "control/cluster/leader.h"
#include "control/cluster/package.h"
#include "control/observe/client.h"

#define REVIEW_PERIOD (500 * GALE_MILLISECOND)

struct nimbus {
	struct daemon daemon;
	pthread_mutex_t lock; // guards the store and the leader
	struct leader leader;
	atomic_bool stopping;
};

// A record with this address that is not this session's is left from before a restart. Removing it
// spares everyone its timeout.
static void stand_for_election(struct nimbus *nimbus)
{
	struct store *store = nimbus->daemon.store;
	const char *address = listener_address(nimbus->daemon.listener), *name;
	json_t *nimbuses = store_refresh(store) ? store_list(store, STORE_NIMBUS) : NULL;
	json_t *record, *own = NULL;
	json_object_foreach(nimbuses, name, record) {
		if (flag_at(record, "_mine"))
			own = record;
		else if (text_is(record, "address", address))
			store_delete(store, record, NULL);
	}
	if (nimbuses != NULL && own == NULL)
		store_create(store, STORE_NIMBUS, "n-", json_pack("{ss}", "address", address),
			     STORE_QUEUED, NULL);

	bool leads = own != NULL && own == leader_among(nimbuses);
	if (leads != (nimbus->leader.seat != NULL))
		say("%s", leads ? "leading" : "no longer leading");
	json_decref(nimbus->leader.seat);
	nimbus->leader.seat = leads ? json_incref(own) : NULL;
	json_decref(nimbuses);
}

static json_t *decide(struct nimbus *nimbus, json_t *(*decision)(struct leader *, const json_t *),
		      const json_t *request)
{
	pthread_mutex_lock(&nimbus->lock);
	store_sync(nimbus->daemon.store); // the client may have seen what no watch has told yet
	stand_for_election(nimbus);
	json_t *reply = nimbus->leader.seat != NULL ? decision(&nimbus->leader, request)
						    : reply_retry("that nimbus does not lead");
	pthread_mutex_unlock(&nimbus->lock);
	return reply;
}

static json_t *handle(struct request *request, void *argument)
{
	struct nimbus *nimbus = argument;
	const json_t *message = request->message;
	char *error = NULL;
	if (request->blob.size > 0 && !shelf_put(nimbus->daemon.shelf, &request->blob, &error)) {
		json_t *reply = reply_failure("nimbus %s", error);
		free(error);
		return reply;
	}
	if (text_is(message, "verb", "keep"))
		return json_object();
	if (text_is(message, "verb", "package"))
		return shelf_serve(nimbus->daemon.shelf, message, &request->reply_blob);
	if (text_is(message, "verb", "submit"))
		return decide(nimbus, leader_submit, message);
	if (text_is(message, "verb", "rebalance"))
		return decide(nimbus, leader_rebalance, message);
	return reply_refusal("nimbus does not know that request");
}

// {checksum: [addresses]} of the packages in use that are not on the shelf.
static json_t *missing_packages(struct nimbus *nimbus)
{
	pthread_mutex_lock(&nimbus->lock);
	json_t *topologies = store_list(nimbus->daemon.store, STORE_TOPOLOGIES), *topology;
	json_t *missing = json_object();
	const char *name;
	json_object_foreach(topologies, name, topology) {
		const char *checksum = text_at(topology, "package");
		if (!topology_has_ended(topology) && !shelf_has(nimbus->daemon.shelf, checksum))
			json_object_set_new(missing, checksum,
					    package_sources(nimbus->daemon.store, topology));
	}
	if (topologies != NULL)
		sweep_shelf(nimbus->daemon.shelf, topologies);
	json_decref(topologies);
	pthread_mutex_unlock(&nimbus->lock);
	return missing;
}

// On a thread of its own, since a fetch may wait for a machine that is gone.
static void *copy_packages(void *argument)
{
	struct nimbus *nimbus = argument;
	for (; !nimbus->stopping; pause_for(REVIEW_PERIOD)) {
		json_t *missing = missing_packages(nimbus), *sources;
		const char *checksum;
		json_object_foreach(missing, checksum, sources) {
			gale_buffer package = { 0 };
			char *error = NULL;
			if (package_fetch(&nimbus->daemon.key, sources, checksum, &package,
					  &error) &&
			    shelf_put(nimbus->daemon.shelf, &package, &error))
				say("copied package %.12s", checksum);
			gale_buffer_free(&package);
			free(error);
		}
		json_decref(missing);
	}
	return NULL;
}

static void review(struct nimbus *nimbus)
{
	pthread_mutex_lock(&nimbus->lock);
	stand_for_election(nimbus);
	if (nimbus->leader.seat != NULL) {
		json_t *topologies = store_list(nimbus->daemon.store, STORE_TOPOLOGIES);
		leader_review(&nimbus->leader, topologies);
		json_decref(topologies);
	}
	pthread_mutex_unlock(&nimbus->lock);
}

bool nimbus_run(const struct daemon_options *options, char **error)
{
	struct nimbus nimbus = { .lock = PTHREAD_MUTEX_INITIALIZER };
	bool opened = daemon_open(&nimbus.daemon, options, "nimbus", error);
	if (opened) {
		nimbus.leader = (struct leader){ nimbus.daemon.store, .troubled = json_object() };
		listener_start(nimbus.daemon.listener, handle, &nimbus);
		say("nimbus listening on %s", listener_address(nimbus.daemon.listener));
		pthread_t copier;
		if (pthread_create(&copier, NULL, copy_packages, &nimbus) != 0)
			abort();
		do
			review(&nimbus);
		while (daemon_wait(&nimbus.daemon, REVIEW_PERIOD));
		nimbus.stopping = true;
		pthread_join(copier, NULL);
	}
	daemon_close(&nimbus.daemon);
	json_decref(nimbus.leader.seat);
	json_decref(nimbus.leader.troubled);
	return opened;
}
