// SPDX-License-Identifier: BSD-3-Clause
// Finds a better placement (docs/tuning.md): measure, search a model, then try the best for real.
// Trials are forked, so the caller must have no other thread and must not have started a topology.
#pragma once

#include <jansson.h>

#include <gale/base.h>

enum tune_goal { GOAL_THROUGHPUT, GOAL_P999 };

enum { COMPARISON_ROUNDS = 5 };

struct tune_request {
	gale_topology *(*load)(const void *context); // returns a new, unchecked copy each time
	const void *context;
	enum tune_goal goal;
	int64_t trial_ns;
};

struct tune_samples {
	json_t *placement; // {component: [cpu, ...]}
	double samples[COMPARISON_ROUNDS]; // tuples a second, or nanoseconds; by round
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

// Whether `after` beats `before` so often, and by so much, that it is not chance.
bool tune_is_better(enum tune_goal goal, const struct tune_samples *before,
		    const struct tune_samples *after);

double samples_ranked(const struct tune_samples *side, unsigned rank); // 0 is the least

static inline double samples_median(const struct tune_samples *side)
{
	return samples_ranked(side, COMPARISON_ROUNDS / 2);
}
