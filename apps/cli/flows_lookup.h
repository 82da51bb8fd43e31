// SPDX-License-Identifier: BSD-3-Clause
// The options --lookup and --lookup-option.
#pragma once

#include <gale/topology.h>

#include "apps/cli/cli.h"

// Adds a chain of lookup bolts after `source`, one for each --lookup. Returns the name of the last
// component of the chain, or NULL after it has printed an error.
const char *flows_add_lookups(const cli_call *call, gale_topology *topology, const char *source);

// If there are tables, this checks the finished topology, so that a message which names one of a
// table's options can be followed by how to set it. Returns false after it has printed an error.
bool flows_check_lookups(const cli_call *call, gale_topology *topology);
