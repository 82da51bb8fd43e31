// SPDX-License-Identifier: BSD-3-Clause
// Chooses the next placement to try on a running topology.
#pragma once

#include "control/pinning/sampler.h"
#include "control/pinning/workload.h"

struct proposal_request {
	const struct monitor *monitor;
	enum tune_goal goal;
	const struct plan *running;
	const struct live_sample *measured; // with that placement
	const struct plan *tried; // none of these is proposed again
	unsigned tried_count;
};

// Returns the best placement that is a few moves away, and sets *gain to the factor by which it
// should be better. That is 1 if the result is the running one. Hold shape_lock.
struct plan proposal_make(const struct proposal_request *request, double *gain);
// The same for a given workload. It needs neither `monitor` nor `measured`.
struct plan proposal_search(const struct proposal_request *request, const struct workload *workload,
			    double *gain);

// Whether two plans for the same tasks have the task with this id on different CPUs.
static inline bool plans_differ_at(const gale_topology *topology, const struct plan *a,
				   const struct plan *b, uint32_t id)
{
	return topology->cpus[a->tasks[id].lcore] != topology->cpus[b->tasks[id].lcore];
}

struct plan plan_copy(const struct plan *plan);
