// SPDX-License-Identifier: BSD-3-Clause
// Which lcore runs each task, and why.
#pragma once

#include <stdio.h>

#include "control/topology/topology.h"
#include "dataplane/runtime/engine.h"

struct placed {
	const struct component *component; // NULL for id 0, gaps and tasks of other workers
	unsigned index;
	unsigned lcore; // an index into topology->cpus
	const char *reason;
};

struct plan {
	struct placed *tasks; // by id
	uint32_t task_limit;
	cpu_set_t io_cpus;
};

// For a checked topology; `share` may be NULL. False with the cause in gale_error.
bool plan_make(gale_topology *topology, const struct share *share, struct plan *plan);
void plan_free(struct plan *plan);
void plan_print(const gale_topology *topology, const struct plan *plan, FILE *file);

// A placement file is JSON: {"version": 1, "placement": {"split": [0, 1], ...}}, the CPU of each
// task of each component. It sets parallelism as well, and overrides the topology's own.
bool plan_save(const gale_topology *topology, const struct plan *plan, FILE *file);
json_t *plan_placement(const gale_topology *topology, const struct plan *plan); // that member
bool placement_write(json_t *placement, FILE *file);
