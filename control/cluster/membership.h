// SPDX-License-Identifier: BSD-3-Clause
// What the two halves of a cluster's worker share: member.c starts and ends it, and follow.c keeps
// it in step with ZooKeeper meanwhile.
#pragma once

#include "control/cluster/mesh.h"
#include "control/cluster/record.h"
#include "control/worker/worker.h"

struct member {
	json_t *brief;
	unsigned number;
	struct cluster_key key;
	int signals;
	struct listener *listener;
	struct store *store;
	json_t *assignment; // the topology's record when the lock was taken
	int64_t incarnation;

	uint32_t *worker_of;
	gale_topology *topology;
	gale_worker *worker;
	struct mesh *mesh;

	mesh_mode mode;
	bool dismissed; // it was halted through no fault of its own
	int ended_fd; // an eventfd, written after the next two
	bool succeeded;
	atomic_bool ended; // gale_wait has returned
};

// True of a record that gives this worker the tasks that it was started for.
bool member_is_assigned(const struct member *member, const json_t *topology);
json_t *member_ask(struct member *member, const json_t *request); // any thread

// Returns once the tasks have been closed and no other worker needs this one.
void member_follow(struct member *member);
