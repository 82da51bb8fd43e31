// SPDX-License-Identifier: BSD-3-Clause
// A task's stores (gale/state.h). Saving one sends its rows along edges of their own: to the
// thread that writes a checkpoint, or in a rebalance to the new tasks. So batching, routing by key,
// back-pressure and tuple trees all work as they do for any stream.
#pragma once

#include <gale/state.h>

#include "dataplane/runtime/stream.h"

// A stream on which a store is saved, with its only subscription.
struct store_stream {
	struct output output;
	struct subscription subscription, *subscribers[1];
	struct gale_stream stream; // zeroed while it leads nowhere
	bool saved; // save has finished, and only the backlog is left
};

struct task_store {
	gale_store spec;
	struct arena description; // holds all that `spec` points to, except its argument
	bool implicit; // a table that the bolt did not name
	bool pinned; // its keys are not the bolt's, so nothing can tell a row's new owner
	bool of_engine; // the engine's own, which a rebalance hands over by other means
	void (*release)(void *argument); // with the task; or NULL

	struct store_stream to_checkpoint, to_successors;

	struct edge **incoming; // in a rebalance, those from old tasks that have not ended
	unsigned incoming_count;
};

enum stores_stage {
	STORES_IDLE,
	STORES_SETTLING, // it takes no input, and finishes its work
	// From here on, none of the task's ordinary callbacks runs.
	STORES_AWAITING_SETTLED, // peers
	STORES_SAVING,
	STORES_AWAITING_SAVED, // peers
	STORES_LOADING, // from the tasks that it replaces
	STORES_HANDING_OVER,
	STORES_HANDED_OVER, // it belongs to the control thread, which closes it
};

struct stores {
	struct task_store **list;
	unsigned count;
	gale_state_hooks hooks;
	bool named; // the component has said what it keeps
	atomic_bool has_stray_table; // one that was made after prepare, and so is in no store
	bool restored;
	bool is_new; // the run goes on from a checkpoint, and an edit has added this component
	size_t dealt; // the length of the list that a spout has dealt to its tasks, or 0
	// Halts or releases a feed's thread for a rebalance. False if the thread did not follow.
	bool (*pause)(gale_task *task, bool paused);
	bool had_ended; // all the component's tasks had, in the checkpoint that was restored

	_Atomic(enum stores_stage) stage; // the control thread follows a rebalance by it
	unsigned next; // the store that is being saved or loaded

	// For checkpoints, which are numbered from 1 in each run.
	unsigned barriers; // how many it has passed on
	atomic_uint settled_for, saved_for; // read by its peers
	bool declines; // this checkpoint, so its stores are sent empty
	bool saved_last, saved_at_stop;
	// A sink has written all that follows the last checkpoint: in this run, in the one before.
	atomic_bool delivered;
	bool delivered_before;
	int64_t settling_since;
	bool done_reading, awaits_last; // a spout has; see barrier_delays_end
	unsigned awaited; // the checkpoint that will let it confirm its last trees

	// A spout's acks that wait for a checkpoint. The first `covered` are in number
	// `covered_by`.
	uint64_t *acks;
	size_t ack_count, acks_sent, covered;
	unsigned covered_by;

	struct waiting_input *waiting; // for each input; see waiting_rows.c
};

// True for a task that had ended before the checkpoint, and has had no rows since. Its consumers
// have all that it had to say, about time too, and may have stepped back since.
static inline bool stores_stay_ended(const gale_task *task)
{
	return task->stores->had_ended && !gale_counter_get(&task->stats->executed) &&
	       !gale_counter_get(&task->stats->emitted);
}

// stores.c

struct task_store *stores_add(gale_task *task, gale_store spec);
struct task_store *stores_find(const gale_task *task, const char *name);
void stores_finish_open(gale_task *task); // drops the implicit stores if any is named
void stores_free(gale_task *task);

// Whether the component is known to keep nothing, or says what it keeps.
bool stores_cover_state(const gale_task *task);
// Whether it has a store of its own, or one that a checkpoint cannot do without.
bool stores_have_own(const gale_task *task);
bool stores_have_meaning(const gale_task *task);

// Which of `tasks` tasks owns a row of a GALE_TO_OWNER store.
unsigned store_owner_of(const struct task_store *store, const void *row, unsigned tasks);

// The control thread leads a stream to these tasks, and frees its edges, while it is not in use.
void store_connect(gale_task *task, struct store_stream *to, gale_task **targets, unsigned count);
void store_disconnect(struct store_stream *to);

// One slice of saving the store, or with `empty` of only ending the stream. True when done.
bool store_save(gale_task *task, const struct task_store *store, struct store_stream *to,
		bool empty);

// Runs the hook `loaded`, and has the task look for work. False if that aborted the run.
bool stores_finish_loading(gale_task *task);

// Moves live input from the rings into memory while the task cannot take it, so that its sources
// need not wait. Returns false once no more fits.
bool stores_buffer_input(gale_task *task);

// handover.c

// Connects the stores of a component's old tasks to those of the new ones.
void handover_connect(gale_task **old, unsigned old_count, gale_task **new, unsigned new_count);
void handover_disconnect(gale_task **old, unsigned old_count);
void handover_begin(gale_task *task, enum stores_stage stage); // while the lcores are parked
void handover_poll(gale_task *task); // in the stages from STORES_LOADING on

// time_stores.c and waiting_rows.c add the engine's own stores.

void time_stores_add(gale_task *task);
// From the first row of any saved store: how far its task had seen time, if it says; or INT64_MIN.
int64_t time_stores_seen_until(const char *store, const gale_schema *schema, const void *row);
void waiting_rows_add_stores(gale_task *task);
// Reads a task's edges ahead, up to the barrier. True once each has reached it, or its end.
bool waiting_rows_reach_barrier(gale_task *task, bool *has_step);
void waiting_rows_note_markers(gale_task *task); // the gaps and watermarks among the rows
void waiting_rows_drop(gale_task *task); // those before the barrier, once a stop has saved them
void waiting_rows_queue(gale_task *task); // puts restored rows before the task's new input

void waiting_rows_free(gale_task *task);
