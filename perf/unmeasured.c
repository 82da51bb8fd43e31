// SPDX-License-Identifier: BSD-3-Clause
// Linked with --wrap into gale-unmeasured, a copy of the command that neither times callbacks nor
// samples them, so that perf/cases/observe.py can show what measuring costs.
#include "control/observe/observer.h"
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/trees.h"

#define WRAPPER(function) __typeof__(function) __wrap_##function
WRAPPER(call_begin);
WRAPPER(call_end);
WRAPPER(call_record_batch);
WRAPPER(stall_sample_usage);
WRAPPER(stall_record);
WRAPPER(observer_start);

struct call __wrap_call_begin(gale_task *task)
{
	task->in_callback = true;
	task->began = task_lcore(task)->now;
	return (struct call){ .emitted = gale_counter_get(&task->stats->emitted) };
}

bool __wrap_call_end(gale_task *task, struct call *call, bool worked)
{
	if (task->emitted_in_call)
		streams_finish(task);
	if (task->trees)
		trees_settle(task);
	if (task->scratch.used)
		arena_reset(&task->scratch);
	task->in_callback = false;
	worked |= call->emitted != gale_counter_get(&task->stats->emitted);
	task->worked |= worked;
	task_lcore(task)->worked |= worked;
	return worked;
}

void __wrap_call_record_batch(gale_task *task, const struct call *call, unsigned rows,
			      int64_t wait_ns)
{
	(void)task, (void)call, (void)rows, (void)wait_ns;
}

void __wrap_stall_sample_usage(struct lcore *lcore, int64_t now)
{
	lcore->usage.at = now;
}

void __wrap_stall_record(struct lcore *lcore, uint32_t task, int64_t ns, int64_t now)
{
	(void)lcore, (void)task, (void)ns, (void)now;
}

bool __wrap_observer_start(struct observer *observer)
{
	(void)observer;
	return true;
}
