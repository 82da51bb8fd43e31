// SPDX-License-Identifier: BSD-3-Clause
// Builds the workload of any choice of parallelism from what trials measured. Every cost is in
// nanoseconds for each tuple that the spouts emit.
#pragma once

#include "control/pinning/workload.h"
#include "control/tune/trial.h"

struct tune_model {
	struct workload_model costs; // model_calibrate sets those from byte_cost on
	struct trial *together; // ran with every task on one CPU
	struct trial *narrow; // the same with the fewest tasks allowed; NULL if that is no fewer
};

// Applies the model to a checked topology, and so to one choice of parallelism.
struct workload workload_new(const struct tune_model *model, const gale_topology *topology);

// Fits the cost of crossing between CPUs to a trial that ran this plan.
void model_calibrate(struct tune_model *model, const struct workload *workload,
		     const struct plan *plan, const struct trial *apart);
