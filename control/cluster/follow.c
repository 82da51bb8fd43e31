// SPDX-License-Identifier: BSD-3-Clause
// A running worker follows its topology's record and its peers' locks. Nimbus has no part in that.
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "control/cluster/files.h"
#include "control/cluster/logs.h"
#include "control/cluster/membership.h"
#include "control/cluster/signals.h"
#include "control/observe/stats.h"
#include "dataplane/base/thread.h"

#define PERIOD (200 * GALE_MILLISECOND)
#define FLUSH_PERIOD (5 * GALE_MILLISECOND)

static void *await_end(void *argument)
{
	struct member *member = argument;
	member->succeeded = gale_wait(member->worker);
	member->ended = true;
	eventfd_write(member->ended_fd, 1);
	return NULL;
}

static void dismiss(struct member *member, const char *why)
{
	if (member->dismissed)
		return;
	say("%s", why);
	member->dismissed = true;
	if (!member->ended)
		worker_fail(member->worker, "%s", why);
}

static void drain(struct member *member, mesh_mode mode, const char *why)
{
	if (member->mode != MESH_RUNNING)
		return;
	say("%s", why);
	member->mode = mode;
	gale_stop(member->worker);
	mesh_set_mode(member->mesh, mode);
}

// Finite input is not replayed piece by piece: only a whole new run gives the right result.
static void follow_peers(struct member *member, const json_t *topology, const json_t *members)
{
	const bool stopping = !text_is(topology, "phase", "running");
	for (unsigned i = 0; i < topology_workers(topology); i++) {
		const json_t *lock = member_of(members, "worker", i);
		if (i == member->number ||
		    !mesh_set_peer(member->mesh, i, integer_at(lock, "_serial"),
				   text_at(lock, "address"), stopping) ||
		    stopping)
			continue;
		say("worker %u has gone, and with it any untracked tuples and state that it held",
		    i);
		if (!topology_is_live(topology))
			dismiss(member, "the run starts again from the beginning of its input");
	}
}

static void follow_phase(struct member *member, const json_t *topology)
{
	const struct engine *engine = &member->worker->engine;
	bool active = flag_at(topology, "active");
	if (text_is(topology, "phase", "failed"))
		dismiss(member, "the topology has failed");
	else if (topology_has_ended(topology))
		drain(member, MESH_STOPPING,
		      text_is(topology, "phase", "killed") ? "killed: draining"
							   : "the topology has finished");
	else if (text_is(topology, "phase", "rebalancing") && topology_is_live(topology))
		drain(member, MESH_STOPPING, "rebalancing: draining");
	else if (text_is(topology, "phase", "rebalancing"))
		dismiss(member,
			"rebalancing: the run starts again from the beginning of its input");
	else if (member->mode == MESH_RUNNING &&
		 atomic_load(&engine->stopping)) // by a task, or its duration
		topology_amend(member->store, topology, json_pack("{ss}", "phase", "finished"));
	else if (active != atomic_load(&engine->active))
		(active ? gale_activate : gale_deactivate)(member->worker);
}

// The last worker to be done ends the topology.
static void report_state(struct member *member, const json_t *topology, const json_t *members,
			 bool done)
{
	const json_t *lock = member_of(members, "worker", member->number);
	const char *state = done ? "done" : "running";
	if (member->mode == MESH_LEAVING || member->dismissed)
		return;
	if (!text_is(lock, "state", state))
		record_amend(member->store, lock, json_pack("{ss}", "state", state), NULL);
	else if (member->mode == MESH_RUNNING &&
		 workers_in(members, "done") == topology_workers(topology))
		record_amend(member->store, topology, json_pack("{ss}", "phase", "finished"), NULL);
}

static void follow_records(struct member *member, bool done)
{
	if (!store_refresh(member->store))
		return;
	json_t *members = topology_members(member->store, member->assignment);
	json_t *topology =
		store_get(member->store, STORE_TOPOLOGIES, text_at(member->brief, "name"));
	if (members != NULL && topology != NULL) {
		if (member_is_assigned(member, topology) &&
		    flag_at(member_of(members, "worker", member->number), "_mine")) {
			follow_peers(member, topology, members);
			follow_phase(member, topology);
			report_state(member, topology, members, done);
		} else {
			dismiss(member, "the tasks are no longer this worker's");
		}
	}
	json_decref(topology);
	json_decref(members);
}

static void keep_statistics(struct member *member)
{
	json_t *request =
		json_pack("{ss ss}", "verb", "stats", "name", text_at(member->brief, "name"));
	json_t *statistics = member_ask(member, request);
	char *text = stats_dump(statistics), *error = NULL;
	char *path = worker_path(text_at(member->brief, "home"), member->brief, member->number,
				 WORKER_STATISTICS);
	if (!write_file(path, text, strlen(text), &error))
		say("%s", error);
	free(error);
	free(path);
	free(text);
	json_decref(statistics);
	json_decref(request);
}

static void wait_for_news(struct member *member, int64_t ns)
{
	struct pollfd watched[] = { { store_fd(member->store), POLLIN },
				    { member->signals, POLLIN },
				    { member->ended_fd, POLLIN } };
	poll(watched, GALE_COUNT(watched), (int)(ns / GALE_MILLISECOND));
	eventfd_read(member->ended_fd, &(eventfd_t){ 0 });
	if (!asked_to_stop(member->signals))
		return;
	if (topology_is_live(member->assignment))
		drain(member, MESH_LEAVING, "its supervisor is stopping: draining");
	else
		dismiss(member, "its supervisor is stopping");
}

// A worker whose tasks have ended stays until the topology does: a peer that starts again needs to
// hear of that end.
void member_follow(struct member *member)
{
	pthread_t waiter;
	if (thread_start(&waiter, "gale-wait", NULL, await_end, member) != 0)
		abort();
	int64_t give_up_at = INT64_MAX;
	for (;;) {
		bool ended = member->ended, done = ended && mesh_is_flushed(member->mesh);
		if (ended && (!member->succeeded || member->dismissed))
			break;
		follow_records(member, done);
		if (ended && member->mode != MESH_RUNNING) {
			if (give_up_at == INT64_MAX)
				give_up_at = boot_clock() + member->topology->settings.drain;
			if (done)
				break;
			if (boot_clock() > give_up_at)
				dismiss(member, "the other workers have not taken all that this "
						"one sent, which is lost");
		}
		wait_for_news(member, ended && !done ? FLUSH_PERIOD : PERIOD);
	}
	pthread_join(waiter, NULL);
	keep_statistics(member);
}
