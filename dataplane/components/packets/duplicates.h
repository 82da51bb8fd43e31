// SPDX-License-Identifier: BSD-3-Clause
// The option `dedupe` of the `packets` spout. A packet and its copy may reach different queues of a
// port, so all tasks share one table. Each hashes its frames and emits its rows in parallel with
// the others, and only the look-ups are serial. Captures are read by one task.
#pragma once

#include <pthread.h>

#include <gale/dedupe.h>
#include <gale/task.h>

struct duplicates_shared {
	gale_dedupe *table;
	pthread_mutex_t lock;
};

// One task's current burst, or part of a chunk. The arrays have an element for each of its frames.
struct duplicates_batch {
	const gale_frame *frames;
	uint32_t capacity;
	gale_fingerprint *fingerprints;
	bool *is_copy;
	gale_frame *kept;
};

void duplicates_open(struct duplicates_shared *shared, gale_task *task, int64_t window,
		     const gale_tunnels *tunnels);
void duplicates_close(struct duplicates_shared *shared); // accepts one that is zeroed
void duplicates_batch_free(struct duplicates_batch *batch);

// Makes these frames the batch, and finds the copies among them. `shift` is that of a chunk, or 0.
void duplicates_find(struct duplicates_shared *shared, struct duplicates_batch *batch,
		     gale_task *task, const gale_frame *frames, uint32_t count, int64_t shift);

// What is left of some frames of the batch. It stays valid until the next batch begins.
struct duplicates_run {
	const gale_frame *kept;
	uint32_t kept_count, taken;
	const gale_frame *first_fragment; // the copy that ended the run, or NULL
};

// Takes up to `count` of the batch's frames, and stops behind a copy of a first fragment.
struct duplicates_run duplicates_remove(struct duplicates_batch *batch, const gale_frame *frames,
					uint32_t count);
