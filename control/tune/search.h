// SPDX-License-Identifier: BSD-3-Clause
// Looks for the parallelism and the placements for which the model predicts the best results.
#pragma once

#include "control/tune/model.h"

struct tune_candidate {
	json_t *placement;
	double score; // less is better
};

void candidates_sort(struct tune_candidate *candidates, unsigned count); // the best first

// Fills `best` with different placements for the checked topology, the best first, and returns how
// many there are. The caller releases each placement.
unsigned search_placements(const struct tune_request *request, const struct tune_model *model,
			   const gale_topology *topology, struct tune_candidate *best,
			   unsigned room);

// Returns a copy of the placement `base`, which may be NULL, that gives `tasks` tasks to every
// component whose parallelism may vary, or the most that it may have. With 0 each keeps its number.
// The tasks of those components are all on the first lcore.
json_t *search_uniform(const gale_topology *topology, json_t *base, unsigned tasks);
