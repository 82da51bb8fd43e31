// SPDX-License-Identifier: BSD-3-Clause
// A spout's life: activation, next, and the flush and end that follow its last tuple.
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"

static void follow_activation(gale_task *task, bool active)
{
	if (task->active == active)
		return;
	task->active = active;
	task_unwait(task);
	task_call(task, active ? task->type->activate : task->type->deactivate);
}

// Returns whether the spout may start no more trees, and counts the time for which that is so.
static bool is_throttled(gale_task *task)
{
	const int64_t now = task_lcore(task)->now;
	if (task->throttled_at && now > task->throttled_at)
		gale_count(&task->stats->throttled_ns, now - task->throttled_at);
	task->throttled_at = gale_track_room(task) ? 0 : now;
	return task->throttled_at;
}

void spout_poll(gale_task *task)
{
	if (task->frozen)
		return;
	const struct engine *engine = task->engine;
	const bool stopping = atomic_load_explicit(&engine->stopping, memory_order_relaxed);
	follow_activation(task,
			  !stopping && atomic_load_explicit(&engine->active, memory_order_relaxed));

	if (stopping) {
		task->timeline.stop_cut |= task->next != GALE_DONE;
		if (!task_step(task, &task->flush, task->type->flush))
			return;
	} else if (task->next != GALE_DONE) {
		const bool throttled = is_throttled(task);
		if (!task->active || !task_takes_input(task) || throttled ||
		    barrier_delays_start(engine->barriers, task) ||
		    !task_step(task, &task->next, task->type->next))
			return;
	}

	// The end can be sent only once all trees are resolved, so a flush must first make windows
	// release theirs. It waits until the others are resolved, since one of those may be
	// replayed.
	const bool resolved = !task->trees || !trees_await_verdicts(task);
	if (engine->barriers && (stopping || resolved) && barrier_delays_end(task, stopping))
		return;
	if (resolved)
		task_end(task);
	else
		task_mark(task, stopping || trees_all_parked(task) ? MARKER_FLUSH : MARKER_DRAIN);
}
