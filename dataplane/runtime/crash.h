// SPDX-License-Identifier: BSD-3-Clause
// Finds out what a crash has to do with tasks and tuple trees, so that a record that crashes a bolt
// is not delivered for ever. control/run has the signal handler.
//
// The trees of the rows that the bolt was executing are the suspects. Their spouts' I/O threads
// still run, and store that fact with the records before the process dies. In the next run, bolts
// get one tracked row at a time while a suspect is under way, so a second crash has one suspect.
// A process that is killed stores nothing, and so blames no record.
#pragma once

#include "dataplane/runtime/engine.h"

struct crash_suspects {
	const struct engine *engine;
	uint64_t roots[GALE_BATCH_MAX]; // all different
	unsigned count;
};

// The task that this thread works for, if it is no lcore: an I/O thread's, or the one being opened.
extern _Thread_local const gale_task *crash_thread_task;

// How many batches with records that were suspects in an earlier run are under way.
extern atomic_uint crash_retrials;

// How many threads have promised to poll crash_poll. Each takes itself off once it has stored what
// it must, or when it ends.
extern atomic_uint crash_recorders;

// NULL until a bolt has crashed. The lcores have then stopped.
const struct crash_suspects *crash_poll(void);

// These two are for the signal handler of the thread that crashed. The engine may be NULL.
const gale_task *crash_task(const struct engine *engine); // NULL if it worked for no task
void crash_record(struct engine *engine); // waits a limited time for the recorders

// The most rows to give one execute.
static inline unsigned crash_limit_rows(unsigned rows, const struct token *tokens)
{
	return tokens && atomic_load_explicit(&crash_retrials, memory_order_relaxed) ? 1 : rows;
}
