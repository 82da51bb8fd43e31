// SPDX-License-Identifier: BSD-3-Clause
// Bolts that do less for a row than it costs to send it to another core run faster on one lcore.
// The planner cannot know that of a plugin, and the cost changes as a hypervisor moves the CPUs. So
// a run whose placement the user has left to Gale tries both, and keeps the faster.
#pragma once

#include "control/pinning/experiment.h"

// Start with a zeroed one.
struct one_core {
	struct experiment *experiment;
	bool gathered; // all tasks are on one lcore, outside a trial
	bool retired; // someone else has decided where tasks run
	int64_t next_trial, interval; // next_trial is 0 while no trial's result holds
	double spread_rate; // the spouts' tuples a nanosecond, when the plan last ran
	unsigned slow_samples; // how many in a row have shown that the run has slowed
};

// Call it SAMPLES_PER_SECOND times a second, on the observer's thread.
void one_core_tick(struct one_core *choice, struct monitor *monitor);

// Puts the tasks back where the planner had them, and makes no more trials.
void one_core_retire(struct one_core *choice);
