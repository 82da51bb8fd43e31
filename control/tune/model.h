// SPDX-License-Identifier: BSD-3-Clause
// Predicts how a whole placement will perform, from what trials measured. Every cost is in
// nanoseconds for each tuple that the spouts emit. A CPU's load is the work of its tasks, plus half
// the cost of each edge between it and another CPU.
#pragma once

#include "control/placement/cost.h"
#include "control/placement/plan.h"
#include "control/tune/trial.h"

struct tune_model {
	enum tune_goal goal;
	struct cpu *cpus; // by lcore
	unsigned cpu_count;
	double latency_ns[DISTANCES]; // of a cache line, one way
	struct trial *together; // ran with every task on one CPU
	struct trial *narrow; // the same with the fewest tasks allowed; NULL if that is no fewer

	// model_calibrate sets these.
	double byte_cost; // of sending a byte to another CPU, for each nanosecond of latency
	double hop_ns; // the wait in a ring between CPUs
	double service_ns; // of a batch, through every component
};

// The model applied to a checked topology, and so to one choice of parallelism.
struct workload {
	const struct tune_model *model;
	const gale_topology *topology;
	double *work; // by task id
	struct workload_edge {
		uint32_t from, to; // task ids
		double bytes;
		double share; // of its subscription's tuples
	} * edges;
	unsigned edge_count;
};

struct workload workload_new(const struct tune_model *model, const gale_topology *topology);
void workload_free(struct workload *workload);

// The predicted time for a tuple, or the predicted latency for GOAL_P999. Less is better.
double workload_score(const struct workload *workload, const struct plan *plan);

// Fits the cost of crossing between CPUs to a trial that ran this plan.
void model_calibrate(struct tune_model *model, const struct workload *workload,
		     const struct plan *plan, const struct trial *apart);
