// SPDX-License-Identifier: BSD-3-Clause
// Makes and frees tasks, and runs a task's turn on its lcore: blocked output first, then trees,
// timers and new work.
#include "dataplane/runtime/task.h"

#include <sys/param.h>
#include <sys/random.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/thread.h"
#include "dataplane/runtime/arrival.h"
#include "dataplane/runtime/bolt.h"
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/carry.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/merge.h"
#include "dataplane/runtime/report.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"

// How long a partial batch may wait behind a producer that stays busy.
#define LINGER (50 * GALE_MICROSECOND)

// A bolt gets this many rows at a time until it has shown that it is quick; see adjust_slice.
enum { FIRST_SLICE = 64 };

gale_task *task_new(struct engine *engine, const struct component *component, gale_task_range peers,
		    unsigned index, bool remote)
{
	gale_task *task = alloc_lines(sizeof *task);
	task->engine = engine;
	task->component = component;
	task->type = component->type;
	task->id = peers.first + index;
	task->index = index;
	task->peers = peers;
	task->remote = remote;
	task->slice = remote || is_spout(component) ? GALE_BATCH_MAX : FIRST_SLICE;
	if (remote)
		return task;

	task->state = alloc_lines(task->type->state_size);
	task->stats = alloc_lines(sizeof *task->stats);
	task->stores = alloc_lines(sizeof *task->stores);
	task->next = GALE_BUSY;
	task->resume = GALE_DONE;
	task->flush = task->type->flush ? GALE_BUSY : GALE_DONE;
	task->markers_pending = true; // a bolt that no task sends to ends at once
	task->wake_at = task->tick_at = NEVER;
	task->warned_at = INT64_MIN;
	task->watermark.ns = task->promised.ns = INT64_MIN;
	timeline_init(&task->timeline);
	task->reloads = atomic_load(&engine->reloads);
	if (getrandom(&task->random, sizeof task->random, 0) < 0)
		abort(); // it cannot fail for so few bytes
	pthread_mutex_init(&task->report_lock, NULL);

	// A copy of a frame could not take over its mbuf.
	task->coalesces = !(component->traits & GALE_LEAVES_VIEWS);
	task->sink = component != engine->graph->acker;
	task->streams = gale_alloc(component->output_count + 1, sizeof *task->streams);
	for (unsigned i = 0; i < component->output_count; i++) {
		stream_init(&task->streams[i], task, &component->outputs[i]);
		task->sink &= !component->outputs[i].subscriber_count;
	}
	if (component->tracked)
		stream_init(task_updates(task), task, &component->updates);
	task_updates(task)->internal = true;
	task->carry = carry_new(task);
	task->merge = component->merges ? merge_new(component) : NULL;
	// Holds also keep the event time of rows, so a bolt that carries it has them too.
	if (component->tracked || component->traits & GALE_TRACKED || component->carries)
		task->trees = trees_new(task);
	return task;
}

bool task_open(gale_task *task)
{
	task->opened = true;
	task->began = gale_clock();
	gale_tick_every(task, task->component->tick);
	task->opening = true;
	const bool opened = !task->type->open || task->type->open(task);
	task->opening = false;
	stores_finish_open(task);
	return opened || gale_abort(task, "could not start");
}

void task_close(gale_task *task)
{
	if (task->opened && task->type->close)
		task->type->close(task);
	task->opened = false;
}

// A task owns the edges that it sends on.
void task_free(gale_task *task)
{
	for (unsigned i = 0; i < task->output_count; i++)
		edge_free(task->outputs[i]);
	if (!task->remote) {
		for (unsigned i = 0; i <= task->component->output_count; i++)
			stream_destroy(&task->streams[i]);
		if (task->discard)
			stream_destroy(task->discard);
		stores_free(task);
		trees_free(task);
		carry_free(task->carry);
		timeline_free(&task->timeline);
		reports_free(task);
		arrival_free_ports(task);
		pthread_mutex_destroy(&task->report_lock);
	}
	arena_free(&task->scratch);
	void *owned[] = { task->merge,   task->outputs, task->inputs, task->verdicts, task->streams,
			  task->discard, task->inbox,   task->stats,  task->state,    task };
	for (size_t i = 0; i < GALE_COUNT(owned); i++)
		free(owned[i]);
}

// A task between lcores needs no waking: the one that adopts it polls it.
void task_notify(gale_task *task)
{
	full_fence();
	struct lcore *lcore = task_lcore(task);
	if (lcore)
		lcore_wake(lcore);
	else if (task->remote && !task->component)
		barriers_notify(task->engine->barriers);
	else if (task->remote)
		task->engine->share.notify(task->engine->share.context, task);
}

void task_mark(gale_task *task, enum marker marker)
{
	if (marker & MARKERS_OF_ENDING) {
		if (marker <= task->ending_sent)
			return;
		task->ending_sent = marker;
		timeline_report_stop(task);
	}
	for (unsigned i = 0; i < task->output_count; i++) {
		struct edge *edge = task->outputs[i];
		if (!edge->subscription->system || marker == MARKER_END)
			edge_mark(edge, marker, task->promised);
	}
}

void task_end(gale_task *task)
{
	if (task->trees)
		trees_end(task);
	task_mark(task, MARKER_END);
	task->phase = TASK_ENDING;
	task_lcore(task)->worked = true;
}

void task_call(gale_task *task, void (*callback)(gale_task *task))
{
	if (callback) {
		struct call call = call_begin_fresh(task);
		callback(task);
		call_end(task, &call, false);
	}
}

