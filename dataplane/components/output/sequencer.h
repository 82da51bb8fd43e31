// SPDX-License-Identifier: BSD-3-Clause
// Puts the windows of several senders back in order. Each sends its own in order, so rows that are
// ahead of the watermark wait in a queue for each sender, and the queues are merged.
#pragma once

#include "outbox.h"

// Rows of one window.
struct run {
	int64_t window;
	void *rows;
	size_t count, size;
	struct holds holds;
	STAILQ_ENTRY(run) link;
};

struct sequencer {
	struct sender **senders;
	size_t sender_count;
	size_t size; // of all the runs
};

// In execute: copies `count` rows, from `first` on, and holds their trees.
void sequencer_keep(struct sequencer *sequencer, gale_task *task, int64_t window, const void *rows,
		    unsigned first, unsigned count);

// Removes the earliest run, unless its window is after `until`. Free it with run_free.
struct run *sequencer_take(struct sequencer *sequencer, int64_t until);
void run_free(struct run *run);
void sequencer_free(struct sequencer *sequencer);
