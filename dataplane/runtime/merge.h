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

bool merge_is_waiting(const gale_task *task); // for an edge that may have an earlier row

// Whether the task may take more batches off its rings than it can execute. Any bolt may ask.
bool merge_may_read_ahead(const gale_task *task);

// Acks the trees of a batch's rows from `first` on, which a checkpoint will have.
void merge_ack_waiting(gale_task *task, struct batch *batch, unsigned first);
