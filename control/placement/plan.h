// SPDX-License-Identifier: BSD-3-Clause
// Which lcore runs each task, and why.
#pragma once

#include <stdio.h>

#include "control/topology/topology.h"
#include "dataplane/runtime/engine.h"

struct placed {
	const struct component *component; // NULL for id 0, unused ids and tasks of other workers
	unsigned index; // among the component's tasks
	unsigned lcore; // an index into topology->cpus
	const char *reason;
};

struct plan {
	struct placed *tasks; // by task id
	uint32_t task_limit; // one past the highest id
	cpu_set_t io_cpus; // where I/O threads may run
};

// Places the tasks of a checked topology: all of them, or with `share` those of one worker. Returns
// false with the cause in gale_error.
bool plan_make(gale_topology *topology, const struct share *share, struct plan *plan);
// The same for the tuner: tasks weigh as much as their measured `work`, by id, and pins are
// ignored.
void plan_make_measured(gale_topology *topology, const double *work, struct plan *plan);
// Fills `lcores` for `count` tasks that are to replace those of a component, while all other tasks
// stay where `running` has them. Returns false if one is pinned to a CPU that has no lcore.
bool plan_rebalance(const gale_topology *topology, const struct plan *running,
		    const struct component *component, unsigned count, unsigned *lcores);
void plan_free(struct plan *plan);
void plan_print(const gale_topology *topology, const struct plan *plan, FILE *file);

// A placement is a JSON object with the CPU of each task, such as {"split": [0, 1], ...}. It sets
// parallelism as well. A placement file holds {"version": 1, "placement": PLACEMENT}.
json_t *plan_placement(const gale_topology *topology, const struct plan *plan);
bool placement_write(json_t *placement, FILE *file);
bool plan_save(const gale_topology *topology, const struct plan *plan, FILE *file); // does both
