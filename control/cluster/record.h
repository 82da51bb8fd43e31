// SPDX-License-Identifier: BSD-3-Clause
// What the records in ZooKeeper hold, and who writes them.
//
// nimbus/n-NUMBER            {address}; ephemeral. The oldest leads.
// machines/NAME              {address, cpus, ports, labels}; ephemeral, by its supervisor.
// topologies/NAME            {name, id, package, submitted, phase, active, note, generation, plan,
//                            slots, tasks, short, logs}. Only the leader assigns (schedule.h).
// topologies/NAME/worker-N   {address, machine, pid, state: starting|running|done}; ephemeral. It
// is
//                            a lock: only its holder runs those tasks, and its _serial is the
//                            incarnation that peers accept.
// topologies/NAME/fault-N    {restarts, error}; by the worker's supervisor.
//
// `phase` is running, rebalancing (the workers drain; then `next` replaces `plan`), or one of the
// ends: killed, finished, failed. Workers start only while it is running, and each `generation`
// begins with none alive.
#pragma once

#include "control/cluster/store.h"

bool topology_has_ended(const json_t *topology);
bool topology_is_live(const json_t *topology); // its input has no end
const json_t *topology_slot(const json_t *topology, unsigned worker); // or NULL
unsigned topology_workers(const json_t *topology);

// The records under a topology's; NULL if they could not be read.
json_t *topology_members(struct store *store, const json_t *topology);
enum { MEMBER_NAME_SIZE = 24 };
const char *member_name(char name[MEMBER_NAME_SIZE], const char *kind, unsigned worker);
json_t *member_of(const json_t *members, const char *kind, unsigned worker); // or NULL
unsigned workers_in(const json_t *members, const char *state); // NULL for any state

// Writes the record with these members, which it takes over, changed; null removes one.
store_result record_amend(struct store *store, const json_t *record, json_t *changes,
			  const json_t *guard);

// Changes a topology's record whoever else is changing it, unless it has ended or been replaced.
// False if ZooKeeper could not be reached. Takes over `changes`.
bool topology_amend(struct store *store, const json_t *topology, json_t *changes);
void topology_fail(struct store *store, const json_t *topology, unsigned worker, const char *why);

const json_t *leader_among(const json_t *nimbuses); // or NULL
// Addresses that may have the topology's package: every nimbus, then its workers' supervisors.
json_t *package_sources(struct store *store, const json_t *topology);
// Removes the packages that no topology needs, but for those that a submit may just have left.
void sweep_shelf(const char *shelf, const json_t *topologies);

// {NAME: {cpus, ports, labels}} with the CPUs that no topology but `except` (or NULL) has been
// given; NULL if the records could not be read.
json_t *free_machines(struct store *store, const json_t *except);
