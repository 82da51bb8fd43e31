// SPDX-License-Identifier: BSD-3-Clause
// Shares one table of fingerprints among the tasks of the `packets` spout.
#include "duplicates.h"

#include <stdlib.h>

#include <gale/arena.h>
#include <gale/memory.h>

#include "row.h"

void duplicates_open(struct duplicates_shared *shared, gale_task *task, int64_t window,
		     const gale_tunnels *tunnels)
{
	shared->table = gale_dedupe_new(task, window, tunnels);
	pthread_mutex_init(&shared->lock, NULL);
}

void duplicates_close(struct duplicates_shared *shared)
{
	if (shared->table)
		pthread_mutex_destroy(&shared->lock);
	gale_dedupe_free(shared->table);
}

void duplicates_batch_free(struct duplicates_batch *batch)
{
	free(batch->fingerprints);
	free(batch->is_copy);
	free(batch->kept);
}

void duplicates_find(struct duplicates_shared *shared, struct duplicates_batch *batch,
		     gale_task *task, const gale_frame *frames, uint32_t count, int64_t shift)
{
	if (count > batch->capacity) {
		batch->capacity = count;
		batch->fingerprints =
			gale_resize(batch->fingerprints, count, sizeof *batch->fingerprints);
		batch->is_copy = gale_resize(batch->is_copy, count, sizeof *batch->is_copy);
		batch->kept = gale_resize(batch->kept, count, sizeof *batch->kept);
	}
	batch->frames = frames;
	gale_dedupe_fingerprint(shared->table, frames, count, shift, batch->fingerprints);
	// The lock is held for the look-ups of one burst, which take about a microsecond.
	pthread_mutex_lock(&shared->lock);
	const bool fits = gale_dedupe_mark(shared->table, frames, batch->fingerprints, count, shift,
					   batch->is_copy);
	pthread_mutex_unlock(&shared->lock);
	if (fits)
		return;
	if (gale_is_live(task))
		gale_warn(task, "the memory budget is full, so some duplicates may be counted");
	else
		gale_abort_over_budget(task, gale_subscribed(task, STREAM_SURVEY)
						     ? "read a smaller part of the input"
						     : "shorten dedupe_window");
}

struct duplicates_run duplicates_remove(struct duplicates_batch *batch, const gale_frame *frames,
					uint32_t count)
{
	const size_t first = frames - batch->frames;
	gale_frame *kept = batch->kept + first;
	uint32_t size = 0;
	for (uint32_t i = 0; i < count; i++) {
		const bool is_copy = batch->is_copy[first + i];
		if (batch->fingerprints[first + i].first_fragment && is_copy)
			return (struct duplicates_run){ kept, size, i + 1, &frames[i] };
		kept[size] = frames[i];
		size += !is_copy;
	}
	return (struct duplicates_run){ kept, size, count, NULL };
}
