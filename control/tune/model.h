// SPDX-License-Identifier: BSD-3-Clause
// Predicts how a placement will do. Every cost is in nanoseconds for each tuple that the spouts
// emit: a CPU's load is its tasks' work plus its half of each edge that crosses to another CPU.
#pragma once

#include "control/topology/topology.h"
#include "control/tune/latency.h"
#include "control/tune/tune.h"

struct model {
	enum goal goal;
	struct cpu *cpus; // those that may run tasks; a seat is an index into these
	unsigned cpu_count;
	double latency_ns[DISTANCES];
	json_t *together; // the statistics of a trial with every task on one CPU
	json_t *narrow; // the same with as few tasks as may be; NULL if that is no fewer

	// From model_calibrate.
	double byte_cost; // of a byte that crosses, for each nanosecond of latency
	double hop_ns; // the wait in a ring between CPUs
	double service_ns; // of a batch, through every component
};

// The model applied to a checked topology, which has one choice of parallelism. Its tasks are
// numbered by id, less one.
struct workload {
	const struct model *model;
	const struct graph *graph;
	double *work; // by task
	struct transfer {
		unsigned from, to;
		double bytes;
		double share; // of its subscription's tuples
	} * transfers;
	unsigned task_count, transfer_count;
};

struct workload workload_new(const struct model *model, const struct graph *graph);
void workload_free(struct workload *workload);

// Less is better. `seats` has one for each task.
double workload_score(const struct workload *workload, const unsigned *seats);
json_t *workload_placement(const struct workload *workload, const unsigned *seats);

// Fits the cost of crossing to the statistics of a trial with these seats.
void model_calibrate(struct model *model, const struct workload *workload, const unsigned *seats,
		     const json_t *apart);
