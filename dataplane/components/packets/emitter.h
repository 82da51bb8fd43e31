// SPDX-License-Identifier: BSD-3-Clause
// Turns one task's frames into rows: decodes and filters them, keeps the books and tells the time.
#pragma once

#include <gale/task.h>

#include "dataplane/components/packets/options.h"
#include "dataplane/packet/clock.h"
#include "dataplane/packet/fragments.h"

enum book {
	BOOK_RECEIVED,
	BOOK_MALFORMED,
	BOOK_NON_IP,
	BOOK_FILTERED,
	BOOK_COUNTED,
	BOOK_BYTES,
	BOOKS
};

struct emitter {
	// For the source to set.
	int64_t lateness;
	int64_t shift; // added to each frame's time
	struct packet_clock clock; // of the frames before the next one
	// Fragments wait for emitter_release, so that their look-ups overlap and tasks which share
	// an input can take turns.
	bool holds_fragments;

	gale_task *task;
	const struct packets_options *options;
	unsigned wants; // see row_wants
	bool selects; // by a filter or by time
	bool subscribed[3];
	uint32_t warned_links;
	int64_t advanced, ceiling; // of the watermark
	struct fragments fragments;
	struct held_fragment *held;
	size_t held_count;
	uint64_t books[BOOKS];
	gale_counter *counters[BOOKS];
};

void emitter_open(struct emitter *emitter, gale_task *task);
void emitter_close(struct emitter *emitter);

// Emits the frames, whose bytes are free on return unless fragments are held. False if the output
// is blocked: the task should then return.
bool emitter_push(struct emitter *emitter, const struct frame *frames, uint32_t count);

// Emits the held fragments, with the ports that this table gives them.
void emitter_release(struct emitter *emitter, struct fragments *fragments);

// Passes on the watermark: `lateness` before the clock, or before `reached` if that is later.
// Call it after a round of pushes, and when idle.
void emitter_advance(struct emitter *emitter, int64_t reached);

// Instead of that, for a source that knows better than the frames' times, as one with several
// queues does: the watermark is now this, and moves only at the next call. Make the first in open.
void emitter_set_watermark(struct emitter *emitter, int64_t watermark);
