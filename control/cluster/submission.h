// SPDX-License-Identifier: BSD-3-Clause
// From a topology file to a package and a plan for the scheduler, and back.
//
// The plan begins as what the user asked for:
//
//   {workers, cores: for each worker, parallelism: {COMPONENT: N}, place: {COMPONENT: [labels]},
//    apart: [COMPONENT], state, checkpoint, forget: [COMPONENT]}
//
// Since it fixes the topology's width, every process that loads the package with that plan numbers
// the tasks alike.
#pragma once

#include "control/cluster/record.h"
#include "control/topology/yaml/load.h"

// These return a topology that has been checked, so see gale_error. `cpus` may be NULL. The
// options that do not apply on a cluster become keys of the plan's `ignored`, if it has one.
gale_topology *submission_load(const char *path, const load_options *options, json_t *plan,
			       const json_t *cpus);
// Loads an unpacked package, with the manifest that package_unpack returned for `folder`.
gale_topology *submission_reload(const json_t *manifest, const char *folder, json_t *plan,
				 const json_t *cpus);

// Fills in the parts of the plan that only a first load can tell: the file's number of workers,
// how many tasks read each port, and the whole path of the state. False after refusing the
// topology.
bool submission_complete(gale_topology *topology, json_t *plan);

// Adds what the scheduler needs to know of the topology (schedule.h), `live`, and `prints`:
// whether any result may go to standard output.
void submission_describe(const gale_topology *topology, json_t *plan);

// Builds the package. Loading `path` must have filled `options->files`.
bool submission_pack(const char *path, const load_options *options, gale_buffer *package,
		     char **error);
