// SPDX-License-Identifier: BSD-3-Clause
// Takes a task through the stages of a checkpoint.
#include "dataplane/runtime/stores/barrier.h"

#include <limits.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/merge.h"
#include "dataplane/runtime/trees/trees.h"

// A spout waits this long for its trees, so that it knows which records the checkpoint will have.
// Those that are still pending then will come again after a crash.
#define TREE_PATIENCE GALE_SECOND

enum { ACKS_PER_ROUND = 4096 };

void barriers_notify(struct barriers *barriers)
{
	if (atomic_exchange(&barriers->sleeping, false))
		eventfd_write(barriers->wake_fd, 1);
}

void gale_request_checkpoint(gale_task *task)
{
	struct barriers *barriers = task->engine->barriers;
	if (barriers && !atomic_exchange(&barriers->wanted, true))
		barriers_notify(barriers);
}

void barrier_add_task(gale_task *task)
{
	struct barriers *barriers = task->engine->barriers;
	struct stores *stores = task->stores;
	// No barrier reaches an acker, and its trees do not outlive the run.
	if (task->component == task->engine->graph->acker) {
		stores->barriers = UINT_MAX;
		return;
	}
	time_stores_add(task);
	waiting_rows_add_stores(task);
	for (unsigned i = 0; i < stores->count; i++)
		if (stores->list[i]->spec.save)
			store_connect(task, &stores->list[i]->to_checkpoint,
				      &(gale_task *){ &barriers->writer }, 1);
	stores->barriers = atomic_load(&barriers->begun);
	if (is_spout(task->component)) {
		atomic_fetch_add(&barriers->reading, 1);
		task->defers_acks =
			task->type->ack && !stores->hooks.replays && !stores->hooks.fleeting;
	}
}

// A barrier that was counted while it still waited behind the rows of a merge holds nothing.
void barrier_take(struct edge *edge)
{
	edge->held = ++edge->barriers > edge->consumer->stores->barriers;
}

void barrier_note_failure(gale_task *task)
{
	struct barriers *barriers = task->engine->barriers;
	if (barrier_is_due(barriers, task) && barriers->covering > task->stores->barriers)
		atomic_store(&barriers->declined, "a bolt failed rows that it had held");
}

void barrier_defer_ack(gale_task *task, uint64_t id)
{
	GALE_APPEND(task->stores->acks, task->stores->ack_count, id);
}

static void send_committed_acks(gale_task *task, const struct barriers *barriers)
{
	struct stores *stores = task->stores;
	if (!stores->covered || atomic_load(&barriers->committed) < stores->covered_by)
		return;
	struct call call = call_begin_fresh(task);
	const size_t end = MIN(stores->acks_sent + ACKS_PER_ROUND, stores->covered);
	while (stores->acks_sent < end)
		task->type->ack(task, stores->acks[stores->acks_sent++]);
	call_end(task, &call, true);
	task_unwait(task);
	if (end < stores->covered)
		return;
	stores->ack_count -= end;
	memmove(stores->acks, stores->acks + end, stores->ack_count * sizeof *stores->acks);
	stores->acks_sent = stores->covered = 0;
}

bool barrier_delays_end(gale_task *task, bool stopping)
{
	struct barriers *barriers = task->engine->barriers;
	struct stores *stores = task->stores;
	if (!stores->done_reading) {
		stores->done_reading = true;
		stores->awaited = stores->barriers + 1;
		// A spout that ends before the others must not hold up their time.
		stores->awaits_last = atomic_fetch_sub(&barriers->reading, 1) == 1 || stopping;
		if (stores->ack_count)
			gale_request_checkpoint(task);
		barriers_notify(barriers);
	}
	if (stores->awaits_last && !stores->saved_last &&
	    (stopping || !atomic_load(&barriers->others_read)))
		return true;
	const unsigned awaited = MAX(stores->awaited, stores->covered_by);
	return stores->ack_count &&
	       (atomic_load(&barriers->concluded) < awaited ||
		(stores->covered && atomic_load(&barriers->committed) >= stores->covered_by));
}

static void decline(gale_task *task, const char *reason)
{
	task->stores->declines = true;
	atomic_store(&task->engine->barriers->declined, reason);
}

