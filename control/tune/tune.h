// SPDX-License-Identifier: BSD-3-Clause
// Finds a better placement (docs/reference/tuning.md): measure, search a model, then try the best
// for real. Trials are forked, so the caller must have no other thread and must not have started a
// topology.
#pragma once

#include <gale/base.h>

#include "control/pinning/goal.h"

struct tune_request {
	gale_topology *(*load)(const void *context); // returns a new, unchecked copy each time
	const void *context;
	enum tune_goal goal;
	int64_t trial_ns;
};

struct tune_result {
	struct tune_samples before,
		after; // after.placement is NULL if there was nothing else to try
	bool improved; // by more than noise
	char *error;
	bool refused; // the error is in the topology, and not in a trial
};

// Reports its progress on the standard error.
bool tune(const struct tune_request *request, struct tune_result *result);
void tune_result_free(struct tune_result *result);
