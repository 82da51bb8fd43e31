// SPDX-License-Identifier: BSD-3-Clause
// What the records in ZooKeeper hold, and who writes them.
//
// nimbus/n-NUMBER            {address}; ephemeral. The oldest leads.
// machines/NAME              {address, cpus, ports, labels}; ephemeral, by its supervisor.
// topologies/NAME            {name, id, package, submitted, phase, active, note, generation, plan,
//                            slots, tasks, short, logs, folder}. Only the leader assigns
//                            (schedule.h). `folder` is {identity, machine, id}: the state's folder,
//                            and where and for which topology worker 0 last opened it.
// topologies/NAME/worker-N   {address, machine, pid, state: starting|running|done}; ephemeral.
//                            This is a lock: only its holder runs those tasks, and its _serial is
//                            the incarnation that peers accept. With state it may also have
//                            `leader` and `start` (rendezvous.h), and `leaving`, which stops all.
// topologies/NAME/fault-N    {restarts, error, generation}; by the worker's supervisor.
// topologies/NAME/status-N   {worker, machine, generation, incarnation, lost_workers, lost_tuples,
//                            may_skip, declined, had_output, state: running|drained|left|halted};
//                            by the lock's holder, and it outlasts the lock (loss.h). A worker that
//                            drained alone has left, and one with state halts when a peer is lost.
//
// `phase` is running, rebalancing (the workers drain; then `next` replaces `plan`), or one of the
// ends: killed, finished, failed. Workers start only while it is running, and each `generation`
// begins with none alive.
#pragma once

#include "control/cluster/store.h"

bool topology_has_ended(const json_t *topology);
bool topology_is_live(const json_t *topology); // its input has no end
const char *topology_state(const json_t *topology); // the folder of its checkpoints, or NULL
bool topology_has_state_of(const json_t *topology, const json_t *plan); // both have that one folder
// Whether new workers go on where the last ones stopped. Otherwise they read all input again.
bool topology_resumes(const json_t *topology);
const json_t *topology_slot(const json_t *topology, unsigned worker); // or NULL
unsigned topology_workers(const json_t *topology);
json_t *topology_tasks(const json_t *topology); // returns {"COMPONENT:INDEX": its worker}

// Returns a topology's members, which are the records under its own, or NULL if they could not be
// read.
json_t *topology_members(struct store *store, const json_t *topology);
json_t *member_of(const json_t *members, const char *kind, unsigned worker); // or NULL
// Reads a single member, as store_get does.
json_t *member_get(struct store *store, const json_t *topology, const char *kind, unsigned worker);
bool member_is(const char *name, const char *kind);
// Whether a status or a fault, which may be NULL, is from the topology's present generation.
bool status_is_current(const json_t *topology, const json_t *status);
unsigned workers_in(const json_t *members, const char *state); // NULL for any state
// Takes over `record`. The write fails if the topology's record has changed since it was read.
store_result member_create(struct store *store, const json_t *topology, const char *kind,
			   unsigned worker, json_t *record, store_mode mode);

// Writes the record with the keys of `changes` replaced; a JSON null removes a key. Takes over
// `changes`.
store_result record_amend(struct store *store, const json_t *record, json_t *changes,
			  const json_t *guard);

// Amends a topology's record, and retries when another writer gets there first. It leaves alone one
// that has ended or been replaced. Returns false if ZooKeeper could not be reached.
bool topology_amend(struct store *store, const json_t *topology, json_t *changes);
void topology_fail(struct store *store, const json_t *topology, unsigned worker, const char *why);

const json_t *leader_among(const json_t *nimbuses); // or NULL
// Returns the addresses that may have the topology's package: nimbuses first, then supervisors.
json_t *package_sources(struct store *store, const json_t *topology);
// Removes the packages that no topology needs. It keeps recent ones, which may belong to a submit
// in progress.
void package_cache_sweep(const char *cache, const json_t *topologies);

// Returns {NAME: {cpus, ports, labels}} with only the CPUs that are free or assigned to `except`
// (which may be NULL). Returns NULL if the records could not be read.
json_t *free_machines(struct store *store, const json_t *except);
