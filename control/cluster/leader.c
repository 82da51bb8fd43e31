// SPDX-License-Identifier: BSD-3-Clause
// Assigns topologies, and keeps them assigned as machines come and go.
#include "control/cluster/leader.h"

#include <gale/task.h>

#include "control/cluster/channel.h"
#include "control/cluster/schedule.h"

// A machine may be away this long before a whole topology is stopped because of it. That covers a
// restart of its supervisor, or ZooKeeper ending every session.
#define GRACE (2 * GALE_SECOND)
enum { ENDED_KEPT = 32, FORMER_LOGS_KEPT = 64 };

static json_t *reply_to_write(store_result result)
{
	if (result == STORE_TOO_LARGE)
		return reply_failure("the topology's record would pass ZooKeeper's limit of 1 MB");
	return result == STORE_OK ? json_object() : reply_retry("nimbus cannot write to ZooKeeper");
}

// Adds the list of machines that hold the workers' logs. Unless the topology starts again from the
// beginning, it also keeps the machines that workers have left.
static json_t *with_logs(json_t *assignment, const json_t *former)
{
	json_t *logs = json_array(), *slot, *log;
	size_t i;
	json_array_foreach(json_object_get(former, "logs"), i, log) {
		slot = (json_t *)topology_slot(assignment, integer_at(log, "worker"));
		if (topology_resumes(former) && !text_is(slot, "machine", text_at(log, "machine")))
			json_array_append(logs, log);
	}
	while (json_array_size(logs) > FORMER_LOGS_KEPT)
		json_array_remove(logs, 0);
	json_array_foreach(json_object_get(assignment, "slots"), i, slot)
		json_array_append_new(logs, json_pack("{ss si}", "machine",
						      text_at(slot, "machine"), "worker", (int)i));
	json_object_set_new(assignment, "logs", logs);
	return assignment;
}

// Deletes a topology's records, unless a worker is still running.
static bool delete_topology(struct leader *leader, const json_t *topology)
{
	json_auto_t *members = topology_members(leader->store, topology);
	if (members == NULL || workers_in(members, NULL) > 0)
		return false;
	const char *name;
	json_t *member;
	json_object_foreach(members, name, member)
		store_delete(leader->store, member, leader->election_node);
	return store_delete(leader->store, topology, leader->election_node) == STORE_OK;
}

// Schedules the plan on all the workers that it asks for. Returns NULL, or a failed reply.
static json_t *try_plan(struct leader *leader, const json_t *plan, const json_t *topology,
			json_t **assignment)
{
	json_auto_t *machines = free_machines(leader->store, topology);
	if (machines == NULL)
		return reply_retry("nimbus cannot read from ZooKeeper");
	GALE_AUTO_FREE char *error = NULL;
	*assignment = schedule(machines, plan, integer_at(plan, "workers"), NULL, &error);
	return *assignment != NULL ? NULL : reply_failure("the topology does not fit: %s", error);
}

// The folder's lock would keep a second topology out too, but not between two starts of the first.
static json_t *check_state_is_free(struct leader *leader, const json_t *plan)
{
	json_auto_t *topologies = store_list(leader->store, STORE_TOPOLOGIES);
	const char *name;
	json_t *other;
	json_object_foreach(topologies, name, other)
		if (!topology_has_ended(other) && topology_has_state_of(other, plan))
			return reply_failure("%s keeps its state in %s; give each its own folder",
					     name, topology_state(other));
	return NULL;
}

static json_t *create_topology(struct leader *leader, const json_t *request, const json_t *existing)
{
	const char *name = text_at(request, "name");
	json_t *plan = json_object_get(request, "plan");
	json_auto_t *record = NULL;
	json_t *failure =
		check_state_is_free(leader, plan) ?: try_plan(leader, plan, existing, &record);
	if (failure != NULL)
		return failure;
	json_object_update_new(with_logs(record, NULL),
			       json_pack("{ss ss ss sI ss sb si sO}", "name", name, "id",
					 text_at(request, "id"), "package",
					 text_at(request, "package"), "submitted",
					 (json_int_t)gale_now().ns, "phase", "running", "active",
					 true, "generation", 1, "plan", plan));
	if (topology_has_state_of(existing, plan))
		json_object_set(record, "folder", json_object_get(existing, "folder"));
	if (json_is_object(existing) && !delete_topology(leader, existing))
		return reply_retry("the last topology of that name is still stopping");
	unsigned workers = topology_workers(record);
	store_result result =
		store_create(leader->store, STORE_TOPOLOGIES, name, json_incref(record),
			     STORE_PERSISTENT, leader->election_node);
	if (result == STORE_OK)
		log_line("%s: submitted, on %u worker%s", name, workers, workers == 1 ? "" : "s");
	return reply_to_write(result);
}

