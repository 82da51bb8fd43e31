// SPDX-License-Identifier: BSD-3-Clause
// Finds a better placement (docs/tuning.md): measure, search a model, then try the best for real.
// Trials are forked, so the caller must have no other thread and must not have started a topology.
#pragma once

#include <jansson.h>

#include <gale/base.h>

enum goal { GOAL_THROUGHPUT, GOAL_P999 };

enum { FINAL_ROUNDS = 5 };

struct tune_request {
	gale_topology *(*load)(const void *context); // a new copy each time, not yet checked
	const void *context;
	enum goal goal;
	int64_t trial_ns;
	FILE *progress;
};

struct contender {
	json_t *placement; // {component: [cpu, ...]}
	double samples[FINAL_ROUNDS]; // tuples a second, or nanoseconds; by round
};

struct tune_result {
	struct contender before, after; // after.placement is NULL if there was nothing else to try
	bool improved; // by more than noise
	char *error;
	bool refused; // the topology is at fault, not a run
};

bool tune(const struct tune_request *request, struct tune_result *result);
void tune_result_free(struct tune_result *result);

// Whether `after` beats `before` in so many of their pairs, and by so much, that it is not chance.
bool tune_is_better(enum goal goal, const struct contender *before, const struct contender *after);

double contender_ranked(const struct contender *contender, unsigned rank); // 0 is the least

static inline double contender_median(const struct contender *contender)
{
	return contender_ranked(contender, FINAL_ROUNDS / 2);
}
