// SPDX-License-Identifier: BSD-3-Clause
// The input side of a task: taking rows from its edges, and executing them.
#pragma once

#include "dataplane/runtime/task.h"

// Gives the edge's consumer rows in its own layout, and returns how many it took. `queued_at` is 0
// in a direct call from the producer, whose tokens then come from trees_share_roots.
unsigned bolt_execute(struct edge *edge, const char *rows, struct token *tokens, unsigned count,
		      int64_t queued_at);

char *bolt_inbox(gale_task *task, size_t size);

// Executes the edge's oldest batch. False if there is none, or if the bolt left some of its rows.
bool bolt_take_batch(struct edge *edge);
// Acts on the markers of the edge's current batch, whose rows are all executed, and releases it.
void bolt_finish_batch(struct edge *edge);
void bolt_poll(gale_task *task);
