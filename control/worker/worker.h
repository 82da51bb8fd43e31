// SPDX-License-Identifier: BSD-3-Clause
// A running topology: the engine, with its placement and its observer.
#pragma once

#include <gale/run.h>

#include "control/placement/plan.h"
#include "control/topology/topology.h"
#include "control/worker/service.h"
#include "dataplane/runtime/engine.h"

struct gale_worker {
	struct engine engine;
	gale_topology *topology;
	struct observer *observer;
	struct service service; // zero unless the worker is the program's main job
	bool *set_up; // by component index
	pthread_mutex_t change_lock; // one move or rebalance at a time
	gale_task *moving;
	struct lcore *destination;
	bool waited;
	bool abandoned; // a callback never returned, so nothing of the engine can be released
};

// gale_start in two steps, between which a cluster attaches its links to the edges that have a
// remote end. The first is NULL, and the second false, with the cause in gale_error; after the
// second, the worker has yet to be freed.
gale_worker *worker_create(gale_topology *topology, const struct share *share);
bool worker_launch(gale_worker *worker);

// Stops the run now and makes it fail with this message. Any thread. Returns false.
bool worker_fail(gale_worker *worker, const char *format, ...) GALE_PRINTF(2, 3);

// The first half of gale_wait: afterwards no lcore runs.
void worker_halt_when_done(gale_worker *worker);

// gale_run's handling of signals: catch them before starting a worker, then wait for it with
// worker_serve, which returns what gale_wait does.
void worker_catch_signals(void);
bool worker_serve(gale_worker *worker);

// gale_run, with a call once the worker is launched and, then, another once its tasks are closed.
struct run_hooks {
	void (*started)(gale_worker *worker, void *argument);
	void (*ended)(gale_worker *worker, void *argument);
	void *argument;
};

int worker_run(gale_topology *topology, const struct run_hooks *hooks);

// Changes to a running topology, without shape_lock held. Each returns NULL, or
// why it was refused, on the heap.
char *worker_move(gale_worker *worker, const char *task, int cpu); // "split:0"
char *worker_rebalance(gale_worker *worker, const char *component, unsigned tasks);

// Where the tasks are now. Hold shape_lock; release it with plan_free.
struct plan worker_plan(const gale_worker *worker);
