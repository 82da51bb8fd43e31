// SPDX-License-Identifier: BSD-3-Clause
// What the observer remembers of a worker, and the readings that it takes of the engine's raw
// counters. All of it is guarded by the engine's shape_lock, which monitor_look and monitor_report
// take themselves.
#pragma once

#include <jansson.h>

#include "control/observe/series.h"
#include "control/observe/stall_log.h"
#include "control/worker/worker.h"
#include "dataplane/runtime/report.h"

enum { LOOKS_A_SECOND = 10, PACKET_TERMS = 6 };

extern const char *const packet_terms[PACKET_TERMS];

struct tuple_counts {
	uint64_t ns, tuples, executed, emitted, acked, failed, timed_out;
};

struct task_watch {
	const gale_task *task; // NULL unless it is one of its component's present tasks
	struct series series;
	int64_t since; // when a rebalance made it; 0 for one that was there from the start
	struct tuple_counts inherited; // from the tasks that it replaced
	uint64_t stalls, looks, looks_full;
};

struct lcore_watch {
	struct series series;
	uint64_t rounds, running; // at the last look
	unsigned looks_still; // in a row, in one callback
};

struct port_watch {
	struct series series;
	char *name;
};

struct monitor {
	gale_worker *worker;
	struct engine *engine;
	int64_t started_at, ended_at, second_ends_at;
	struct series series;
	struct series *components, *edges; // by index, and by subscription number
	struct lcore_watch *lcores;
	struct task_watch *tasks; // by id
	uint32_t task_limit;
	struct port_watch *ports;
	unsigned port_count;
	struct stall_log stalls;
	struct histogram replaced_arrival; // of the sinks that rebalances have replaced
};

// monitor.c
void monitor_init(struct monitor *monitor, gale_worker *worker);
void monitor_begin(struct monitor *monitor);
void monitor_look(struct monitor *monitor); // LOOKS_A_SECOND times a second
void monitor_end(struct monitor *monitor);
void monitor_destroy(struct monitor *monitor);
void monitor_catch_up(struct monitor *monitor); // with new tasks and stalls
struct series *monitor_port_series(struct monitor *monitor, const char *name);
int64_t monitor_stuck_ns(const struct monitor *monitor, const gale_task *task); // or 0

// report.c
json_t *monitor_summary(struct monitor *monitor, const char *name); // a line of `gale list`
json_t *monitor_report(struct monitor *monitor, const char *name, bool history);

// readings.c. In each reading, `ns` is the time that it covers.

struct task_reading {
	struct tuple_counts counts;
	uint64_t batches, busy_ns, blocked_ns, stalls, looks, looks_full;
	struct histogram wait, service;
};

struct lcore_reading {
	uint64_t ns, tuples, busy_ns, preempted_ns, involuntary_switches, stalls;
	struct histogram latency, batch_rows;
};

struct edge_reading {
	uint64_t ns, tuples, shed;
};

struct port_reading {
	uint64_t ns, received, dropped;
};

struct topology_reading {
	uint64_t ns, tuples, packets[PACKET_TERMS];
	struct histogram arrival, complete;
};

union reading {
	struct tuple_counts component;
	struct task_reading task;
	struct lcore_reading lcore;
	struct edge_reading edge;
	struct port_reading port;
	struct topology_reading topology;
};

// One pass over the tasks, for all that is summed across them.
struct survey {
	const struct monitor *monitor;
	int64_t now;
	struct topology_reading topology;
	struct tuple_counts *components;
	struct edge_reading *edges;
	double *edge_fills; // the fullest ring of each
	json_t *packets, *ports; // their counters, by name
	int64_t first_at, last_at;
};

struct survey *survey_new(const struct monitor *monitor);
void survey_free(struct survey *survey);
void survey_task(const struct survey *survey, const gale_task *task, struct task_reading *reading);
void survey_lcore(const struct survey *survey, const struct lcore *lcore,
		  struct lcore_reading *reading);
struct port_reading survey_port(const struct survey *survey, const char *name);

void counts_add(struct tuple_counts *counts, const gale_task *task);
void histogram_add(struct histogram *total, const struct histogram *part);
void counter_add(json_t *counters, const char *name, uint64_t amount);
double task_ring_fill(const gale_task *task); // of its fullest input, from 0 to 1

// NULL unless a task of this worker has that id. It may have been replaced by a rebalance.
static inline gale_task *local_task(const struct engine *engine, uint32_t id)
{
	gale_task *task = engine_task(engine, id);
	return task && !task->remote ? task : NULL;
}
