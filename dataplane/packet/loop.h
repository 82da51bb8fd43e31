// SPDX-License-Identifier: BSD-3-Clause
// Captures that are copied into memory once and then played several times. Each pass is shifted in
// time, so that it starts where the one before it ended.
#pragma once

#include <gale/arena.h>

#include "dataplane/packet/chunk.h"
#include "dataplane/packet/inputs.h"

struct capture_loop {
	gale_account account;
	gale_arena arena;
	uint8_t *free; // the unused part of the arena's latest block
	size_t room;
	struct loop_chunk {
		const gale_frame *frames;
		uint32_t count;
		struct chunk_effect effect;
	} * chunks; // of one pass
	size_t chunk_count;
	int64_t period;
};

// Reads all the inputs, for which `clock` is ready. Returns false after gale_abort; release the
// loop either way.
bool capture_loop_load(struct capture_loop *loop, struct capture_inputs *inputs, int64_t passes,
		       gale_event_clock clock);
void capture_loop_release(struct capture_loop *loop);

// Chunks are numbered through all passes. This finds the one with a frame, counted in the same way,
// and sets *before to the number of the frames before that chunk.
uint64_t capture_loop_find(const struct capture_loop *loop, uint64_t frame, uint64_t *before);

// Returns a chunk without its first `skip` frames. Take them in order, since each moves the clock
// on.
gale_chunk capture_loop_chunk(struct capture_loop *loop, uint64_t number, uint32_t skip,
			      gale_event_clock *clock);
