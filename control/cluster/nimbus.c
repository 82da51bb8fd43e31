// SPDX-License-Identifier: BSD-3-Clause
// A nimbus: it stands for election, keeps a copy of every package, and assigns while it leads.
#include <unistd.h>

#include "control/cluster/daemon.h"
#include "control/cluster/leader.h"
#include "control/cluster/package.h"
#include "dataplane/base/thread.h"

#define REVIEW_PERIOD (500 * GALE_MILLISECOND)

struct nimbus {
	struct daemon daemon;
	pthread_mutex_t lock; // guards the store and the leader
	struct leader leader;
	atomic_bool stopping;
};

// Returns true if this nimbus leads. A record with its address from another session is left from
// before a restart, and deleting it saves waiting for that session's timeout.
static bool stand_for_election(struct nimbus *nimbus)
{
	struct store *store = nimbus->daemon.store;
	const char *address = nimbus->daemon.listener->address, *name;
	json_auto_t *nimbuses = store_refresh(store) ? store_list(store, STORE_NIMBUS) : NULL;
	json_t *record, *own = NULL;
	json_object_foreach(nimbuses, name, record) {
		if (flag_at(record, "_mine"))
			own = record;
		else if (text_is(record, "address", address))
			store_delete(store, record, NULL);
	}
	if (nimbuses != NULL && own == NULL)
		store_create(store, STORE_NIMBUS, "n-", json_pack("{ss}", "address", address),
			     STORE_SEQUENTIAL, NULL);

	bool leads = own != NULL && own == leader_among(nimbuses);
	if (leads != (nimbus->leader.election_node != NULL))
		log_line("%s", leads ? "leading" : "no longer leading");
	json_decref(nimbus->leader.election_node);
	nimbus->leader.election_node = leads ? json_incref(own) : NULL;
	return leads;
}

static json_t *decide(struct nimbus *nimbus, json_t *(*decision)(struct leader *, const json_t *),
		      const json_t *request)
{
	pthread_mutex_lock(&nimbus->lock);
	store_sync(nimbus->daemon.store); // the client may be ahead of the watches
	json_t *reply = stand_for_election(nimbus) ? decision(&nimbus->leader, request)
						   : reply_retry("that nimbus does not lead");
	pthread_mutex_unlock(&nimbus->lock);
	return reply;
}

static json_t *handle(struct listener_request *request, void *argument)
{
	struct nimbus *nimbus = argument;
	const json_t *message = request->message;
	GALE_AUTO_FREE char *error = NULL;
	if (request->blob.size > 0 &&
	    !package_cache_put(nimbus->daemon.cache, &request->blob, &error))
		return reply_failure("nimbus %s", error);
	if (text_is(message, "verb", "keep"))
		return json_object();
	if (text_is(message, "verb", "package"))
		return package_cache_serve(nimbus->daemon.cache, message, &request->reply_blob);
	if (text_is(message, "verb", "submit"))
		return decide(nimbus, leader_submit, message);
	if (text_is(message, "verb", "rebalance"))
		return decide(nimbus, leader_rebalance, message);
	return reply_refusal("nimbus does not know that request");
}

// Returns {checksum: [addresses]} of the packages that are in use and not cached here.
static json_t *missing_packages(struct nimbus *nimbus)
{
	pthread_mutex_lock(&nimbus->lock);
	json_auto_t *topologies = store_list(nimbus->daemon.store, STORE_TOPOLOGIES);
	json_t *missing = json_object(), *topology;
	const char *name;
	json_object_foreach(topologies, name, topology) {
		const char *checksum = text_at(topology, "package");
		if (!topology_has_ended(topology) &&
		    !package_cache_has(nimbus->daemon.cache, checksum))
			json_object_set_new(missing, checksum,
					    package_sources(nimbus->daemon.store, topology));
	}
	if (topologies != NULL)
		package_cache_sweep(nimbus->daemon.cache, topologies);
	pthread_mutex_unlock(&nimbus->lock);
	return missing;
}

// This runs on a thread of its own, since a fetch may wait for a machine that is gone.
static void *copy_packages(void *argument)
{
	struct nimbus *nimbus = argument;
	for (; !nimbus->stopping; usleep(REVIEW_PERIOD / GALE_MICROSECOND)) {
		json_auto_t *missing = missing_packages(nimbus);
		const char *checksum;
		json_t *sources;
		json_object_foreach(missing, checksum, sources) {
			GALE_AUTO_BUFFER gale_buffer package = { 0 };
			GALE_AUTO_FREE char *error = NULL;
			if (package_fetch(&nimbus->daemon.key, sources, checksum, &package,
					  &error) &&
			    package_cache_put(nimbus->daemon.cache, &package, &error))
				log_line("copied package %.12s", checksum);
		}
	}
	return NULL;
}

bool nimbus_run(const struct daemon_options *options, char **error)
{
	struct nimbus nimbus = { .lock = PTHREAD_MUTEX_INITIALIZER };
	bool opened = daemon_open(&nimbus.daemon, options, "nimbus", error);
	if (opened) {
		nimbus.leader =
			(struct leader){ nimbus.daemon.store, .unplaced_since = json_object() };
		listener_start(nimbus.daemon.listener, handle, &nimbus);
		log_line("nimbus listening on %s", nimbus.daemon.listener->address);
		pthread_t copier;
		exit_on_error(thread_start(&copier, "gale-packages", NULL, copy_packages, &nimbus),
			      "start a thread");
		for (; !mainloop_take_stop(); mainloop_wait(REVIEW_PERIOD)) {
			pthread_mutex_lock(&nimbus.lock);
			if (stand_for_election(&nimbus))
				leader_review(&nimbus.leader);
			pthread_mutex_unlock(&nimbus.lock);
		}
		nimbus.stopping = true;
		pthread_join(copier, NULL);
	}
	daemon_close(&nimbus.daemon);
	json_decref(nimbus.leader.election_node);
	json_decref(nimbus.leader.unplaced_since);
	return opened;
}
