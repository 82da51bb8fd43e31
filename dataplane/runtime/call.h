// SPDX-License-Identifier: BSD-3-Clause
// Brackets every callback on an lcore, to time it and to settle its trees. Callbacks nest, because
// a batch for a task on the same lcore is executed at once; each is charged only its own time.
#pragma once

#include "dataplane/runtime/lcore.h"

struct call {
	int64_t outer_nested_ns;
	uint64_t outer_task;
	uint64_t emitted;
	int64_t own_ns, ended; // from call_end
};

struct call call_begin(gale_task *task);

// `worked` makes the time count as busy, as emitting does. Returns whether either was so.
bool call_end(gale_task *task, struct call *call, bool worked);

// For a callback that no rows caused, so that what it emits has its origin now.
static inline struct call call_begin_fresh(gale_task *task)
{
	const struct call call = call_begin(task);
	task_lcore(task)->origin = task->began;
	return call;
}

// Records a batch that a callback, just ended, has executed or produced.
void call_record_batch(gale_task *task, const struct call *call, unsigned rows, int64_t wait_ns);
