// SPDX-License-Identifier: BSD-3-Clause
// Measures a running topology over short periods. A sample is valid only until the next rebalance,
// since it is indexed by task id.
#pragma once

#include "control/observe/monitor.h"

// What happened in one period, or since the start. The arrays are on the heap.
struct live_sample {
	double ns, paused_ns;
	double tuples; // emitted by the spouts
	double lost; // packets that ports dropped, and tuples that edges shed
	double p999_ns; // the worst latency of an lcore, or from arrival to a sink
	struct live_task {
		double busy_ns, tuples, batches;
		double held_ns; // of a spout: back-pressured, or waiting for acks
	} * tasks; // by id
	struct live_lcore {
		double busy_ns, preempted_ns;
		double running_ns; // its thread's CPU time
		double idle_ns; // of its CPU
	} * lcores;
	double *sent; // tuples on each edge, in the order of the tasks' ids and their outputs
	unsigned task_limit, lcore_count, edge_count;
};

struct live_sampler {
	struct monitor *monitor;
	struct live_sample totals; // at the end of the last period
	struct histogram *latencies; // then: each lcore's, and last that from arrival to sink
};

// Hold shape_lock for these two. The first begins a period, and forgets any that had begun. The
// second ends it and begins the next.
void live_sampler_restart(struct live_sampler *sampler);
struct live_sample live_sampler_take(struct live_sampler *sampler);
void live_sampler_free(struct live_sampler *sampler);

// Adds `part` times `factor` to `total`, which may be zeroed. p999_ns is left alone.
void live_sample_add(struct live_sample *total, const struct live_sample *part, double factor);
void live_sample_free(struct live_sample *sample);

// These are shares of the period.
double live_sample_load(const struct live_sample *sample, unsigned lcore); // see lcore_load
// What other threads would take of the lcore's CPU, if the lcore wanted all of it.
double live_sample_taken(const struct live_sample *sample, unsigned lcore);
