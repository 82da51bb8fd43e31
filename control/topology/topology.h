// SPDX-License-Identifier: BSD-3-Clause
// The functions for building and checking a topology that only control/ and the command need.
#pragma once

#include "dataplane/graph/node.h"

// Sets the "file:line" that errors in the following builder calls are reported at; NULL for none.
void topology_at(gale_topology *topology, const char *place);
void topology_rename(gale_topology *topology, const char *name);

extern const gale_option_table settings_table;

// Parses the settings, and derives the CPUs and the graph's limits from them.
bool settings_resolve(gale_topology *topology);

// cpus.c. Only the width is of use if the settings name the CPUs or the lcores.
void cpus_choose(gale_topology *topology);
unsigned cpus_default_width(const gale_topology *topology);
// How many of the last lcores get no task by default, so that other threads have their CPUs.
unsigned cpus_spare(const gale_topology *topology);
// Once pins and devices are known, drops the lcores that the cgroup's CPU quota has no time for.
void cpus_keep_within_quota(gale_topology *topology);

// Refuses a topology that would write a file which it also reads, or would write one file twice.
bool files_check(gale_topology *topology);
