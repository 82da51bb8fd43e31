// SPDX-License-Identifier: BSD-3-Clause
// In a rebalance, the old tasks save their stores straight to the new ones, on the lcores and
// between their other work. Every new task loads one store from all old tasks before the next.
#include "dataplane/runtime/call.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/stores.h"
#include "dataplane/runtime/trees/trees.h"

static void connect_store(gale_task *old, struct task_store *store, gale_task **new, unsigned count)
{
	const gale_store *spec = &store->spec;
	if (spec->routing == GALE_TO_ANY)
		new += old->index % count;
	if (spec->routing == GALE_TO_ANY || (spec->routing == GALE_TO_OWNER && !spec->key.count))
		count = 1;
	store_connect(old, &store->to_successors, new, count);
	for (unsigned i = 0; i < count; i++) {
		struct task_store *into = stores_find(new[i], spec->name);
		if (into)
			GALE_APPEND(into->incoming, into->incoming_count,
				    store->to_successors.stream.routes->edges[i]);
		else
			gale_abort(new[i], "lacks the store \"%s\" of its other tasks", spec->name);
	}
}

void handover_connect(gale_task **old, unsigned old_count, gale_task **new, unsigned new_count)
{
	for (unsigned t = 0; t < old_count; t++)
		for (unsigned i = 0; i < old[t]->stores->count; i++)
			if (!old[t]->stores->list[i]->of_engine)
				connect_store(old[t], old[t]->stores->list[i], new, new_count);
}

void handover_disconnect(gale_task **old, unsigned old_count)
{
	for (unsigned t = 0; t < old_count; t++)
		for (unsigned i = 0; i < old[t]->stores->count; i++)
			store_disconnect(&old[t]->stores->list[i]->to_successors);
}

// A new task has yet to show that it is quick, but short batches would waste the memory in which
// its input waits.
void handover_begin(gale_task *task, enum stores_stage stage)
{
	task->frozen = true;
	task->hurried = task->component->live;
	task->stores->next = 0;
	task->stores->stage = stage;
	if (!task->paced)
		task->slice = GALE_BATCH_MAX;
}

static void load_batch(gale_task *task, const struct task_store *store, const struct batch *batch)
{
	task->current_edge = NULL;
	task->tokens = batch->tokens;
	task->current_rows = batch->count;
	struct call call = call_begin_fresh(task);
	if (!store->spec.load(task, batch->rows, batch->count, store->spec.argument))
		gale_abort(task, "could not take over its state");
	if (batch->tokens)
		trees_release(task->trees, batch->tokens, batch->count);
	task->current_rows = 0;
	call_end(task, &call, true);
}

// Loads a batch from each old task in turn. Returns true once all have ended.
static bool load_store(gale_task *task, struct task_store *store)
{
	const int64_t start = gale_clock();
	for (unsigned idle = 0, i = 0; idle < store->incoming_count; i++) {
		i %= store->incoming_count;
		struct edge *edge = store->incoming[i];
		const struct batch *batch = edge_peek(edge);
		idle = batch ? 0 : idle + 1;
		if (!batch)
			continue;
		if (batch->count)
			load_batch(task, store, batch);
		if (batch->markers & MARKER_END)
			store->incoming[i] = store->incoming[--store->incoming_count];
		edge_release(edge);
		task_lcore(task)->worked = true;
		if (gale_clock() - start >= task_budget(task))
			break;
	}
	return !store->incoming_count;
}

static void load(gale_task *task)
{
	struct stores *stores = task->stores;
	stores_buffer_input(task);
	for (; stores->next < stores->count; stores->next++)
		if (!load_store(task, stores->list[stores->next]))
			return;
	struct call call = call_begin_fresh(task);
	stores_finish_loading(task);
	call_end(task, &call, true);
	task->frozen = false;
	stores->stage = STORES_IDLE;
}

// A task that has ended has flushed its keys already.
static void hand_over(gale_task *task)
{
	struct stores *stores = task->stores;
	for (; stores->next < stores->count; stores->next++) {
		struct task_store *store = stores->list[stores->next];
		if (!store->of_engine &&
		    !store_save(task, store, &store->to_successors, task_has_ended(task)))
			return;
	}
	stores->stage = STORES_HANDED_OVER;
}

void handover_poll(gale_task *task)
{
	if (task->stores->stage == STORES_LOADING)
		load(task);
	else
		hand_over(task);
}
