// SPDX-License-Identifier: BSD-3-Clause
// Running a topology for a moment, in a child process that leaves no trace outside.
#pragma once

#include "control/topology/topology.h"
#include "control/tune/tune.h"

// Loads and checks the topology. `placement` (or NULL) replaces its own, and `machine` (or NULL)
// saves discovering this one again. A fault is left in the topology.
gale_topology *trial_load(const struct tune_request *request, const json_t *placement,
			  const struct machine *machine);

// False, with the reason in gale_error, if no trial could be both harmless and true.
bool trial_is_possible(gale_topology *topology);

// The statistics of a trial, or {error: text}.
json_t *trial_run(const struct tune_request *request, const json_t *placement,
		  const struct machine *machine);
