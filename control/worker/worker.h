// SPDX-License-Identifier: BSD-3-Clause
// A running topology: the engine, with its tasks placed on lcores.
#pragma once

#include <gale/run.h>

#include "control/placement/plan.h"
#include "control/topology/topology.h"

#include "dataplane/runtime/engine.h"

// A file that is read only at the start, such as the topology's own.
struct startup_file {
	const char *path; // NULL if there is none, or it is no regular file
	uint64_t hash;
};

struct gale_worker {
	struct engine engine;
	gale_topology *topology;
	struct checkpoints *checkpoints; // with the setting `state`, else NULL
	struct observer *observer; // made and freed by control/run
	int64_t drain_deadline; // NEVER until a stop is asked for
	bool *set_up; // by component index
	pthread_mutex_t change_lock; // one move or rebalance at a time
	gale_task *moving;
	struct lcore *destination;
	struct startup_file startup_files[2]; // the topology and the placement
	atomic_bool told_to_stop; // by gale_stop, and not by its input or its duration
	bool waited;
	bool abandoned; // a callback never returned, so nothing of the engine can be released
};

// The steps of a worker's life, in order. control/run takes a worker through them.

// Checks the topology and places its tasks. NULL on failure, with the cause in gale_error.
gale_worker *worker_create(gale_topology *topology, const struct share *share);
// These two return false once they have failed the run.
bool worker_open(gale_worker *worker);
bool worker_start_lcores(gale_worker *worker);
// Returns true if every task has finished or the run was halted. Otherwise it sleeps until the
// state of the run changes or gale_clock reaches `until`, and returns false.
bool worker_await_end(gale_worker *worker, int64_t until);
void worker_join_lcores(gale_worker *worker);
void worker_close(gale_worker *worker);
void worker_destroy(gale_worker *worker);

// Stops the run now and makes it fail with this message. Any thread. Returns false.
bool worker_fail(gale_worker *worker, const char *format, ...) GALE_PRINTF(2, 3);

// The same as gale_reload, and returns the engine's new count of reloads.
unsigned worker_reload(gale_worker *worker);
// Returns NULL, or a message on the heap about an edited file that a reload does not read.
char *worker_ignored_edit(const gale_worker *worker);

// Changes to a running topology, without shape_lock held. Each returns NULL, or
// why it was refused, on the heap.
char *worker_move(gale_worker *worker, const char *task, int cpu); // "split:0"
char *worker_rebalance(gale_worker *worker, const char *component, unsigned tasks);

// Where the tasks are now. Hold shape_lock; release it with plan_free.
struct plan worker_plan(const gale_worker *worker);
