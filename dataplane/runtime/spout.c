// SPDX-License-Identifier: BSD-3-Clause
// A spout's life: activation, next, and the flush and end that follow its last tuple.
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/trees/trees.h"

static void follow_activation(gale_task *task, bool active)
{
	if (task->active == active)
		return;
	task->active = active;
	task_unwait(task);
	task_call(task, active ? task->type->activate : task->type->deactivate);
}

void spout_poll(gale_task *task)
{
	const struct engine *engine = task->engine;
	const bool stopping = atomic_load_explicit(&engine->stopping, memory_order_relaxed);
	follow_activation(task,
			  !stopping && atomic_load_explicit(&engine->active, memory_order_relaxed));

	if (stopping) {
		if (!task_step(task, &task->flush, task->type->flush))
			return;
	} else if (task->next != GALE_DONE) {
		if (!task->active || !task_takes_input(task) || !gale_track_room(task) ||
		    !task_step(task, &task->next, task->type->next))
			return;
	}

	// The flush comes first, so that windows release the trees that they hold. The end follows
	// once those are resolved; the other order would deadlock.
	if (task->trees && trees_pending(task))
		task_mark_flushed(task);
	else
		task_end(task);
}
