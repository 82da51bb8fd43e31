// SPDX-License-Identifier: BSD-3-Clause
// Predicts how a whole placement will perform. A CPU's load is the work of its tasks, plus half the
// cost of each edge between it and another CPU. Work and traffic are for one unit of input, which
// is a tuple of the spouts for a trial, and what comes in a nanosecond for a running topology.
#pragma once

#include "control/pinning/goal.h"
#include "control/placement/cost.h"
#include "control/placement/plan.h"

// The share of a cache line's latency that a byte costs without prefetching, and with the best.
#define MOST_BYTE_COST (1.0 / 64)
#define LEAST_BYTE_COST (MOST_BYTE_COST / 32)

// What holds for every placement.
struct workload_model {
	enum tune_goal goal;
	struct cpu *cpus; // by lcore
	unsigned cpu_count;
	const double *taken; // by lcore: the share of its CPU that other threads get; or NULL
	double latency_ns[DISTANCES]; // of a cache line, one way
	double byte_cost; // of sending a byte to another CPU, for each nanosecond of latency

	// Only GOAL_P999 needs these.
	double input_rate; // units of input in a nanosecond
	double hop_ns; // the wait in a ring between CPUs
	double service_ns; // of a batch, through every component
};

// The work and traffic of one set of tasks.
struct workload {
	const struct workload_model *model;
	const gale_topology *topology;
	double *work; // in nanoseconds, by task id
	struct workload_edge {
		uint32_t from, to; // task ids
		double bytes;
		double share; // of its subscription's tuples
	} * edges;
	unsigned edge_count;
};

void workload_free(struct workload *workload);

// The predicted time for a unit of input, or the predicted latency for GOAL_P999. Less is better.
double workload_score(const struct workload *workload, const struct plan *plan);

static inline const struct cpu *workload_cpu(const struct workload *workload,
					     const struct plan *plan, uint32_t task)
{
	return &workload->model->cpus[plan->tasks[task].lcore];
}
