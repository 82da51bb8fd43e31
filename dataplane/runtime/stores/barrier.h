// SPDX-License-Identifier: BSD-3-Clause
// The lcores' part in a checkpoint. Each spout notes its position and sends a barrier behind its
// rows. A bolt holds each input at its barrier until all have reached it, passes it on and saves
// its stores. A checkpoint thus has the effects of exactly the input before the spouts' positions.
//
// Checkpoints are numbered from 1 in each run. Every edge carries each barrier once, so its number
// is the count of those before it.
#pragma once

#include "dataplane/runtime/stores/stores.h"

// What the tasks share with the thread that writes the checkpoints.
struct barriers {
	gale_task writer; // stands for that thread, as the consumer of every store's edge
	int wake_fd; // an eventfd, which is written only while `sleeping` is set
	atomic_bool sleeping;

	// Written by the thread. It sets `last` and `at_stop` before it raises `begun`.
	atomic_uint begun, concluded, committed;
	atomic_bool last, at_stop;
	atomic_bool others_read; // spouts of other workers do, so the last of this worker may end

	bool awaits_first; // what is written before a first checkpoint could not be taken back

	// Written by the tasks.
	atomic_uint reading; // spouts; the last checkpoint is due once there are none
	atomic_bool wanted; // before the interval is over
	atomic_bool withholds; // a sink writes only rows that a checkpoint has
	atomic_uint covering; // the last checkpoint in which a spout counts parked trees as saved
	_Atomic(const char *) declined; // why the current checkpoint cannot be used, or NULL
};

void barriers_notify(struct barriers *barriers); // wakes the thread

// On the control thread, once a task has been opened.
void barrier_add_task(gale_task *task);

void barrier_take(struct edge *edge);

// Takes the task's part in a checkpoint further. False if its ordinary callbacks must not run now.
bool barrier_poll(gale_task *task);

// True while a spout that replays must not read yet.
static inline bool barrier_delays_start(const struct barriers *barriers, const gale_task *task)
{
	return barriers && barriers->awaits_first && task->stores->hooks.replays &&
	       !atomic_load(&barriers->concluded);
}

// For a spout that has no more to emit: true while it must send no marker of its ending.
bool barrier_delays_end(gale_task *task, bool stopping);

// For a bolt that fails rows which it has held. A spout may have counted them as in the checkpoint
// that has yet to reach the bolt, and that checkpoint is then declined.
void barrier_note_failure(gale_task *task);

// Stands in for the `ack` of a spout that confirms its input there.
void barrier_defer_ack(gale_task *task, uint64_t id);

// Whether the task has yet to pass on the barrier of a checkpoint that has begun.
static inline bool barrier_is_due(const struct barriers *barriers, const gale_task *task)
{
	return barriers && atomic_load(&barriers->begun) > task->stores->barriers;
}
