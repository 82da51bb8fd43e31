// SPDX-License-Identifier: BSD-3-Clause
// Replaces the tasks of a running bolt with another number of them.
#pragma once

#include "dataplane/runtime/engine.h"

// Prepares `count` new tasks, for the lcores with these indexes; lets the edges around the old ones
// drain; then, with the lcores parked, moves their state and rewires. On the control thread.
// Returns NULL, or why nothing was changed, as constant text.
const char *replace_tasks(struct engine *engine, struct component *component, unsigned count,
			  const unsigned *lcores);
