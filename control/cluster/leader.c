// SPDX-License-Identifier: BSD-3-Clause
// Assigns topologies, and keeps them assigned as machines come and go.
#include "control/cluster/leader.h"

#include <stdlib.h>

#include <gale/task.h>

#include "control/cluster/schedule.h"
#include "control/observe/client.h"

// How long a machine may be away, as when its supervisor restarts or ZooKeeper has ended every
// session, before a whole topology is stopped on its account.
#define GRACE (2 * GALE_SECOND)
enum { ENDED_KEPT = 32, FORMER_LOGS_KEPT = 64 };

json_t *reply_retry(const char *why)
{
	return json_pack("{ss sb}", "error", why, "retry", true);
}

static json_t *reply_to_write(store_result result)
{
	if (result == STORE_TOO_LARGE)
		return reply_failure("the topology's record would pass ZooKeeper's limit of 1 MB");
	return result == STORE_OK ? json_object() : reply_retry("nimbus cannot write to ZooKeeper");
}

// Adds where the logs are. A live topology's include those of workers that have moved.
static json_t *with_logs(json_t *assignment, const json_t *former)
{
	json_t *logs = json_array(), *slot, *log;
	size_t i;
	json_array_foreach(json_object_get(former, "logs"), i, log) {
		slot = (json_t *)topology_slot(assignment, integer_at(log, "worker"));
		if (topology_is_live(former) && !text_is(slot, "machine", text_at(log, "machine")))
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

static bool forget(struct leader *leader, const json_t *topology)
{
	json_t *members = topology_members(leader->store, topology), *member;
	bool idle = members != NULL && workers_in(members, NULL) == 0;
	const char *name;
	json_object_foreach(idle ? members : NULL, name, member)
		store_delete(leader->store, member, leader->seat);
	json_decref(members);
	return idle && store_delete(leader->store, topology, leader->seat) == STORE_OK;
}

// Returns the plan's assignment on all the workers it asks for, or NULL and the reply.
static json_t *try_plan(struct leader *leader, const json_t *plan, const json_t *topology,
			json_t **reply)
{
	json_t *machines = free_machines(leader->store, topology);
	if (machines == NULL) {
		*reply = reply_retry("nimbus cannot read from ZooKeeper");
		return NULL;
	}
	char *error = NULL;
	json_t *assignment = schedule(machines, plan, integer_at(plan, "workers"), NULL, &error);
	if (assignment == NULL)
		*reply = reply_failure("the topology does not fit: %s", error);
	free(error);
	json_decref(machines);
	return assignment;
}

static json_t *admit(struct leader *leader, const json_t *request, const json_t *namesake)
{
	const char *name = text_at(request, "name");
	json_t *plan = json_object_get(request, "plan"), *reply = NULL;
	json_t *record = try_plan(leader, plan, namesake, &reply);
	if (record == NULL)
		return reply;
	json_object_update_new(with_logs(record, NULL),
			       json_pack("{ss ss ss sI ss sb si sO}", "name", name, "id",
					 text_at(request, "id"), "package",
					 text_at(request, "package"), "submitted",
					 (json_int_t)gale_now().ns, "phase", "running", "active",
					 true, "generation", 1, "plan", plan));
	if (json_is_object(namesake) && !forget(leader, namesake)) {
		json_decref(record);
		return reply_retry("the last topology of that name is still stopping");
	}
	unsigned workers = topology_workers(record);
	store_result result = store_create(leader->store, STORE_TOPOLOGIES, name, record,
					   STORE_LASTING, leader->seat);
	if (result == STORE_OK)
		say("%s: submitted, on %u worker%s", name, workers, workers == 1 ? "" : "s");
	return reply_to_write(result);
}

json_t *leader_submit(struct leader *leader, const json_t *request)
{
	const char *name = text_at(request, "name");
	if (!is_plain_name(name) || !is_plain_name(text_at(request, "id")))
		return reply_refusal("\"%s\" cannot name a topology on a cluster", name);
	json_t *namesake = store_get(leader->store, STORE_TOPOLOGIES, name), *reply;
	if (namesake == NULL)
		reply = reply_retry("nimbus cannot read from ZooKeeper");
	else if (text_is(namesake, "id", text_at(request, "id")))
		reply = json_object();
	else if (!topology_has_ended(namesake))
		reply = reply_failure("%s is already running; kill it, or give another --name",
				      name);
	else
		reply = admit(leader, request, namesake);
	json_decref(namesake);
	return reply;
}

static store_result begin_rebalance(struct leader *leader, const json_t *topology,
				    const json_t *plan, const char *change)
{
	return record_amend(
		leader->store, topology,
		json_pack("{ss sO ss}", "phase", "rebalancing", "next", plan, "change", change),
		leader->seat);
}

json_t *leader_rebalance(struct leader *leader, const json_t *request)
{
	const char *name = text_at(request, "name"), *change = text_at(request, "change");
	const json_t *plan = json_object_get(request, "plan");
	json_t *topology = is_plain_name(name) ? store_get(leader->store, STORE_TOPOLOGIES, name)
					       : json_null();
	json_t *reply = NULL, *assignment = NULL;
	if (topology == NULL)
		reply = reply_retry("nimbus cannot read from ZooKeeper");
	else if (topology_has_ended(topology) || !text_is(topology, "id", text_at(request, "id")))
		reply = reply_failure("%s has ended", name);
	else if (text_is(topology, "change", change))
		reply = json_object();
	else if (!text_is(topology, "phase", "running") ||
		 integer_at(topology, "generation") != integer_at(request, "generation"))
		reply = reply_failure("%s is being rebalanced already", name);
	else if ((assignment = try_plan(leader, plan, topology, &reply)) != NULL)
		reply = reply_to_write(begin_rebalance(leader, topology, plan, change));
	json_decref(assignment);
	json_decref(topology);
	return reply;
}

// Where each task of the plan was, for the components whose size is unchanged.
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

	json_t *previous = json_pack("{sO}", "slots", json_object_get(topology, "slots"));
	if (workers == topology_workers(topology))
		json_object_set_new(previous, "tasks", former_tasks(topology, plan));
	json_t *assignment = schedule(machines, plan, workers, previous, error);
	json_object_set_new(assignment, "short", json_integer(wanted - workers));
	json_decref(previous);
	return assignment;
}

static void note(struct leader *leader, const char *name, const json_t *topology, const char *error)
{
	json_t *text =
		error != NULL ? json_sprintf("waiting for machines: %s", error) : json_null();
	if (!text_is(topology, "note", json_string_value(text) ?: "") &&
	    record_amend(leader->store, topology, json_pack("{sO}", "note", text), leader->seat) ==
		    STORE_OK)
		say("%s: %s", name, json_string_value(text) ?: "its machines are back");
	json_decref(text);
}

static void end_rebalance(struct leader *leader, const char *name, const json_t *topology,
			  const json_t *machines)
{
	const json_t *plan = json_object_get(topology, "next");
	char *error = NULL;
	json_t *changes = fit(machines, topology, plan, &error);
	if (changes == NULL) {
		note(leader, name, topology, error);
		free(error);
		return;
	}
	unsigned workers = topology_workers(changes);
	json_object_update_new(with_logs(changes, topology),
			       json_pack("{ss sI sO sn sn}", "phase", "running", "generation",
					 (json_int_t)integer_at(topology, "generation") + 1, "plan",
					 plan, "next", "note"));
	if (record_amend(leader->store, topology, changes, leader->seat) == STORE_OK)
		say("%s: assigned anew, on %u worker%s", name, workers, workers == 1 ? "" : "s");
}

static bool offers(const json_t *machine, const json_t *cpu)
{
	size_t i;
	json_t *offered;
	json_array_foreach(json_object_get(machine, "cpus"), i, offered)
		if (json_equal(offered, cpu))
			return true;
	return false;
}

static bool has_lost_workers(const json_t *topology, const json_t *machines)
{
	size_t i, k;
	json_t *slot, *cpu;
	json_array_foreach(json_object_get(topology, "slots"), i, slot)
		json_array_foreach(json_object_get(slot, "cpus"), k, cpu)
			if (!offers(json_object_get(machines, text_at(slot, "machine")), cpu))
				return true;
	return false;
}

static bool grace_has_passed(struct leader *leader, const json_t *topology)
{
	const char *id = text_at(topology, "id");
	if (json_object_get(leader->troubled, id) == NULL)
		json_object_set_new(leader->troubled, id, json_integer(boot_clock()));
	return boot_clock() - integer_at(leader->troubled, id) > GRACE;
}

// If only machines change, the other workers run on. Otherwise all must start again.
static void replace_workers(struct leader *leader, const char *name, const json_t *topology,
			    const json_t *machines)
{
	const json_t *plan = json_object_get(topology, "plan");
	char *error = NULL;
	json_t *moved = schedule(machines, plan, topology_workers(topology), topology, &error);
	json_t *redone = NULL;
	if (json_equal(json_object_get(moved, "tasks"), json_object_get(topology, "tasks"))) {
		json_object_set_new(with_logs(moved, topology), "note", json_null());
		if (record_amend(leader->store, topology, json_incref(moved), leader->seat) ==
		    STORE_OK)
			say("%s: gave the workers of a lost machine to others", name);
	} else if (grace_has_passed(leader, topology)) {
		redone = fit(machines, topology, plan, &error);
		if (redone == NULL)
			note(leader, name, topology, error);
		else if (begin_rebalance(leader, topology, plan, "") == STORE_OK)
			say("%s: a lost worker has nowhere to go, so its tasks will be shared out",
			    name);
	}
	json_decref(redone);
	json_decref(moved);
	free(error);
}

static void regrow(struct leader *leader, const char *name, const json_t *topology,
		   const json_t *machines)
{
	const json_t *plan = json_object_get(topology, "plan");
	char *error = NULL;
	json_t *grown = fit(machines, topology, plan, &error);
	if (grown != NULL && integer_at(grown, "short") == 0 &&
	    begin_rebalance(leader, topology, plan, "") == STORE_OK)
		say("%s: there is room for all its workers again", name);
	json_decref(grown);
	free(error);
}

typedef void remedy(struct leader *, const char *name, const json_t *topology,
		    const json_t *machines);

static remedy *diagnose(struct leader *leader, const char *name, const json_t *topology,
			const json_t *machines)
{
	if (text_is(topology, "phase", "rebalancing")) {
		json_t *members = topology_members(leader->store, topology);
		bool drained = members != NULL && workers_in(members, NULL) == 0;
		json_decref(members);
		return drained ? end_rebalance : NULL;
	}
	if (has_lost_workers(topology, machines))
		return store_session_age(leader->store) > GRACE ? replace_workers : NULL;
	json_object_del(leader->troubled, text_at(topology, "id"));
	note(leader, name, topology, NULL);
	return integer_at(topology, "short") > 0 && topology_is_live(topology) ? regrow : NULL;
}

void leader_review(struct leader *leader, const json_t *topologies)
{
	json_t *all_machines = store_list(leader->store, STORE_MACHINES), *topology, *oldest = NULL;
	unsigned ended = 0;
	const char *name;
	json_object_foreach(all_machines != NULL ? (json_t *)topologies : NULL, name, topology) {
		if (topology_has_ended(topology)) {
			json_object_del(leader->troubled, text_at(topology, "id"));
			if (ended++ == 0 ||
			    integer_at(topology, "_serial") < integer_at(oldest, "_serial"))
				oldest = topology;
			continue;
		}
		remedy *apply = diagnose(leader, name, topology, all_machines);
		json_t *machines = apply != NULL ? free_machines(leader->store, topology) : NULL;
		if (machines != NULL)
			apply(leader, name, topology, machines);
		json_decref(machines);
	}
	if (ended > ENDED_KEPT)
		forget(leader, oldest);
	json_decref(all_machines);
}
