// SPDX-License-Identifier: BSD-3-Clause
// Puts the windows of several senders back in order. Each sends its own in order, so rows that are
// ahead of the watermark wait in a queue for each sender, and the queues are merged.
#pragma once

#include <sys/queue.h>

#include <gale/arena.h>
#include <gale/gale.h>

// Consecutive rows of one window. Their text follows them in the same allocation.
struct sequencer_run {
	STAILQ_ENTRY(sequencer_run) link;
	int64_t window;
	size_t count, size;
	gale_hold hold;
	char rows[] __attribute__((aligned(16)));
};

struct sequencer {
	struct sequencer_sender **senders;
	size_t sender_count;
	gale_account account; // for the runs; its owner takes some early if it is overdrawn
};

// Copies `count` input rows, and takes over the hold of their trees.
void sequencer_keep(struct sequencer *sequencer, gale_task *task, uint32_t sender_id,
		    int64_t window, const void *rows, unsigned count, gale_hold hold);

// Walks the runs of each sender in turn, from a zeroed cursor. NULL at the end.
struct sequencer_cursor {
	size_t sender;
	const struct sequencer_run *run;
};
const struct sequencer_run *sequencer_next(const struct sequencer *sequencer,
					   struct sequencer_cursor *cursor);

// Removes the earliest run, unless its window is after `until`. The caller frees it.
struct sequencer_run *sequencer_take(struct sequencer *sequencer, int64_t until);
void sequencer_free(struct sequencer *sequencer);
