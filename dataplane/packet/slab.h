// SPDX-License-Identifier: BSD-3-Clause
// A slab is a piece of a capture in memory, with the list of the frames that end in it. Each frame
// is followed by GALE_VIEW_PADDING readable bytes.
#pragma once

#include <gale/buffer.h>
#include <gale/packet.h>

// A slab is small enough to stay in a core's own cache between being read and being decoded.
enum { SLAB_BYTES = 128 << 10 };

// No record is smaller than 16 bytes, and one more may have begun in an earlier piece.
enum { SLAB_FRAMES = SLAB_BYTES / 16 + 1 };
enum { SLAB_MEMORY = SLAB_BYTES + SLAB_FRAMES * sizeof(gale_frame) };

// A boundary between two records of a capture, with what its parser knows there.
struct capture_place {
	uint64_t offset, packets, descriptions;
	int64_t last_time;
};

struct slab {
	uint8_t *bytes;
	size_t size;
	gale_frame *frames;
	uint32_t count;
	// The stamps of this many frames, from the first on, are known never to fall. A parser sees
	// that at no cost while it waits for each record's length.
	uint32_t ascending;
	gale_buffer spill; // holds a first frame that began in an earlier slab or is too large
	struct capture_place start; // in its file, at or before its first frame
	uint64_t first; // the number of that frame in its file
	gale_buffer marks; // from inputs_read: a capture_mark for each input that may have moved on
};

struct slab *slab_new(void);
void slab_free(struct slab *slab);

static inline void slab_clear(struct slab *slab)
{
	slab->size = slab->count = slab->ascending = 0;
}

// Adds a copy of a frame. Returns false if there is no room; an empty slab always has room.
bool slab_append(struct slab *slab, const gale_frame *frame);
