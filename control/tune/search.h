// SPDX-License-Identifier: BSD-3-Clause
// Looks for the parallelism and placements that the model expects most of.
#pragma once

#include "control/tune/model.h"

// Up to `count` unlike placements for the checked topology `written`, the most promising first.
json_t *search_placements(const struct tune_request *request, const struct model *model,
			  const gale_topology *written, unsigned count);

// A copy of the placement `together` in which every component that may vary has one task, or NULL
// if none has more.
json_t *search_narrowest(const struct model *model, const gale_topology *written,
			 const json_t *together);
