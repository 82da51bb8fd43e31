// SPDX-License-Identifier: BSD-3-Clause
// Questions about the records that nimbus, supervisors, workers and clients all ask.
#include "control/cluster/record.h"

enum { CACHE_GRACE_SECONDS = 600 };

bool topology_has_ended(const json_t *topology)
{
	return !text_is(topology, "phase", "running") && !text_is(topology, "phase", "rebalancing");
}

bool topology_is_live(const json_t *topology)
{
	return flag_at(json_object_get(topology, "plan"), "live");
}

const char *topology_state(const json_t *topology)
{
	const char *state = text_at(member(topology, "plan"), "state");
	return *state != '\0' ? state : NULL;
}

bool topology_has_state_of(const json_t *topology, const json_t *plan)
{
	return topology_state(topology) != NULL && text_is(plan, "state", topology_state(topology));
}

bool topology_resumes(const json_t *topology)
{
	return topology_is_live(topology) || topology_state(topology) != NULL;
}

const json_t *topology_slot(const json_t *topology, unsigned worker)
{
	return json_array_get(json_object_get(topology, "slots"), worker);
}

unsigned topology_workers(const json_t *topology)
{
	return json_array_size(json_object_get(topology, "slots"));
}

json_t *topology_tasks(const json_t *topology)
{
	json_t *tasks = json_object(), *component;
	size_t i, listed = 0;
	json_array_foreach(member(member(topology, "plan"), "components"), i, component) {
		for (int index = 0; index < integer_at(component, "tasks"); index++) {
			GALE_AUTO_FREE char *name =
				gale_sprintf("%s:%d", text_at(component, "name"), index);
			json_object_set(tasks, name,
					json_array_get(member(topology, "tasks"), listed++));
		}
	}
	return tasks;
}

json_t *topology_members(struct store *store, const json_t *topology)
{
	return store_list(store, text_at(topology, "_path"));
}

json_t *member_of(const json_t *members, const char *kind, unsigned worker)
{
	GALE_AUTO_FREE char *name = gale_sprintf("%s-%u", kind, worker);
	return json_object_get(members, name);
}

json_t *member_get(struct store *store, const json_t *topology, const char *kind, unsigned worker)
{
	GALE_AUTO_FREE char *name = gale_sprintf("%s-%u", kind, worker);
	return store_get(store, text_at(topology, "_path"), name);
}

bool member_is(const char *name, const char *kind)
{
	return strncmp(name, kind, strlen(kind)) == 0 && name[strlen(kind)] == '-';
}

bool status_is_current(const json_t *topology, const json_t *status)
{
	return integer_at(status, "generation") == integer_at(topology, "generation");
}

store_result member_create(struct store *store, const json_t *topology, const char *kind,
			   unsigned worker, json_t *record, store_mode mode)
{
	GALE_AUTO_FREE char *name = gale_sprintf("%s-%u", kind, worker);
	return store_create(store, text_at(topology, "_path"), name, record, mode, topology);
}

unsigned workers_in(const json_t *members, const char *state)
{
	unsigned count = 0;
	const char *name;
	json_t *member;
	json_object_foreach((json_t *)members, name, member)
		count += member_is(name, "worker") &&
			 (state == NULL || text_is(member, "state", state));
	return count;
}

store_result record_amend(struct store *store, const json_t *record, json_t *changes,
			  const json_t *guard)
{
	json_t *amended = json_copy((json_t *)record), *value;
	const char *member;
	json_object_foreach(changes, member, value) {
		if (json_is_null(value))
			json_object_del(amended, member);
		else
			json_object_set(amended, member, value);
	}
	json_decref(changes);
	return store_replace(store, amended, guard);
}

bool topology_amend(struct store *store, const json_t *topology, json_t *changes)
{
	store_result result = STORE_CONFLICT;
	while (result == STORE_CONFLICT) {
		json_auto_t *now = store_get(store, STORE_TOPOLOGIES, text_at(topology, "name"));
		if (now == NULL)
			result = STORE_UNREACHABLE;
		else if (topology_has_ended(now) || !text_is(now, "id", text_at(topology, "id")))
			result = STORE_OK;
		else
			result = record_amend(store, now, json_incref(changes), NULL);
	}
	json_decref(changes);
	return result == STORE_OK;
}

void topology_fail(struct store *store, const json_t *topology, unsigned worker, const char *why)
{
	GALE_AUTO_FREE char *note = gale_sprintf("worker %u: %s", worker, why);
	topology_amend(store, topology,
		       json_pack("{ss so}", "phase", "failed", "note", lenient_string(note)));
}

const json_t *leader_among(const json_t *nimbuses)
{
	const char *name;
	json_t *nimbus, *leader = NULL;
	json_object_foreach((json_t *)nimbuses, name, nimbus)
		if (leader == NULL || integer_at(nimbus, "_serial") < integer_at(leader, "_serial"))
			leader = nimbus;
	return leader;
}

static void add_address(json_t *addresses, const json_t *record)
{
	if (json_is_object(record) && !list_has(addresses, text_at(record, "address")))
		json_array_append_new(addresses, json_string(text_at(record, "address")));
}

json_t *package_sources(struct store *store, const json_t *topology)
{
	enum { MAX_SUPERVISORS = 16 };
	json_auto_t *nimbuses = store_list(store, STORE_NIMBUS);
	json_t *addresses = json_array(), *nimbus;
	const char *name;
	json_object_foreach(nimbuses, name, nimbus)
		add_address(addresses, nimbus);
	for (unsigned i = 0; i < topology_workers(topology) && i < MAX_SUPERVISORS; i++) {
		json_auto_t *machine = store_get(store, STORE_MACHINES,
						 text_at(topology_slot(topology, i), "machine"));
		add_address(addresses, machine);
	}
	return addresses;
}

void package_cache_sweep(const char *cache, const json_t *topologies)
{
	json_auto_t *needed = json_object();
	const char *name;
	json_t *topology;
	json_object_foreach((json_t *)topologies, name, topology)
		if (!topology_has_ended(topology))
			json_object_set_new(needed, text_at(topology, "package"), json_true());
	sweep_folder(cache, needed, CACHE_GRACE_SECONDS);
}

static void withdraw_cpus(json_t *machines, const json_t *topology)
{
	size_t i, k;
	json_t *slot, *cpu;
	json_array_foreach(json_object_get(topology, "slots"), i, slot) {
		json_t *cpus = member(member(machines, text_at(slot, "machine")), "cpus");
		json_array_foreach(json_object_get(slot, "cpus"), k, cpu)
			json_array_remove(cpus, list_find(cpus, cpu)); // ignores an index of -1
	}
}

json_t *free_machines(struct store *store, const json_t *except)
{
	json_auto_t *records = store_list(store, STORE_MACHINES),
		    *machines = json_deep_copy(records);
	json_auto_t *topologies = store_list(store, STORE_TOPOLOGIES);
	const char *name;
	json_t *topology;
	json_object_foreach(topologies, name, topology) {
		json_auto_t *members = topology_members(store, topology);
		if (members == NULL)
			return NULL;
		if (!text_is(topology, "id", text_at(except, "id")) &&
		    (!topology_has_ended(topology) || workers_in(members, NULL) > 0))
			withdraw_cpus(machines, topology);
	}
	return topologies != NULL ? json_incref(machines) : NULL;
}
