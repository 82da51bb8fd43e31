// SPDX-License-Identifier: BSD-3-Clause
// The calls in an aggregate's `compute`. An argument that is an expression becomes a field whose
// name is its text, and a stage before the aggregate computes it.
#pragma once

#include "plan.h"

// Takes a call apart. It gives at most MAX_ARGUMENTS + 1 arguments. False if it refused the
// topology.
bool call_split(gale_node *node, const char *option, const char *text, const char **function,
		gale_list *arguments);

// Inserts that stage, if any argument needs it. False if it refused the topology.
bool calls_declare_arguments(struct aggregate_plan *plan, gale_node *node);
