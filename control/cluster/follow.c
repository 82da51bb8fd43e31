// SPDX-License-Identifier: BSD-3-Clause
// A running worker follows its topology's record and its peers' locks. Nimbus has no part in that.
#include "control/cluster/logs.h"
#include "control/cluster/member.h"
#include "control/observe/stats.h"
#include "dataplane/base/thread.h"

#define PERIOD (200 * GALE_MILLISECOND)
#define FLUSH_PERIOD (5 * GALE_MILLISECOND)

static void *await_end(void *argument)
{
	struct cluster_member *member = argument;
	member->succeeded = gale_wait(member->worker);
	member->ended = true;
	mainloop_wake();
	return NULL;
}

static void halt(struct cluster_member *member, const char *why)
{
	if (member->halted)
		return;
	log_line("%s", why);
	member->halted = true;
	if (!member->ended)
		worker_fail(member->worker, "%s", why);
}

static void drain(struct cluster_member *member, mesh_mode mode, const char *why)
{
	if (member->mode != MESH_RUNNING)
		return;
	log_line("%s", why);
	member->mode = mode;
	// The links must know first. If a leaving worker's end markers got out, its peers would end
	// those edges for good and drop all that its successor sends.
	mesh_set_mode(member->mesh, mode);
	gale_stop(member->worker);
}

// Finite input cannot be replayed in part, so after the loss of a peer only a whole new run gives
// the right result.
static void drop_peer(struct cluster_member *member, const json_t *topology, unsigned worker,
		      int64_t incarnation)
{
	const bool stopping = !text_is(topology, "phase", "running");
	worker_end end = worker_end_of(member->store, topology, worker, incarnation);
	// While the topology runs, even a worker whose tasks have ended goes only by a fault.
	if (end == WORKER_DRAINED && !stopping)
		end = WORKER_LOST;
	if (!mesh_drop_peer(member->mesh, worker, end) || end == WORKER_DRAINED)
		return;
	if (end == WORKER_LEFT)
		log_line("worker %u has drained and left", worker);
	else
		log_line("worker %u has gone, and with it any untracked tuples and state that it "
			 "held",
			 worker);
	if (!stopping && !topology_is_live(topology))
		halt(member, "the run starts again from the beginning of its input");
}

// A halted worker takes no new peer, which would mistake its end markers for those of the new run.
static void follow_peers(struct cluster_member *member, const json_t *topology,
			 const json_t *members)
{
	for (unsigned i = 0; i < topology_workers(topology); i++) {
		const json_t *lock = member_of(members, "worker", i);
		const int64_t former = mesh_peer_incarnation(member->mesh, i);
		const int64_t present = integer_at(lock, "_serial");
		if (i == member->number || present == former)
			continue;
		if (former != 0)
			drop_peer(member, topology, i, former);
		if (present != 0 && !member->halted)
			mesh_set_peer(member->mesh, i, present, text_at(lock, "address"));
	}
}

static void follow_phase(struct cluster_member *member, const json_t *topology)
{
	const struct engine *engine = &member->worker->engine;
	bool active = flag_at(topology, "active");
	if (text_is(topology, "phase", "failed"))
		halt(member, "the topology has failed");
	else if (topology_has_ended(topology))
		drain(member, MESH_STOPPING,
		      text_is(topology, "phase", "killed") ? "killed: draining"
							   : "the topology has finished");
	else if (text_is(topology, "phase", "rebalancing") && topology_is_live(topology))
		drain(member, MESH_STOPPING, "rebalancing: draining");
	else if (text_is(topology, "phase", "rebalancing"))
		halt(member, "rebalancing: the run starts again from the beginning of its input");
	else if (member->mode == MESH_RUNNING &&
		 atomic_load(&engine->stopping)) // a task or `duration` stopped it
		topology_amend(member->store, topology, json_pack("{ss}", "phase", "finished"));
	else if (active != atomic_load(&engine->active))
		(active ? gale_activate : gale_deactivate)(member->worker);
}

