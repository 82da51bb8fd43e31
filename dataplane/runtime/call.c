// SPDX-License-Identifier: BSD-3-Clause
// The timing of callbacks.
#include "dataplane/runtime/call.h"

#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/trees.h"

struct call call_begin(gale_task *task)
{
	struct lcore *lcore = task_lcore(task);
	const struct call call = {
		.outer_nested_ns = lcore->nested_ns,
		.outer_task = gale_counter_get(&lcore->running),
		.emitted = gale_counter_get(&task->stats->emitted),
	};
	lcore->nested_ns = 0;
	gale_counter_set(&lcore->running, task->id);
	task->in_callback = true;
	task->began = gale_clock();
	return call;
}

bool call_end(gale_task *task, struct call *call, bool worked)
{
	struct lcore *lcore = task_lcore(task);
	if (task->emitted_in_call)
		streams_finish(task);
	if (task->trees)
		trees_settle(task);
	if (task->scratch.used)
		arena_reset(&task->scratch);

	task->in_callback = false;
	call->ended = gale_clock();
	const int64_t total = call->ended - task->began;
	call->own_ns = total - lcore->nested_ns;
	lcore->nested_ns = call->outer_nested_ns + total;
	gale_counter_set(&lcore->running, call->outer_task);
	if (call->own_ns >= STALL_THRESHOLD)
		stall_record(lcore, task->id, call->own_ns, call->ended);

	if (!worked && call->emitted == gale_counter_get(&task->stats->emitted))
		return false;
	task->worked = lcore->worked = true;
	gale_count(&task->stats->busy_ns, call->own_ns);
	gale_count(&lcore->stats.busy_ns, call->own_ns);
	return true;
}

void call_record_batch(gale_task *task, const struct call *call, unsigned rows, int64_t wait_ns)
{
	struct task_stats *stats = task->stats;
	gale_count(&stats->batches, 1);
	if (!gale_counter_get(&stats->first_at))
		gale_counter_set(&stats->first_at, task->began);
	gale_counter_set(&stats->last_at, call->ended);
	histogram_record(&stats->wait, wait_ns, 1);
	histogram_record(&stats->service, call->own_ns, 1);

	struct lcore_stats *lcore = &task_lcore(task)->stats;
	gale_count(&lcore->tuples, rows);
	histogram_record(&lcore->latency, wait_ns + call->own_ns, 1);
	histogram_record(&lcore->batch_rows, rows, 1);
}
