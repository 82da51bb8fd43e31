// SPDX-License-Identifier: BSD-3-Clause
// How the tasks of one spout share captures. The input is cut into small numbered pieces, and
// each task takes the next one when it is free, so all stay close together in time. A piece comes
// with the clock of all that precedes it, which makes the result that of a single reader.
#pragma once

#include <pthread.h>

#include <gale/gale.h>

#include "dataplane/components/packets/inputs.h"
#include "dataplane/packet/clock.h"

#define NO_PIECE UINT64_MAX
enum { READ_AHEAD_SLABS = 32 };

struct piece {
	const struct frame *frames;
	uint32_t count;
	int64_t shift; // to add to the frames' times
	struct packet_clock clock;
};

// What one task holds. It is written under the lock, unless `stage` gives it to its task.
struct hand {
	gale_task *task;
	uint64_t number; // of the piece, or NO_PIECE
	struct piece piece;
	struct slab *slab;
	enum { HAND_EMPTY, HAND_LOADING, HAND_LOADED, HAND_READY } stage;
	int error; // from loading
};

struct supply {
	const struct supplier *supplier;
	void *state; // the supplier's
	struct inputs inputs;
	struct hand *hands;
	unsigned hand_count;

	// Lcores only try the lock, and do other work if it is taken.
	pthread_mutex_t lock;
	uint64_t next_number;
	struct packet_clock clock; // after the pieces that were made ready
	uint64_t done, total; // for a progress bar; total is 0 if not known
};

struct supplier {
	bool (*start)(struct supply *supply, gale_task *task); // false after gale_abort
	void (*stop)(struct supply *supply);
	// Under the lock: brings a hand nearer to being ready. Returns GALE_BUSY if it did, and
	// otherwise what the task is to return.
	gale_step (*deal)(struct supply *supply, struct hand *hand);
	// Outside the lock, for a hand that deal has left HAND_LOADING.
	void (*load)(struct supply *supply, struct hand *hand);
};

// One uncompressed file, which all tasks read; anything else, which an I/O thread reads; and
// captures that are played from memory.
extern const struct supplier file_supplier, stream_supplier, replay_supplier;

// Makes the hand ready with its slab, which holds the next frames of the input.
static inline void supply_ready(struct supply *supply, struct hand *hand)
{
	hand->piece = (struct piece){ hand->slab->frames, hand->slab->count, 0, supply->clock };
	supply->clock = packet_clock_after(supply->clock, hand->piece.frames, hand->piece.count);
	hand->stage = HAND_READY;
}
