// SPDX-License-Identifier: BSD-3-Clause
// Looks for placements with a low workload_score, by simulated annealing.
#pragma once

#include "control/pinning/workload.h"

struct anneal_settings {
	// At first, a step that makes the score worse by this share is often accepted. A low value
	// keeps the search near the plan that it starts from.
	double temperature;
	unsigned short *random; // the state for erand48
	// Gets the first plan and each that is tried. It returns the score, or a worse one.
	double (*visit)(void *context, const struct plan *plan, double score);
	void *context;
	const bool *movable; // by task id; NULL if every task is
};

// Changes the lcores of `plan`, and leaves it wherever the search ended.
void anneal_plan(const struct workload *workload, struct plan *plan,
		 struct anneal_settings settings);