// The inputs of a step back in time wait for each other too, so one that has stepped and one that
// is at the barrier could wait for ever. Taking the step at once would change the results, so the
// checkpoint is declined, unless it is the last and its input cannot be read again.
static bool lets_step_go_first(const gale_task *task, const struct barriers *barriers)
{
	return atomic_load(&barriers->last) && !task->component->stored;
}

// Returns true once the bolt has all that comes before the barrier, if only in memory.
static bool is_aligned(gale_task *task, const struct barriers *barriers)
{
	unsigned held = 0, open = 0, stepped = 0;
	for (unsigned i = 0; i < task->input_count; i++) {
		const struct edge *edge = task->inputs[i];
		const bool at_barrier = edge->barriers > task->stores->barriers;
		held += at_barrier;
		open += !at_barrier && edge->ending != MARKER_END;
		stepped += edge->paused;
	}
	const bool reads_ahead = (task->merge && merge_is_waiting(task)) || (held && stepped);
	bool has_step = false;
	if (reads_ahead ? !waiting_rows_reach_barrier(task, &has_step) : !held || open)
		return false;
	if (!has_step && !stepped)
		return true;
	task->ignores_barrier = lets_step_go_first(task, barriers);
	if (!task->ignores_barrier)
		decline(task, "time was stepping back");
	return !task->ignores_barrier;
}

static bool has_waited(gale_task *task, int64_t ns)
{
	struct lcore *lcore = task_lcore(task);
	const int64_t deadline = gale_after(task->stores->settling_since, ns);
	lcore_wake_at(lcore, deadline);
	return lcore->now >= deadline;
}

static bool has_finished_work(gale_task *task)
{
	if (is_spout(task->component))
		return !task->trees || trees_all_parked(task) || has_waited(task, TREE_PATIENCE);
	const bool holds = task->trees && !task->sink && holds_are_working(task) &&
			   !has_waited(task, holds_patience(task));
	return task->phase == TASK_RUNNING && task->resume != GALE_BUSY &&
	       !atomic_load(&task->woken) && !holds &&
	       (!task->in_flight || task->stores->hooks.settle);
}

static bool has_settled(gale_task *task)
{
	const gale_state_hooks *hooks = &task->stores->hooks;
	if (task_has_ended(task) || task->stores->declines)
		return true;
	task_lcore(task)->polling = true;
	gale_step step = GALE_BUSY;
	return has_finished_work(task) && (!hooks->settle || task_step(task, &step, hooks->settle));
}

// Tells the task's peers that it has reached a stage. Returns true once they all have.
static bool meet_peers(gale_task *task, bool saved, unsigned number)
{
	struct stores *stores = task->stores;
	if (!stores->hooks.together)
		return true;
	const bool news = atomic_exchange(saved ? &stores->saved_for : &stores->settled_for,
					  number) != number;
	bool all = true;
	for (unsigned i = 0; i < task->peers.count; i++) {
		gale_task *peer = engine_task(task->engine, task->peers.first + i);
		if (peer->remote)
			continue;
		all &= atomic_load(saved ? &peer->stores->saved_for : &peer->stores->settled_for) >=
		       number;
		if (news)
			task_notify(peer);
	}
	task_lcore(task)->polling |= !all;
	return all;
}

static void send_barrier(gale_task *task)
{
	if (!task_has_ended(task))
		task_mark(task, MARKER_BARRIER);
}

// A bolt that has ended has flushed its keys, and its consumers have them before their barriers.
// A further task that nothing sends to has only what it once loaded, which has gone out of date.
static bool save_stores(gale_task *task)
{
	struct stores *stores = task->stores;
	const bool flushed = task_has_ended(task) && !is_spout(task->component);
	const bool unused = flushed && !task->input_count && task->index > 0;
	for (; stores->next < stores->count; stores->next++) {
		struct task_store *store = stores->list[stores->next];
		if (!store_save(task, store, &store->to_checkpoint,
				stores->declines || (unused && !store->of_engine) ||
					(flushed && store->spec.routing != GALE_TO_ALL)))
			return false;
	}
	return true;
}

