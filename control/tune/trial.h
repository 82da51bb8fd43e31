// SPDX-License-Identifier: BSD-3-Clause
// Runs a topology for a moment, in a child process that has no effect outside, and measures it.
#pragma once

#include "control/topology/topology.h"
#include "control/tune/tune.h"

// The child writes its results here, in memory that it shares with its parent.
struct trial {
	gale_topology *topology; // that was run; its ids and numbers index the arrays below
	char error[4096]; // why the run failed, or empty
	double tuples, seconds; // what the spouts emitted, and the time from the first to the last
	double busiest; // the greatest share of its time that an lcore was busy
	double p999_ns; // the worst latency of an lcore, or from arrival to a sink
	double queue_wait_ns, service_ns; // the means over all batches

	// These are for each tuple that the spouts emitted.
	double work_ns[MAX_TASKS + 1]; // by task id
	double traffic[]; // tuples, by subscription number
};

// Loads and checks the topology, and leaves any error in it. `placement` replaces its own, and
// `machine` saves discovering this one again. Either may be NULL.
gale_topology *trial_load(const struct tune_request *request, const json_t *placement,
			  const struct machine *machine);

// Returns false, with the reason in gale_error, if a trial would have effects outside Gale that
// cannot be left out.
bool trial_is_possible(gale_topology *topology);

// Returns NULL, with the cause on the heap in *error, if the trial fails or emits no tuple.
struct trial *trial_run(const struct tune_request *request, const json_t *placement,
			const struct machine *machine, char **error);
void trial_free(struct trial *trial); // accepts NULL
