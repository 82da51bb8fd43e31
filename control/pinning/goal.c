// SPDX-License-Identifier: BSD-3-Clause
// Compares the samples of two placements.
#include "control/pinning/goal.h"

#include <stdlib.h>

#define LEAST_GAIN 1.02 // in the median
#define CLEAR_GAIN 1.1 // in every round

// With five samples a side, equal placements lose so few of the 25 pairs once in 63 comparisons.
enum { MOST_LOST_PAIRS = 2 };

static int ascending(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

double samples_ranked(const struct tune_samples *side, unsigned rank)
{
	struct tune_samples sorted = *side;
	qsort(sorted.samples, COMPARISON_ROUNDS, sizeof(double), ascending);
	return sorted.samples[rank];
}

bool tune_is_better(enum tune_goal goal, const struct tune_samples *before,
		    const struct tune_samples *after)
{
	const struct tune_samples *low = goal == GOAL_P999 ? after : before;
	const struct tune_samples *high = goal == GOAL_P999 ? before : after;
	unsigned lost = 0, clear_rounds = 0;
	for (unsigned i = 0; i < COMPARISON_ROUNDS; i++) {
		clear_rounds += high->samples[i] >= CLEAR_GAIN * low->samples[i];
		for (unsigned j = 0; j < COMPARISON_ROUNDS; j++)
			lost += low->samples[i] >= high->samples[j];
	}
	// If the machine's speed shifts between rounds, the better side loses pairs but still no
	// round.
	return clear_rounds == COMPARISON_ROUNDS ||
	       (lost <= MOST_LOST_PAIRS &&
		samples_median(high) >= LEAST_GAIN * samples_median(low));
}