// Returns true once the worker's status (loss.h) is up to date.
static bool report_status(struct cluster_member *member, const json_t *topology,
			  const json_t *members, bool done)
{
	const json_t *stored = member_of(members, "status", member->number);
	if (integer_at(stored, "incarnation") != member->incarnation)
		member->inherited = loss_inherited(topology, stored);
	const int64_t tuples = member->inherited.tuples + (int64_t)mesh_lost_tuples(member->mesh);
	const char *state = !done ? "running" : member->mode == MESH_LEAVING ? "left" : "drained";
	if (integer_at(stored, "incarnation") == member->incarnation &&
	    integer_at(stored, "lost_tuples") == tuples && text_is(stored, "state", state))
		return true;
	json_t *status = json_pack("{si ss sI sI sI sI ss}", "worker", member->number, "machine",
				   text_at(member->config, "machine"), "generation",
				   (json_int_t)integer_at(topology, "generation"), "incarnation",
				   (json_int_t)member->incarnation, "lost_workers",
				   (json_int_t)member->inherited.workers, "lost_tuples",
				   (json_int_t)tuples, "state", state);
	if (stored != NULL)
		return record_amend(member->store, stored, status, NULL) == STORE_OK;
	return member_create(member->store, topology, "status", member->number, status,
			     STORE_PERSISTENT) == STORE_OK;
}

// The last worker to be done ends the topology.
static void report_state(struct cluster_member *member, const json_t *topology,
			 const json_t *members, bool done)
{
	const json_t *lock = member_of(members, "worker", member->number);
	const char *state = done ? "done" : "running";
	if (member->mode == MESH_LEAVING)
		return;
	if (!text_is(lock, "state", state))
		record_amend(member->store, lock, json_pack("{ss}", "state", state), NULL);
	else if (member->mode == MESH_RUNNING &&
		 workers_in(members, "done") == topology_workers(topology))
		record_amend(member->store, topology, json_pack("{ss}", "phase", "finished"), NULL);
}

// Returns true if the cluster knows whether this worker is `done`.
static bool follow_records(struct cluster_member *member, bool done)
{
	if (!store_refresh(member->store))
		return false;
	json_auto_t *members = topology_members(member->store, member->assignment);
	json_auto_t *topology =
		store_get(member->store, STORE_TOPOLOGIES, text_at(member->config, "name"));
	if (members == NULL || topology == NULL)
		return false;
	if (!member_is_assigned(member, topology) ||
	    !flag_at(member_of(members, "worker", member->number), "_mine")) {
		halt(member, "the tasks are no longer this worker's");
		return false;
	}
	follow_peers(member, topology, members);
	follow_phase(member, topology);
	if (member->halted || !report_status(member, topology, members, done))
		return false;
	report_state(member, topology, members, done);
	return true;
}

static void save_statistics(struct cluster_member *member)
{
	json_auto_t *request =
		json_pack("{ss ss}", "verb", "stats", "name", text_at(member->config, "name"));
	json_auto_t *statistics = member_ask(member, request);
	GALE_AUTO_FREE char *text = stats_dump(statistics);
	member_write_file(member, WORKER_STATISTICS, text);
}

static void follow_signals(struct cluster_member *member)
{
	if (!mainloop_take_stop())
		return;
	if (topology_is_live(member->assignment))
		drain(member, MESH_LEAVING, "its supervisor is stopping: draining");
	else
		halt(member, "its supervisor is stopping");
}

// A worker whose tasks have ended stays until the topology ends, because a peer that restarts must
// be sent their end markers again.
void member_follow(struct cluster_member *member)
{
	pthread_t waiter;
	exit_on_error(thread_start(&waiter, "gale-wait", NULL, await_end, member),
		      "start a thread");
	int64_t give_up_at = INT64_MAX;
	for (;;) {
		bool ended = member->ended, done = ended && mesh_is_flushed(member->mesh);
		if (ended && (!member->succeeded || member->halted))
			break;
		const bool reported = follow_records(member, done);
		if (ended && member->mode != MESH_RUNNING) {
			if (give_up_at == INT64_MAX)
				give_up_at = boot_clock() + member->topology->settings.drain;
			if (done && reported)
				break;
			if (!done && boot_clock() > give_up_at)
				halt(member, "the other workers have not taken all that this "
					     "one sent, which is lost");
		}
		mainloop_wait(ended && !done ? FLUSH_PERIOD : PERIOD);
		follow_signals(member);
	}
	pthread_join(waiter, NULL);
	GALE_AUTO_FREE char *loss = loss_describe(
		(struct cluster_loss){ .tuples = (int64_t)mesh_lost_tuples(member->mesh) });
	if (loss != NULL && topology_is_live(member->assignment))
		log_line("in all, %s", loss);
	save_statistics(member);
}
