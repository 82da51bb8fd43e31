// SPDX-License-Identifier: BSD-3-Clause
// State that outlives its task (docs/reference/state.md). The engine writes it to a checkpoint,
// restores it on any number of tasks, and moves it in a rebalance.
//
// A bolt needs nothing from this header if it makes its tables in prepare, their keys begin with
// the fields that it is grouped by, and their values hold no pointers. Any other component
// describes its state as stores: it emits each as rows, and later takes such rows back.
//
// While a task is saved or loaded it gets no input, watermark, tick or `resume`, so its state
// stands still. It is saved only once `resume` has finished its work. Both go in slices between
// the lcore's other tasks, and the engine holds live input in memory meanwhile.
#pragma once

#include <gale/emit.h>
#include <gale/table.h>

// Which of a component's new tasks loads a row.
typedef enum {
	// The task that gets the input with the row's key. Without key fields, that is the first.
	GALE_TO_OWNER,
	// Every task, which combines the rows of all old tasks, or picks out those that it needs.
	// The tasks of a bolt that needs order may have saved different watermarks; keep the least.
	GALE_TO_ALL,
	// Any one task. It is the task with the same index, if there still is one.
	GALE_TO_ANY,
} gale_store_routing;

typedef struct {
	const char *name; // among the component's stores
	// What the rows mean, in words for the user, such as "by src, window 1s". A checkpoint in
	// which that differs is refused, and so is one with such a store that no component has now.
	// With NULL, rows that have lost their store are dropped.
	const char *meaning;
	// Fields are matched by name, so their offsets may change from one run to the next. A
	// checkpoint that lacks one that is in use, or has it with another kind, is refused.
	gale_schema schema;
	// A row may begin with bytes that are copied as they are, whether fields cover them or not.
	// Change the version whenever their layout changes.
	uint32_t opaque_size, version;
	gale_store_routing routing;
	gale_list key; // for GALE_TO_OWNER: the fields that match the bolt's key, in its order

	// Emits rows until gale_out_blocked or gale_should_yield, and is called until it returns
	// GALE_DONE; it must then start from the beginning the next time. It leaves the state as it
	// is. The engine ends `out`, so views must last until save has returned. Anchor a row to
	// the holds that cover it, or a rebalance will ack their trees.
	gale_step (*save)(gale_task *task, gale_out *out, void *argument);
	// Takes rows, and may hold them as execute would, but must not emit. To fail, it returns
	// gale_abort(...). A restore calls it on the control thread, after every prepare.
	bool (*load)(gale_task *task, const void *rows, unsigned count, void *argument);
	void *argument;
} gale_store;

// Call these from open or prepare, in the same way in every task. A task that calls any of them
// has only the stores that it names. Each store is loaded in full before the next.
//
// What a first stage (gale_declare_stage) saves in a checkpoint is loaded by its owner's store of
// the same name, since the next run may have no such stage. A stage with GALE_REORDERS keeps its
// state under its own name instead, so it must not depend on the number of tasks.

// The engine copies the struct with its texts, fields and key. Only `argument` must last.
GALE_API void gale_keep(gale_task *task, gale_store store);
// Keeps a table whose keys begin with the bolt's key and whose values hold no pointers.
GALE_API void gale_keep_table(gale_task *task, const char *name, const char *meaning,
			      gale_table *table);
// Says that nothing in the task's memory has to outlive it.
GALE_API void gale_keep_nothing(gale_task *task);

// For components that deal with the world outside. Every member is optional.
typedef struct {
	// Runs on the lcore before the stores are saved, until it returns GALE_DONE, and may emit.
	// A spout finishes what it has begun, and `next` is not called meanwhile; a sink waits for
	// its writes. A spout that has ended is still saved, but does not settle.
	gale_step (*settle)(gale_task *task);
	// Runs once all stores are loaded, on the thread that loaded them. It is not called in a
	// run that starts afresh. To fail, it returns gale_abort(...).
	bool (*loaded)(gale_task *task);
	// These run on the checkpoint's thread, beside the task's callbacks, and may block. `sync`
	// makes durable what the task had written when it was saved; it returns 0 or an errno,
	// which fails the checkpoint. `commit` says that what the task saved last is durable.
	int (*sync)(gale_task *task);
	void (*commit)(gale_task *task);

	// The tasks in one worker share state. None is saved until all have settled, and none goes
	// on until all are saved.
	bool together;
	// A spout that goes on exactly where it was saved, and confirms its input only in `commit`.
	// Any other spout has a gap across a restart, and gets each ack once a checkpoint has it.
	bool replays;
	// A spout whose input cannot come again, so that its acks need not wait for a checkpoint.
	bool fleeting;
	// Why a rebalance must not replace these tasks, as in "it listens on one port"; or NULL.
	const char *fixed;
} gale_state_hooks;

GALE_API void gale_hook_state(gale_task *task, gale_state_hooks hooks);

// True if the run takes checkpoints. A bolt with a GALE_TO_OWNER store that has a meaning then
// holds no trees, since its rows are safe in the next checkpoint: gale_is_tracked is false, and
// gale_hold_rows does nothing.
GALE_API bool gale_takes_checkpoints(const gale_task *task);
// True if this run goes on from a checkpoint that has this component. Any callback may ask.
GALE_API bool gale_is_restored(const gale_task *task);
// In settle, save, load and loaded: true for a rebalance, and false for a checkpoint.
GALE_API bool gale_is_rebalancing(const gale_task *task);
// True once the task has been saved for the last time. The next run repeats what it does now.
GALE_API bool gale_is_saved(const gale_task *task);
// Asks for a checkpoint before its time, as a spout must whose unconfirmed input fills its memory.
// Any thread.
GALE_API void gale_request_checkpoint(gale_task *task);
