// SPDX-License-Identifier: BSD-3-Clause
// How the workers of a run take a checkpoint together. Worker 0 leads: it begins each checkpoint,
// and commits it once every worker has reported its part durable. A run on one machine is a team of
// one. A team never changes: if a worker is lost, all start again from the last checkpoint.
//
// Each message holds all that its sender has to say, so a newer one replaces an older one.
#pragma once

#include "dataplane/runtime/engine.h"

enum team_flag {
	// From a worker to the leader.
	TEAM_STARTED = 1 << 0,
	TEAM_READING = 1 << 1, // it has a spout with more to emit
	TEAM_STOPPING = 1 << 2,
	TEAM_WANTED = 1 << 3, // a task has asked for a checkpoint before its time
	TEAM_CONFIRMS = 1 << 4, // it has a spout that confirms its input to its source
	TEAM_WITHHOLDS = 1 << 8, // it has a sink whose rows wait for a checkpoint
	// From the leader. The first two describe the checkpoint that was begun last.
	TEAM_LAST = 1 << 5,
	TEAM_AT_STOP = 1 << 6,
	TEAM_OTHERS_READ = 1 << 7, // so the receiver's spouts need not wait for the last checkpoint
};

struct team_message {
	uint32_t flags;
	uint32_t begun; // from the leader
	// The last checkpoint of which the worker has written its part, or which the leader has
	// concluded. `error` is 0 or the errno with which that failed.
	uint32_t done;
	int32_t error;
};

struct team {
	struct engine *engine;
	unsigned size;
	bool confirms; // see TEAM_CONFIRMS; set before the thread starts
	bool released; // the leader has begun the checkpoint that comes just before the last
	struct team_message report; // this worker's
	pthread_mutex_t lock; // guards the messages of `members`
	struct team_member {
		struct team_message received, to_send;
		atomic_bool unsent;
	} * members; // by worker
};

void team_init(struct team *team, struct engine *engine);
void team_free(struct team *team);

static inline bool team_leads(const struct team *team)
{
	return team->engine->share.worker == 0;
}

// These are for the checkpoints' thread, and never block.

// Returns true once the next checkpoint begins, with its TEAM_LAST and TEAM_AT_STOP in *flags. Only
// the leader heeds `due`, which says that the interval is over, and only it gets TEAM_CONFIRMS if
// any worker has that.
bool team_begin(struct team *team, bool due, uint32_t *flags);
// Reports how writing this worker's part has ended.
void team_report(struct team *team, int error);
// Returns true once the leader has every report, or another worker has the leader's conclusion.
// *error is then 0 or the first errno.
bool team_collect(struct team *team, int *error);
// Tells the others whether the checkpoint was committed. Only the leader calls it.
void team_conclude(struct team *team, int error);

// These are for the thread that carries the messages, which the share's `notify` wakes.

void team_receive(struct team *team, unsigned worker, struct team_message message);
bool team_has_unsent(struct team *team, unsigned worker);
struct team_message team_take_unsent(struct team *team, unsigned worker);
