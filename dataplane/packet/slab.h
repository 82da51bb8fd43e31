// SPDX-License-Identifier: BSD-3-Clause
// A slab is a piece of a capture in memory, with the list of the frames that end in it. Each frame
// is followed by GALE_VIEW_PADDING readable bytes.
#pragma once

#include <gale/buffer.h>
#include <gale/capture.h>

// A slab is small enough to stay in a core's own cache between being read and being decoded.
enum { SLAB_BYTES = 128 << 10 };

struct slab {
	uint8_t *bytes;
	size_t size;
	gale_frame *frames;
	uint32_t count;
	gale_buffer spill; // holds a first frame that began in an earlier slab or is too large
};

struct slab *slab_new(void);
void slab_free(struct slab *slab);

// Adds a copy of a frame. Returns false if there is no room; an empty slab always has room.
bool slab_append(struct slab *slab, const gale_frame *frame);

// The chunk for a slab that comes next in the input. The clock is moved past its frames.
static inline gale_chunk chunk_of_slab(const struct slab *slab, gale_frame_clock *clock)
{
	const gale_chunk chunk = { slab->frames, slab->count, 0, *clock };
	gale_frame_clock after = *clock;
	for (uint32_t i = 0; i < chunk.count; i++)
		gale_frame_clock_add(&after, chunk.frames[i].time);
	*clock = after;
	return chunk;
}