json_t *leader_submit(struct leader *leader, const json_t *request)
{
	const char *name = text_at(request, "name");
	if (!is_plain_name(name) || !is_plain_name(text_at(request, "id")))
		return reply_refusal("\"%s\" cannot name a topology on a cluster", name);
	json_auto_t *existing = store_get(leader->store, STORE_TOPOLOGIES, name);
	if (existing == NULL)
		return reply_retry("nimbus cannot read from ZooKeeper");
	if (text_is(existing, "id", text_at(request, "id")))
		return json_object();
	if (!topology_has_ended(existing))
		return reply_failure(
			"%s is already running; kill it, or give another --name%s", name,
			topology_state(existing) != NULL ? ", or the same --state to replace it"
							 : "");
	return create_topology(leader, request, existing);
}

// A new package takes effect with the new plan, since no worker starts in between.
static store_result begin_rebalance(struct leader *leader, const json_t *topology,
				    const json_t *plan, const char *change, const json_t *package)
{
	return record_amend(leader->store, topology,
			    json_pack("{ss sO ss sO*}", "phase", "rebalancing", "next", plan,
				      "change", change, "package", package),
			    leader->election_node);
}

json_t *leader_rebalance(struct leader *leader, const json_t *request)
{
	const char *name = text_at(request, "name"), *change = text_at(request, "change");
	const json_t *plan = json_object_get(request, "plan");
	json_auto_t *topology = is_plain_name(name)
					? store_get(leader->store, STORE_TOPOLOGIES, name)
					: json_null();
	if (topology == NULL)
		return reply_retry("nimbus cannot read from ZooKeeper");
	if (topology_has_ended(topology) || !text_is(topology, "id", text_at(request, "id")))
		return reply_failure("%s has ended", name);
	if (text_is(topology, "change", change))
		return json_object();
	if (!text_is(topology, "phase", "running") ||
	    integer_at(topology, "generation") != integer_at(request, "generation"))
		return reply_failure("%s is being rebalanced already", name);
	json_auto_t *assignment = NULL;
	return try_plan(leader, plan, topology, &assignment)
		       ?: reply_to_write(begin_rebalance(leader, topology, plan, change,
							 json_object_get(request, "package")));
}

// Returns the former worker of each task of the plan, or null if its component has changed size.
static json_t *former_tasks(const json_t *topology, const json_t *plan)
{
	const json_t *formers = json_object_get(json_object_get(topology, "plan"), "components");
	const json_t *workers = json_object_get(topology, "tasks");
	json_t *tasks = json_array(), *component;
	size_t i, first = 0;
	json_array_foreach(json_object_get(plan, "components"), i, component) {
		const json_t *former = json_array_get(formers, i);
		int64_t count = integer_at(component, "tasks");
		bool same = text_is(former, "name", text_at(component, "name")) &&
			    integer_at(former, "tasks") == count;
		for (int64_t k = 0; k < count; k++)
			json_array_append(tasks,
					  same ? json_array_get(workers, first + k) : json_null());
		first += integer_at(former, "tasks");
	}
	return tasks;
}

// Schedules on as many of the plan's workers as there is room for.
static json_t *fit(const json_t *machines, const json_t *topology, const json_t *plan, char **error)
{
	int64_t wanted = integer_at(plan, "workers"), room = 0;
	const char *name;
	json_t *machine;
	json_object_foreach((json_t *)machines, name, machine)
		room += (int64_t)json_array_size(json_object_get(machine, "cpus")) /
			(integer_at(plan, "cores") ?: 1);
	int64_t workers = (room < wanted ? room : wanted) ?: 1;

	json_auto_t *previous = json_pack("{sO}", "slots", json_object_get(topology, "slots"));
	if (workers == topology_workers(topology))
		json_object_set_new(previous, "tasks", former_tasks(topology, plan));
	json_t *assignment = schedule(machines, plan, workers, previous, error);
	json_object_set_new(assignment, "short", json_integer(wanted - workers));
	return assignment;
}

// Records why the topology is waiting for machines; a NULL error clears that.
static void note(struct leader *leader, const char *name, const json_t *topology, const char *error)
{
	json_auto_t *text =
		error != NULL ? json_sprintf("waiting for machines: %s", error) : json_null();
	if (!text_is(topology, "note", json_string_value(text) ?: "") &&
	    record_amend(leader->store, topology, json_pack("{sO}", "note", text),
			 leader->election_node) == STORE_OK)
		log_line("%s: %s", name, json_string_value(text) ?: "its machines are back");
}

static void end_rebalance(struct leader *leader, const char *name, const json_t *topology,
			  const json_t *machines)
{
	const json_t *plan = json_object_get(topology, "next");
	GALE_AUTO_FREE char *error = NULL;
	json_t *changes = fit(machines, topology, plan, &error);
	if (changes == NULL) {
		note(leader, name, topology, error);
		return;
	}
	unsigned workers = topology_workers(changes);
	json_object_update_new(with_logs(changes, topology),
			       json_pack("{ss sI sO sn sn}", "phase", "running", "generation",
					 (json_int_t)integer_at(topology, "generation") + 1, "plan",
					 plan, "next", "note"));
	if (record_amend(leader->store, topology, changes, leader->election_node) == STORE_OK)
		log_line("%s: assigned anew, on %u worker%s", name, workers,
			 workers == 1 ? "" : "s");
}

