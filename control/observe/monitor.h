// SPDX-License-Identifier: BSD-3-Clause
// Reads the counters that a worker's lcores write, without stopping them, and keeps their last
// minute. The engine's shape_lock guards all of it.
#pragma once

#include "control/observe/pause.h"
#include "control/observe/series.h"
#include "control/observe/snapshot.h"
#include "control/observe/stall_log.h"
#include "control/worker/worker.h"
#include "dataplane/runtime/report.h"

enum { SAMPLES_PER_SECOND = 10 };

// The running totals of the topology, a task, an lcore or a port. snapshot_period names the
// histograms.
struct monitor_totals {
	struct snapshot_counts counts;
	struct histogram first, second;
};

// A component or an edge: something whose counts are sums over tasks.
struct monitor_sum {
	struct series series;
	struct snapshot_counts counts;
	double ring_fill; // of an edge
};

struct monitor_port {
	struct series series;
	struct monitor_totals totals;
	char *name;
};

// The counters of a component's tasks that are loss of one cause.
struct monitor_loss {
	struct series series;
	uint64_t count;
	unsigned component;
	char *cause, *unit;
};

struct monitor_task {
	struct series series;
	const gale_task *task; // NULL if the task is another worker's, or has been replaced
	int64_t since; // when a rebalance made it; 0 for one that was there from the start
	// What the monitor itself has counted, less what a rebalance carried over to the task.
	struct snapshot_counts own;
};

struct monitor_lcore {
	struct series series;
	uint64_t rounds, running; // at the last sample
	unsigned stuck_samples; // successive samples that found it in the same callback
};

struct monitor {
	gale_worker *worker;
	struct engine *engine;
	int64_t started_at, ended_at, second_ends_at;
	int64_t first_tuple_at, last_tuple_at;
	struct series series;
	struct monitor_totals topology;
	struct monitor_sum *sums; // the components by index, then the edges
	unsigned first_edge, sum_count;
	struct monitor_port *ports;
	unsigned port_count;
	struct monitor_loss *losses; // only those that have occurred
	unsigned loss_count;
	struct monitor_lcore *lcores;
	struct monitor_task *tasks; // by id
	uint32_t task_limit;
	struct stall_log stalls;
	struct pause_watch pauses;
	struct histogram replaced_arrival; // of the sinks that rebalances have replaced
};

void monitor_init(struct monitor *monitor, gale_worker *worker);
void monitor_begin(struct monitor *monitor); // when the lcores are about to start
void monitor_destroy(struct monitor *monitor);

// The observer's thread calls these around whatever it does, so that pauses are found (pause.h).
void monitor_wake(struct monitor *monitor);
void monitor_wait(struct monitor *monitor);

// These four take shape_lock.
void monitor_catch_up(struct monitor *monitor); // after a rebalance
void monitor_sample(struct monitor *monitor); // SAMPLES_PER_SECOND times a second
void monitor_end(struct monitor *monitor);
struct snapshot *monitor_snapshot(struct monitor *monitor, const char *name, bool history);

// The caller of the rest holds shape_lock. monitor_update brings `topology`, `sums`, `ports` and
// `losses` up to date, and sets the time that the next two read up to.
void monitor_update(struct monitor *monitor);
void monitor_read_task(const struct monitor *monitor, uint32_t id, struct monitor_totals *totals);
void monitor_read_lcore(const struct monitor *monitor, unsigned lcore,
			struct monitor_totals *totals);
double monitor_ring_fill(const gale_task *task); // of its fullest input, from 0 to 1

// A bucket's middle stands for its values, unless that is above the `greatest` of the whole run.
struct snapshot_histogram monitor_summarise(const struct histogram *histogram, uint64_t greatest);

// Fills in each period. `totals` is a struct monitor_totals, or only its counts, as `size` tells.
void monitor_periods(struct snapshot_period periods[SNAPSHOT_SPANS], const struct series *series,
		     const void *totals, size_t size);

// NULL unless a task of this worker has that id. A rebalance may have replaced the task.
static inline gale_task *local_task(const struct engine *engine, uint32_t id)
{
	gale_task *task = engine_task(engine, id);
	return task && !task->remote ? task : NULL;
}
