// SPDX-License-Identifier: BSD-3-Clause
// A spout's life: activation, next, and the flush and end that follow its last tuple.
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/stream.h"
#include "dataplane/runtime/trees/trees.h"

// How long a spout that emits a few rows a call is called again before they are sent.
#define TURN (20 * GALE_MICROSECOND)

// Reading the clock takes longer than a quick call. Should calls suddenly take all of
// CALLBACK_BUDGET, this many still end within a millisecond.
enum { CALLS_PER_CLOCK = 4 };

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

static bool is_interrupted(const gale_task *task)
{
	const struct engine *engine = task->engine;
	return task->blocked_edges ||
	       atomic_load_explicit(&engine->stopping, memory_order_relaxed) ||
	       atomic_load_explicit(&engine->halted, memory_order_relaxed);
}

// A spout may emit one tuple a call, as Storm's do. Its calls then count as one callback, so that
// their rows make a batch. That ends as soon as the spout has nothing more, and so a row waits only
// for others that are ready too.
static gale_step take_turn(gale_task *task)
{
	gale_step (*const next)(gale_task * task) = task->type->next;
	const gale_counter *emitted = &task->stats->emitted;
	const uint64_t none = 0, *pending = task->trees ? &task->trees->roots.pending : &none;
	const uint64_t room = gale_track_room(task), pending_before = *pending;
	for (unsigned calls = 1;; calls++) {
		const uint64_t before = gale_counter_get(emitted);
		const gale_step step = next(task);
		const uint64_t rows = gale_counter_get(emitted) - before;
		if (step != GALE_BUSY || !rows || rows > FEW_ROWS || !task->coalesces ||
		    *pending - pending_before >= room || is_interrupted(task))
			return step;
		if ((calls < CALLS_PER_CLOCK || calls % CALLS_PER_CLOCK == 0) &&
		    gale_clock() - task->began >= TURN)
			return step;
		if (task->scratch.used)
			arena_reset(&task->scratch);
		task->set_timer = false;
	}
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
		    barrier_delays_start(engine->barriers, task))
			return;
		const bool done = task_step(task, &task->next, take_turn);
		if (!task->timeline.read_since)
			timeline_begin_spout(task);
		if (!done)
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