// A worker that holds its lock is alive, and runs on while only its supervisor is away.
static bool has_lost_workers(const json_t *topology, const json_t *members, const json_t *machines)
{
	size_t i, k;
	json_t *slot, *cpu;
	json_array_foreach(json_object_get(topology, "slots"), i, slot)
		json_array_foreach(json_object_get(slot, "cpus"), k, cpu)
			if (member_of(members, "worker", i) == NULL &&
			    list_find(member(member(machines, text_at(slot, "machine")), "cpus"),
				      cpu) < 0)
				return true;
	return false;
}

static bool grace_has_passed(struct leader *leader, const json_t *topology)
{
	const char *id = text_at(topology, "id");
	if (json_object_get(leader->unplaced_since, id) == NULL)
		json_object_set_new(leader->unplaced_since, id, json_integer(boot_clock()));
	return boot_clock() - integer_at(leader->unplaced_since, id) > GRACE;
}

// If the lost workers can keep their tasks on other machines, the remaining workers run on.
// Otherwise the topology is rebalanced.
static void replace_workers(struct leader *leader, const char *name, const json_t *topology,
			    const json_t *machines)
{
	const json_t *plan = json_object_get(topology, "plan");
	GALE_AUTO_FREE char *error = NULL;
	json_auto_t *moved = schedule(machines, plan, topology_workers(topology), topology, &error);
	if (json_equal(json_object_get(moved, "tasks"), json_object_get(topology, "tasks"))) {
		json_object_set_new(with_logs(moved, topology), "note", json_null());
		if (record_amend(leader->store, topology, json_incref(moved),
				 leader->election_node) == STORE_OK)
			log_line("%s: gave the workers of a lost machine to others", name);
	} else {
		const bool overdue = grace_has_passed(leader, topology);
		json_auto_t *smaller = fit(machines, topology, plan, &error);
		if (smaller == NULL)
			note(leader, name, topology, error);
		else if (overdue && begin_rebalance(leader, topology, plan, "", NULL) == STORE_OK)
			log_line("%s: a lost worker has nowhere to go, so its tasks will be shared "
				 "out",
				 name);
	}
}

// Rebalances a topology that runs on too few workers, once all of them fit.
static void regrow(struct leader *leader, const char *name, const json_t *topology,
		   const json_t *machines)
{
	const json_t *plan = json_object_get(topology, "plan");
	GALE_AUTO_FREE char *error = NULL;
	json_auto_t *grown = fit(machines, topology, plan, &error);
	if (grown != NULL && integer_at(grown, "short") == 0 &&
	    begin_rebalance(leader, topology, plan, "", NULL) == STORE_OK)
		log_line("%s: there is room for all its workers again", name);
}

typedef void repair(struct leader *, const char *name, const json_t *topology,
		    const json_t *machines);

static repair *choose_repair(struct leader *leader, const char *name, const json_t *topology,
			     const json_t *machines)
{
	json_auto_t *members = topology_members(leader->store, topology);
	if (members == NULL)
		return NULL;
	if (text_is(topology, "phase", "rebalancing"))
		return workers_in(members, NULL) == 0 ? end_rebalance : NULL;
	if (has_lost_workers(topology, members, machines))
		return store_session_age(leader->store) > GRACE ? replace_workers : NULL;
	json_object_del(leader->unplaced_since, text_at(topology, "id"));
	note(leader, name, topology, NULL);
	return integer_at(topology, "short") > 0 && topology_resumes(topology) ? regrow : NULL;
}

void leader_review(struct leader *leader)
{
	json_auto_t *all_machines = store_list(leader->store, STORE_MACHINES);
	json_auto_t *topologies = store_list(leader->store, STORE_TOPOLOGIES);
	json_t *topology, *oldest = NULL;
	unsigned ended = 0;
	const char *name;
	json_object_foreach(all_machines != NULL ? topologies : NULL, name, topology) {
		if (topology_has_ended(topology)) {
			json_object_del(leader->unplaced_since, text_at(topology, "id"));
			if (ended++ == 0 ||
			    integer_at(topology, "_serial") < integer_at(oldest, "_serial"))
				oldest = topology;
			continue;
		}
		repair *apply = choose_repair(leader, name, topology, all_machines);
		json_auto_t *machines =
			apply != NULL ? free_machines(leader->store, topology) : NULL;
		if (machines != NULL)
			apply(leader, name, topology, machines);
	}
	if (ended > ENDED_KEPT)
		delete_topology(leader, oldest);
}
