// SPDX-License-Identifier: BSD-3-Clause
// The options --lookup and --lookup-option.
#pragma once

#include "apps/cli/flows.h"

// Adds a lookup bolt for each --lookup. Returns false after it has printed an error.
bool flows_add_lookups(struct flows_chain *chain);

// If there are tables, this checks the finished topology, so that a message which names one of a
// table's options can be followed by how to set it. Returns false after it has printed an error.
bool flows_check_lookups(const cli_call *call, gale_topology *topology);
