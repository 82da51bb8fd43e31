// SPDX-License-Identifier: BSD-3-Clause
// Loads captures into memory, and shifts the times of each pass.
#include "dataplane/packet/loop.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

enum { FIRST_BLOCK = 1 << 20, LARGEST_BLOCK = 64 << 20 };

// Chunks are cut from large blocks, because the arena gives huge pages only to those. Returns NULL
// if the budget has no room.
static void *allocate(struct capture_loop *loop, size_t size)
{
	if (size > loop->room) {
		loop->room = MAX(size, MIN(loop->account.used + FIRST_BLOCK, LARGEST_BLOCK));
		if (!(loop->free = gale_arena_alloc(&loop->arena, loop->room)))
			return NULL;
	}
	loop->room -= size;
	loop->free += size;
	return loop->free - size;
}

static bool keep(struct capture_loop *loop, const struct slab *slab)
{
	size_t size = slab->count * sizeof(gale_frame) + GALE_VIEW_PADDING;
	for (uint32_t i = 0; i < slab->count; i++)
		size += slab->frames[i].captured;
	gale_frame *frames = allocate(loop, roundup(size, sizeof(gale_frame)));
	if (!frames)
		return false;
	uint8_t *data = (uint8_t *)(frames + slab->count);
	for (uint32_t i = 0; i < slab->count; i++) {
		frames[i] = slab->frames[i];
		frames[i].data = memcpy(data, frames[i].data, frames[i].captured);
		data += frames[i].captured;
		loop->earliest = MIN(loop->earliest, frames[i].time);
		loop->latest = MAX(loop->latest, frames[i].time);
	}
	gale_chunk chunk = chunk_of_slab(slab, &loop->clock);
	chunk.frames = frames;
	GALE_APPEND(loop->chunks, loop->chunk_count, chunk);
	loop->frame_count += slab->count;
	return true;
}

bool capture_loop_load(struct capture_loop *loop, struct capture_inputs *inputs, int64_t passes)
{
	*loop = (struct capture_loop){ .account = { inputs->task, .eager_huge_pages = true },
				       .arena = { &loop->account },
				       .earliest = GALE_FRAME_TIME_MAX };
	struct slab *slab = slab_new();
	bool fits = true;
	while (fits && inputs_read(inputs, slab))
		fits = keep(loop, slab);
	slab_free(slab);
	if (!fits)
		return gale_abort_over_budget(inputs->task, "loop over a smaller capture");

	// The passes are one average gap apart. They overlap only if the last would otherwise end
	// after GALE_FRAME_TIME_MAX.
	int64_t span = MAX(loop->latest - loop->earliest, 0);
	int64_t gap = span ? MAX(span / (int64_t)(loop->frame_count - 1), 1) : GALE_MICROSECOND;
	loop->period = MIN(span + gap, (GALE_FRAME_TIME_MAX - loop->latest) / passes);
	return true;
}

void capture_loop_release(struct capture_loop *loop)
{
	gale_arena_clear(&loop->arena);
	free(loop->chunks);
}

gale_chunk capture_loop_chunk(const struct capture_loop *loop, uint64_t number)
{
	const int64_t pass = (int64_t)(number / loop->chunk_count);
	gale_chunk chunk = loop->chunks[number % loop->chunk_count];
	chunk.shift = pass * loop->period;
	chunk.clock.previous += chunk.clock.previous ? chunk.shift : 0;
	chunk.clock.reached += chunk.clock.reached ? chunk.shift : 0;
	if (pass > 0)
		chunk.clock.reached =
			MAX(chunk.clock.reached, loop->clock.reached + chunk.shift - loop->period);
	return chunk;
}
