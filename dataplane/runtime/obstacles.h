// SPDX-License-Identifier: BSD-3-Clause
// Whether a component's tasks can be replaced with `count` new ones. Each call returns NULL if they
// can, and otherwise the reason, as constant text.
#pragma once

#include "dataplane/runtime/engine.h"

const char *replace_obstacle(const struct engine *engine, const struct component *component,
			     unsigned count);

// What only the tasks themselves show, which may be read only while the lcores are parked.
const char *replace_obstacle_while_parked(const struct engine *engine,
					  const struct component *component, unsigned count);
