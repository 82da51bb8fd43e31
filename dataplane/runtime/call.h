// SPDX-License-Identifier: BSD-3-Clause
// Every callback on an lcore runs between call_begin and call_end, which time it and then send its
// updates to the ackers. Callbacks nest, because a batch for a task on the same lcore is executed
// at once; each is charged only its own time.
#pragma once

#include "dataplane/runtime/lcore.h"

struct call {
	int64_t outer_nested_ns;
	uint64_t outer_task;
	uint64_t emitted;
	int64_t own_ns, ended; // from call_end
};

struct call call_begin(gale_task *task);

// The time counts as busy if `worked` is set or the callback emitted. Returns whether it counted.
bool call_end(gale_task *task, struct call *call, bool worked);

// For a callback that has no input rows: the latency of what it emits is measured from now.
static inline struct call call_begin_fresh(gale_task *task)
{
	const struct call call = call_begin(task);
	task_lcore(task)->origin = task->began;
	return call;
}

// After call_end: adds the batch that the callback executed or produced to the statistics.
void call_record_batch(gale_task *task, const struct call *call, unsigned rows, int64_t wait_ns);
