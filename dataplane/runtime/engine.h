// SPDX-License-Identifier: BSD-3-Clause
// What the tasks and lcores of one worker share.
#pragma once

#include <sched.h>

#include "dataplane/runtime/lcore.h"

// This worker's part of a topology that spans several. A zeroed share is the whole topology.
struct share {
	const uint32_t *worker_of; // by task id
	uint32_t worker;
	unsigned incarnation; // differs from that of the last process that ran these tasks
	// Wakes the link thread for the edges of a remote task. Lcores call it for every batch,
	// after a full fence.
	void (*notify)(void *context, gale_task *remote);
	void *context;
};

enum { MOST_HELPED = 8 };

struct engine {
	struct graph *graph;
	struct share share;
	struct lcore *lcores;
	unsigned lcore_count;
	bool crowded; // lcores share CPUs, so spinning would only keep work waiting
	cpu_set_t io_cpus;
	bool fed_by_threads; // a spout has an I/O thread; set before the lcores start
	struct barriers *barriers; // if the run takes checkpoints
	struct tap **taps; // by component index and stream
	bool has_eal; // EAL is up, and knows the devices of this worker

	// The control thread holds shape_lock to change tasks and edges, and others to read them.
	pthread_mutex_t shape_lock;
	gale_task **tasks; // by id; NULL at 0 and in gaps
	uint32_t task_limit; // one past the highest id
	void **shared; // by component index
	_Atomic int64_t started_at;
	unsigned rebalances;

	// Requests, which every lcore reads each round.
	OWN_CACHE_LINE atomic_bool active;
	atomic_bool stopping; // spouts stop, and what is in flight drains
	atomic_bool halted; // lcores leave their loops
	atomic_bool parking; // lcores wait between rounds
	atomic_bool rebalancing; // the queues around some component have to drain
	atomic_uint reloads;
	atomic_uint losses; // see engine_fail_pending
	_Atomic int64_t stop_at;
	struct gale_help *_Atomic helped[MOST_HELPED]; // see help.c

	OWN_CACHE_LINE atomic_uint unfinished; // tasks
	atomic_uint parked; // lcores
	atomic_size_t reserved, buffers; // of the budget: for state, and by the engine (budget.h)
	size_t fixed_buffers; // the part of `buffers` that the graph's shape decides
	_Atomic(char *) failure; // the message of the first failure
	int changed_fd; // an eventfd, written at a stop, at a halt and when the last task finishes
};

// Makes `lcore_count` lcores on these CPUs, and every task and edge. No task is on an lcore yet.
void engine_init(struct engine *engine, struct graph *graph, const struct share *share,
		 const int *cpus, unsigned lcore_count);
void engine_destroy(struct engine *engine);
void engine_add_task(struct engine *engine, gale_task *task);
// NULL if all tasks of the component are in other workers.
gale_task *first_local_task(const struct engine *engine, const struct component *component);

// Any thread may call these, and a signal handler may call the first three.
void engine_wake(struct engine *engine);
void engine_stop(struct engine *engine);
void engine_halt(struct engine *engine);
void engine_fail(struct engine *engine, char *message); // takes the message; halts nothing
// Tuples or updates were lost on the way to another worker: fails every pending tree of this one
// now, rather than at its timeout.
void engine_fail_pending(struct engine *engine);

void engine_task_finished(struct engine *engine);

// Returns true once every lcore waits between two rounds, after which the caller may touch any
// task. Returns false if that has not happened by the deadline. Either way, call engine_unpark.
bool engine_park(struct engine *engine, int64_t deadline);
void engine_unpark(struct engine *engine);

static inline gale_task *engine_task(const struct engine *engine, uint32_t id)
{
	return id < engine->task_limit ? engine->tasks[id] : NULL;
}

static inline gale_task *component_task(const struct engine *engine,
					const struct component *component, unsigned index)
{
	return engine->tasks[component->tasks.first + index];
}

static inline uint32_t engine_worker_of(const struct engine *engine, uint32_t task)
{
	return engine->share.worker_of ? engine->share.worker_of[task] : engine->share.worker;
}
