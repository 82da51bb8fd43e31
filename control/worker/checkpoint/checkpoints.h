// SPDX-License-Identifier: BSD-3-Clause
// A worker's checkpoints: restoring the last one, and the thread that takes new ones.
#pragma once

#include "control/worker/checkpoint/folder.h"
#include "control/worker/checkpoint/restore.h"
#include "control/worker/checkpoint/team.h"
#include "dataplane/runtime/stores/barrier.h"

// A checkpoint is overdue when it is this much later than expected.
#define CHECKPOINT_GRACE (30 * GALE_SECOND)

// Any thread may read these.
struct checkpoint_stats {
	gale_counter taken, failed;
	gale_counter bytes, duration_ns; // of the last that was taken
	gale_counter taken_at; // the gale_clock when that began, or 0
};

// Where a run's first state comes from. A cluster changes it, since its workers must agree.
struct checkpoint_source {
	// Opens the folder, and the checkpoint to go on from. Returns NULL, or an error on the
	// heap.
	char *(*open)(void *context, struct checkpoint_folder *folder, struct restore *restore);
	bool (*load)(void *context, const struct restore *restore); // as restore_load does
	void *context;
};

struct checkpoints {
	struct barriers barriers;
	struct engine *engine;
	int64_t interval;
	struct checkpoint_folder folder;
	struct checkpoint_source source;
	struct restore restore;
	struct team team;
	pthread_t thread;
	bool started;
	pthread_mutex_t lock; // held during a checkpoint, and by a rebalance to keep them out
	int last_error; // the errno that was reported last, or 0
	int64_t taken_since; // the gale_clock of the start or of the last success or warning
	struct checkpoint_stats stats;
};

// The steps of a worker's life. The others accept NULL, and return false after failing the run.
struct checkpoints *checkpoints_new(struct engine *engine, const char *folder, int64_t interval,
				    gale_list forgotten);
bool checkpoints_open(struct checkpoints *checkpoints); // before the components without devices
bool checkpoints_restore(struct checkpoints *checkpoints); // once all are open
bool checkpoints_start(struct checkpoints *checkpoints); // before the lcores
void checkpoints_join(struct checkpoints *checkpoints); // once the engine is halted
void checkpoints_free(struct checkpoints *checkpoints); // after the engine's tasks
