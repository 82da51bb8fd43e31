// SPDX-License-Identifier: BSD-3-Clause
// A running worker follows its topology's record and its peers' locks. Nimbus has no part in that.
#include "control/cluster/logs.h"
#include "control/cluster/member.h"
#include "control/observe/stats.h"
#include "control/worker/checkpoint/checkpoints.h"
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

static bool has_state(const struct cluster_member *member)
{
	return member->worker->checkpoints != NULL;
}

// Whether the last checkpoint was taken at the end of input. The workers then finish the topology
// even if they are asked to stop, since their successors would emit the last results again.
static bool is_finishing(const struct cluster_member *member)
{
	const struct barriers *barriers = member->worker->engine.barriers;
	return barriers != NULL && barriers->last && barriers->concluded == barriers->begun &&
	       !barriers->at_stop;
}

// Halts for another worker's fault. With state, this one then does not count as lost.
static void interrupt(struct cluster_member *member, const char *why)
{
	member->interrupted |= has_state(member) && !member->halted;
	halt(member, why);
}

// With state, the link is left as it is, so that nothing is marked or counted as lost.
static void drop_team_peer(struct cluster_member *member, const json_t *topology, unsigned worker,
			   int64_t incarnation)
{
	if (worker_end_of(member->store, topology, worker, incarnation) == WORKER_DRAINED) {
		mesh_drop_peer(member->mesh, worker, WORKER_DRAINED);
		return;
	}
	GALE_AUTO_FREE char *why =
		gale_sprintf("worker %u has gone, so all go back to the last checkpoint", worker);
	interrupt(member, why);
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
			(has_state(member) ? drop_team_peer : drop_peer)(member, topology, i,
									 former);
		if (present != 0 && !member->halted && !has_state(member))
			mesh_set_peer(member->mesh, i, present, text_at(lock, "address"));
	}
}

static bool is_any_leaving(const json_t *members)
{
	const char *name;
	json_t *record;
	json_object_foreach((json_t *)members, name, record)
		if (flag_at(record, "leaving"))
			return true;
	return false;
}

// With state, no input is read until all workers have a status, by which a loss is counted.
static void follow_phase(struct cluster_member *member, const json_t *topology,
			 const json_t *members)
{
	const struct engine *engine = &member->worker->engine;
	const bool active = flag_at(topology, "active") &&
			    !(has_state(member) && workers_in(members, "starting") > 0);
	if (text_is(topology, "phase", "failed"))
		interrupt(member, "the topology has failed");
	else if (topology_has_ended(topology))
		drain(member, MESH_STOPPING,
		      text_is(topology, "phase", "killed") ? "killed: draining"
							   : "the topology has finished");
	else if (text_is(topology, "phase", "rebalancing") && topology_resumes(topology))
		drain(member, MESH_STOPPING, "rebalancing: draining");
	else if (text_is(topology, "phase", "rebalancing"))
		halt(member, "rebalancing: the run starts again from the beginning of its input");
	else if (is_any_leaving(members))
		drain(member, MESH_STOPPING, "a supervisor is stopping: draining");
	else if (member->mode == MESH_RUNNING &&
		 atomic_load(&engine->stopping)) // a task or `duration` stopped it
		topology_amend(member->store, topology, json_pack("{ss}", "phase", "finished"));
	else if (active != atomic_load(&engine->active))
		(active ? gale_activate : gale_deactivate)(member->worker);
}

static bool has_spout_that_skips(const struct engine *engine)
{
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		const gale_task *task = engine->tasks[id];
		if (!task->remote && is_spout(task->component) && !task->stores->hooks.replays)
			return true;
	}
	return false;
}

// The members of a status that say what going back to a checkpoint costs (loss.h).
static json_t *describe_restores(const struct cluster_member *member)
{
	const struct engine *engine = &member->worker->engine;
	const struct cluster_loss *earlier = &member->inherited;
	const bool declined = member->ended && member->succeeded &&
			      engine->barriers->committed != engine->barriers->begun;
	return json_pack("{sb sb sb}", "may_skip",
			 earlier->may_skip || has_spout_that_skips(engine), "declined",
			 earlier->declined || declined, "had_output",
			 earlier->had_output || member->had_output);
}

// Returns true once the worker's status (loss.h) is up to date.
static bool report_status(struct cluster_member *member, const json_t *topology,
			  const json_t *members, const char *state)
{
	const json_t *stored = member_of(members, "status", member->number);
	if (integer_at(stored, "incarnation") != member->incarnation)
		member->inherited = loss_inherited(topology, stored);
	const int64_t tuples = member->inherited.tuples + (int64_t)mesh_lost_tuples(member->mesh);
	if (integer_at(stored, "incarnation") == member->incarnation &&
	    integer_at(stored, "lost_tuples") == tuples && text_is(stored, "state", state))
		return true;
	json_t *status = json_pack("{si ss sI sI sI sI ss}", "worker", member->number, "machine",
				   text_at(member->config, "machine"), "generation",
				   (json_int_t)integer_at(topology, "generation"), "incarnation",
				   (json_int_t)member->incarnation, "lost_workers",
				   (json_int_t)member->inherited.workers, "lost_tuples",
				   (json_int_t)tuples, "state", state);
	if (has_state(member))
		json_object_update_new(status, describe_restores(member));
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
	if (!text_is(lock, "state", state) || member->leaving != flag_at(lock, "leaving"))
		record_amend(member->store, lock,
			     json_pack("{ss sb}", "state", state, "leaving", member->leaving),
			     NULL);
	else if ((member->mode == MESH_RUNNING || is_finishing(member)) &&
		 !topology_has_ended(topology) &&
		 workers_in(members, "done") == topology_workers(topology))
		record_amend(member->store, topology, json_pack("{ss}", "phase", "finished"), NULL);
}

// With state, the others still need a worker whose tasks have ended, until it may leave.
static const char *status_of(const struct cluster_member *member, const json_t *topology, bool done)
{
	if (!done || (is_finishing(member) && !topology_has_ended(topology)) ||
	    (has_state(member) && member->mode == MESH_RUNNING))
		return "running";
	return member->mode == MESH_LEAVING ? "left" : "drained";
}

// Returns true once the cluster knows that this worker has drained.
static bool follow_records(struct cluster_member *member, bool done)
{
	json_auto_t *topology = NULL, *members = NULL;
	if (!member_read(member, &topology, &members))
		return false;
	if (!member_is_current(member, topology, members)) {
		halt(member, "the tasks are no longer this worker's");
		return false;
	}
	follow_peers(member, topology, members);
	follow_phase(member, topology, members);
	if (member->interrupted)
		report_status(member, topology, members, "halted");
	const char *status = status_of(member, topology, done);
	if (member->halted || !report_status(member, topology, members, status))
		return false;
	report_state(member, topology, members, done);
	return strcmp(status, "running") != 0;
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
	if (has_state(member))
		member->leaving = true;
	else if (topology_is_live(member->assignment))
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
