// SPDX-License-Identifier: BSD-3-Clause
// Merges the inputs of a bolt by event time, where the order of its rows matters. The next row is
// the earliest of those at the heads of the edges, and a tie goes to the first edge. An empty edge
// is waited for until its watermark shows that it has nothing earlier, so the order depends only on
// the input, and not on batches or on the speed of the senders.
#pragma once

#include "dataplane/runtime/task.h"

struct merge *merge_new(const struct component *component); // release it with free

// In each turn of such a bolt: executes the rows whose order is known.
void merge_inputs(gale_task *task);