bool task_step(gale_task *task, gale_step *step, gale_step (*callback)(gale_task *task))
{
	if (*step == GALE_DONE || *step == GALE_WAITING || task->blocked_edges)
		return *step == GALE_DONE;

	struct call call = call_begin_fresh(task);
	task->set_timer = task->waits_for_fd = false;
	*step = callback(task);
	if (step == &task->next)
		task->next_set_timer = task->set_timer;
	if (call_end(task, &call, *step == GALE_BUSY || *step == GALE_DONE)) {
		const uint64_t rows = gale_counter_get(&task->stats->emitted) - call.emitted;
		if (rows && is_spout(task->component))
			call_record_batch(task, &call, rows,
					  MAX(task->began - task_lcore(task)->origin, 0));
		else if (rows)
			gale_counter_set(&task->stats->last_at, call.ended);
	}
	task_lcore(task)->polling |= *step == GALE_IDLE && !task->waits_for_fd;
	return *step == GALE_DONE;
}

static void retry_backlogs(gale_task *task, int64_t now)
{
	if (task->blocked_edges && now > task->blocked_at) {
		task->blocked_ns += now - task->blocked_at;
		gale_counter_set(&task->stats->blocked_ns, task->blocked_ns);
		task->blocked_at = now;
	}
	for (unsigned i = 0; i < task->output_count; i++)
		if (task->outputs[i]->backlog)
			edge_retry(task->outputs[i]);
}

// Whether more rows can be expected for the task's partial batches before they have waited too
// long.
static bool expects_rows(const gale_task *task, const struct lcore *lcore)
{
	if (!task->worked || lcore->now - task->opened_at >= LINGER)
		return false;
	// A spout's next turn will be about as long as its last.
	return !is_spout(task->component) ||
	       (task->next == GALE_BUSY &&
		(int64_t)gale_counter_get(&task->stats->last_at) - task->began < LINGER);
}

static void flush_open_batches(gale_task *task, struct lcore *lcore)
{
	if (expects_rows(task, lcore)) {
		// The lcore must not sleep before the batches are sent.
		lcore->worked = true;
		return;
	}
	for (unsigned i = 0; i < task->output_count; i++)
		if (task->outputs[i]->open)
			edge_flush(task->outputs[i]);
	task->opened_at = lcore->now;
	lcore->polling |= task->open_edges > 0;
}

static void run_timers(gale_task *task, struct lcore *lcore)
{
	bool woken = atomic_load_explicit(&task->woken, memory_order_relaxed) &&
		     atomic_exchange(&task->woken, false);
	if (lcore->now >= task->wake_at) {
		task->wake_at = NEVER;
		woken = true;
	}
	if (woken) {
		task_unwait(task);
		task->resume = task->type->resume ? GALE_BUSY : GALE_DONE;
	}
	if (lcore->now >= task->tick_at) {
		// Ticks keep their phase, and those that were missed are not made up for.
		const int64_t late = (lcore->now - task->tick_at) % task->tick_period;
		task->tick_at = gale_after(lcore->now - late, task->tick_period);
		task_unwait(task);
		task_call(task, task->type->tick);
	}
	const unsigned reloads = atomic_load_explicit(&task->engine->reloads, memory_order_relaxed);
	if (task->reloads != reloads) {
		task->reloads = reloads;
		task_call(task, task->type->reload);
	}
}

static void run_callbacks(gale_task *task, struct lcore *lcore)
{
	run_timers(task, lcore);
	if (!atomic_load_explicit(&task->held_back, memory_order_relaxed))
		task_step(task, &task->resume, task->type->resume);
	if (is_spout(task->component))
		spout_poll(task);
	else
		bolt_poll(task);
	lcore_wake_at(lcore, MIN(task->wake_at, task->tick_at));
}

// Returns false while a checkpoint or a rebalance keeps the task from its ordinary work.
static bool poll_stores(gale_task *task)
{
	if (task->frozen && gale_is_rebalancing(task)) {
		handover_poll(task);
		return false;
	}
	return !task->engine->barriers || barrier_poll(task);
}

static void poll_phase(gale_task *task, struct lcore *lcore)
{
	switch (task->phase) {
	case TASK_RUNNING:
	case TASK_FLUSHING:
		run_callbacks(task, lcore);
		break;
	case TASK_REPLACED:
		if (task->trees)
			trees_settle(task);
		if (!task->trees || !trees_pending(task))
			task_end(task);
		break;
	case TASK_ENDING:
		if (!task->backlogged_edges) {
			task->phase = TASK_FINISHED;
			engine_task_finished(task->engine);
		}
		break;
	case TASK_FINISHED:
		break;
	}
}

void task_poll(gale_task *task)
{
	struct lcore *lcore = task_lcore(task);
	if (task->replaced && task->stores->stage == STORES_HANDED_OVER)
		return;
	if (task->backlogged_edges)
		retry_backlogs(task, lcore->now);
	// This is done in every phase: unread verdicts would block the acker, and in turn this
	// task.
	if (task->trees)
		trees_poll(task);

	if (poll_stores(task))
		poll_phase(task, lcore);
	if (task->open_edges)
		flush_open_batches(task, lcore);
	for (unsigned i = 0; lcore->was_idle && !lcore->worked && i < task->output_count; i++)
		edge_prepare(task->outputs[i]);
	if (task->worked)
		lcore->has_more |= !is_spout(task->component) || task->next == GALE_BUSY;
	task->worked = false;
}