static void go_on(gale_task *task)
{
	struct stores *stores = task->stores;
	if (stores->saved_at_stop && task->merge)
		waiting_rows_drop(task);
	stores->barriers++;
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		edge->held = false;
	}
	stores->declines = task->frozen = task->ignores_barrier = false;
	stores->stage = STORES_IDLE;
	task_unwait(task);
	task_lcore(task)->worked = true;
}

static void begin(gale_task *task, const struct barriers *barriers)
{
	struct stores *stores = task->stores;
	if (is_spout(task->component) || task_has_ended(task) || stores->declines ||
	    is_aligned(task, barriers)) {
		stores->settling_since = task_lcore(task)->now;
		stores->next = 0;
		task->frozen = true;
		stores->stage = STORES_SETTLING;
	}
}

// The thread begins the next checkpoint once it has all stores, so what it says of this one is read
// before they are sent.
static void begin_saving(gale_task *task, const struct barriers *barriers)
{
	struct stores *stores = task->stores;
	stores->saved_last = atomic_load(&barriers->last);
	stores->saved_at_stop = stores->saved_last && atomic_load(&barriers->at_stop);
	if (!stores->declines && !stores->acks_sent) {
		stores->covered = stores->ack_count;
		stores->covered_by = stores->barriers + 1;
	}
	stores->stage = STORES_SAVING;
}

static bool feeds_state(const gale_task *spout)
{
	const struct graph *graph = spout->engine->graph;
	GALE_AUTO_FREE bool *fed = gale_alloc(graph->component_count, sizeof *fed);
	fed[spout->component->index] = true;
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		for (unsigned i = 0; i < component->input_count; i++)
			fed[c] |= fed[component->inputs[i]->source->index];
		const gale_task *first = component_task(spout->engine, component, 0);
		if (fed[c] && (first->remote || first->keeps_rows))
			return true;
	}
	return false;
}

// The windows and joins of a source that ended before the others were closed for good, so its new
// rows cannot be added to them. A run on files fails before any checkpoint has those rows.
static bool may_read_on(gale_task *task)
{
	struct stores *stores = task->stores;
	if (!stores->had_ended || !is_spout(task->component) || stores_stay_ended(task))
		return true;
	if (feeds_state(task)) {
		if (task->component->stored)
			return gale_abort(task,
					  "has new input, but it had ended before the other "
					  "sources, which closed its windows, joins and totals; "
					  "remove the state's folder to read all input again");
		gale_warn(task, "had ended before the other sources, so its new rows are not "
				"counted or joined with the old");
	}
	stores->had_ended = false;
	return true;
}

bool barrier_poll(gale_task *task)
{
	const struct barriers *barriers = task->engine->barriers;
	struct stores *stores = task->stores;
	const unsigned number = stores->barriers + 1;
	if (stores->stage <= STORES_SETTLING)
		send_committed_acks(task, barriers);
	if (!may_read_on(task))
		return false;
	if (task->replaced || !barrier_is_due(barriers, task))
		return true;

	if (!stores_buffer_input(task) && stores->stage <= STORES_SETTLING &&
	    !atomic_load(&barriers->last))
		decline(task, "the input that waited for it did not fit in --memory");
	if (stores->stage == STORES_IDLE)
		begin(task, barriers);
	// A bolt's consumers are saved beside it. A spout may still send a watermark as it is
	// saved.
	if (stores->stage == STORES_SETTLING && has_settled(task)) {
		if (task->merge && !stores->declines)
			waiting_rows_note_markers(task);
		if (!is_spout(task->component))
			send_barrier(task);
		stores->stage = STORES_AWAITING_SETTLED;
	}
	if (stores->stage == STORES_AWAITING_SETTLED && may_read_on(task) &&
	    meet_peers(task, false, number))
		begin_saving(task, barriers);
	if (stores->stage == STORES_SAVING && save_stores(task)) {
		if (is_spout(task->component))
			send_barrier(task);
		stores->stage = STORES_AWAITING_SAVED;
	}
	if (stores->stage == STORES_AWAITING_SAVED && meet_peers(task, true, number))
		go_on(task);
	return stores->stage <= STORES_SETTLING;
}
