// SPDX-License-Identifier: BSD-3-Clause
// Makes and removes edges, before the lcores start or while they are parked.
#pragma once

#include "dataplane/runtime/engine.h"

// The edges into the component's tasks, and those that carry verdicts to them.
void wire_component(struct engine *engine, const struct component *component);

// The edges of one subscription. A custom grouping that refuses aborts the run.
void wire_subscription(struct engine *engine, const struct subscription *subscription);
void unwire_subscription(struct engine *engine, const struct subscription *subscription);

// The edges from the ackers to a component's tasks.
void wire_verdicts(struct engine *engine, const struct component *component);

// Removes all edges that a task still has.
void unwire_task(gale_task *task);
