// SPDX-License-Identifier: BSD-3-Clause
// What tuning improves, and when a difference between two placements is more than noise.
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum tune_goal { GOAL_THROUGHPUT, GOAL_P999 };

enum { COMPARISON_ROUNDS = 5 };

struct tune_samples {
	json_t *placement; // {component: [cpu, ...]}
	double samples[COMPARISON_ROUNDS]; // tuples a second, or nanoseconds; by round
};

// Whether `after` beats `before` so often, and by so much, that it is not chance.
bool tune_is_better(enum tune_goal goal, const struct tune_samples *before,
		    const struct tune_samples *after);

double samples_ranked(const struct tune_samples *side, unsigned rank); // 0 is the least

static inline double samples_median(const struct tune_samples *side)
{
	return samples_ranked(side, COMPARISON_ROUNDS / 2);
}
