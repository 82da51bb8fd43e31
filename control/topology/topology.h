// SPDX-License-Identifier: BSD-3-Clause
// Building and checking a topology: what the rest of control/ adds to gale/topology.h.
#pragma once

#include "dataplane/graph/node.h"

// Gives the builder calls that follow a place, for their errors. NULL for none.
void topology_at(gale_topology *topology, const char *place);
void topology_rename(gale_topology *topology, const char *name);

extern const gale_option_table settings_table;

// Parses the settings, and derives the CPUs and the graph's limits from them.
bool settings_resolve(gale_topology *topology);

// Refuses a topology that would write a file which it also reads, or would write one file twice.
bool files_check(gale_topology *topology);
