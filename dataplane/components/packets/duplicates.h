// SPDX-License-Identifier: BSD-3-Clause
// The option `dedupe` of the `packets` spout. A packet and its copy may reach different tasks, so
// all share one table. Each task hashes its frames and emits its rows in parallel with the others,
// and only the look-ups are serial.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include <gale/dedupe.h>
#include <gale/task.h>

struct duplicates_shared {
	gale_dedupe *table;
	// Chunks of captures use the table in the order of their numbers, so that the same frames
	// are kept on any number of cores. Each task's release pairs with the next one's acquire.
	_Atomic uint64_t next_chunk;
	pthread_mutex_t lock; // bursts of ports have no order, and use this instead
};

// One task's current chunk or burst. The arrays have an element for each of its frames.
struct duplicates_batch {
	const gale_frame *frames;
	uint32_t count, capacity;
	int64_t shift;
	gale_fingerprint *fingerprints;
	bool *is_copy;
	gale_frame *kept;
	bool waiting; // its copies have yet to be found
};

void duplicates_open(struct duplicates_shared *shared, gale_task *task, int64_t window,
		     const gale_tunnels *tunnels);
void duplicates_close(struct duplicates_shared *shared); // accepts one that is zeroed
void duplicates_batch_free(struct duplicates_batch *batch);

// Makes these frames the batch, and hashes them. `shift` is that of a chunk, or 0.
void duplicates_begin(const struct duplicates_shared *shared, struct duplicates_batch *batch,
		      const gale_frame *frames, uint32_t count, int64_t shift);

// Each finds the batch's copies. The first returns false while earlier chunks have yet to do so.
bool duplicates_find_in_chunk(struct duplicates_shared *shared, struct duplicates_batch *batch,
			      gale_task *task, uint64_t number);
void duplicates_find_in_burst(struct duplicates_shared *shared, struct duplicates_batch *batch,
			      gale_task *task);

// What is left of some frames of the batch. It stays valid until the next batch begins.
struct duplicates_run {
	const gale_frame *kept;
	uint32_t kept_count, taken;
	const gale_frame *first_fragment; // the copy that ended the run, or NULL
};

// Takes up to `count` of the batch's frames, and stops behind a copy of a first fragment.
struct duplicates_run duplicates_remove(struct duplicates_batch *batch, const gale_frame *frames,
					uint32_t count);
