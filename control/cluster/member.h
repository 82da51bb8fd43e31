// SPDX-License-Identifier: BSD-3-Clause
// A worker process as a member of a cluster. member.c starts and ends it, and follow.c keeps it in
// step with ZooKeeper in between.
#pragma once

#include "control/cluster/loss.h"
#include "control/cluster/mesh.h"
#include "control/worker/worker.h"

// The main function of a worker. `text` is JSON from its supervisor: how to reach the cluster
// (supervisor.c) and which worker to be (child.c). Returns the exit status, which is also 0 when
// the worker only has to be started again.
int member_run(const char *text);

struct cluster_member {
	json_t *config;
	unsigned number;
	struct cluster_key key;
	struct listener *listener;
	struct store *store;
	json_t *assignment; // the topology's record when the lock was taken
	int64_t incarnation;
	struct cluster_loss inherited; // from the earlier workers of this number
	json_t *start; // with state: the workers that it started with (rendezvous.h)
	bool had_output; // when it started

	uint32_t *worker_of; // by task id
	gale_topology *topology;
	gale_worker *worker;
	struct mesh *mesh;

	mesh_mode mode;
	bool leaving; // with state: its supervisor is stopping, for which all workers drain
	bool interrupted; // with state: it has halted for another worker's fault
	bool halted; // the cluster stopped it, which does not count as a failure
	bool succeeded; // valid once `ended` is set
	atomic_bool ended; // gale_wait has returned
};

// Reads the topology's record and its members, which the caller releases. False if it could not.
bool member_read(const struct cluster_member *member, json_t **topology, json_t **members);
// Whether they still give this worker its lock, and the tasks that it was started for.
bool member_is_current(const struct cluster_member *member, const json_t *topology,
		       const json_t *members);
json_t *member_ask(struct cluster_member *member, const json_t *request); // for any thread
void member_write_file(const struct cluster_member *member, const char *file,
		       const char *text); // logs.h

// Returns once the tasks have been closed and no other worker needs this one.
void member_follow(struct cluster_member *member);
