// SPDX-License-Identifier: BSD-3-Clause
// The memory budget of a worker. Components reserve state from it, and may be refused
// (gale/memory.h). The engine's own buffers are never refused, because rows that were emitted must
// go somewhere. They are bounded instead: each edge has a share, and applies back-pressure beyond
// it.
#pragma once

#include "dataplane/runtime/engine.h"

// Any thread may call these three.
void budget_add_buffer(struct engine *engine, size_t bytes);
void budget_remove_buffer(struct engine *engine, size_t bytes);
bool budget_is_exceeded(const struct engine *engine);

// Counts the fixed buffers of the lcores, tasks and edges that the graph has now.
void budget_count_fixed(struct engine *engine);

// The least budget on which this worker's part of a graph can run. `share` may be NULL.
size_t budget_least(const struct graph *graph, const struct share *share, unsigned lcore_count);
size_t budget_least_edge_bytes(const struct graph *graph);

// Whether what is free of the budget is enough for a component to have so many tasks.
bool budget_fits_tasks(const struct engine *engine, const struct component *component,
		       unsigned count);

// How many edges a subscription has among these numbers of tasks; see grouping_joins.
size_t budget_pair_count(const struct subscription *subscription, size_t senders, size_t targets);

// The bytes of batches that each edge of a subscription may have in its ring.
size_t budget_ring_bytes(const struct engine *engine, const struct subscription *subscription);
