// SPDX-License-Identifier: BSD-3-Clause
// A piece of a capture, with the list of the frames that end in it. Each frame is followed by
// GALE_VIEW_PADDING readable bytes.
#pragma once

#include <gale/schema.h>

#include "dataplane/packet/frame.h"

// Small enough to stay in a core's own cache from the read to the decoding.
enum { SLAB_BYTES = 128 << 10 };

// Bytes on the heap, padded like a slab's.
struct spill {
	uint8_t *data;
	size_t capacity;
};

struct slab {
	uint8_t *bytes;
	size_t size;
	struct frame *frames;
	uint32_t count;
	struct spill spill; // the first frame, if it began in an earlier piece or is too large
};

struct slab *slab_new(void);
void slab_free(struct slab *slab);

static inline void slab_clear(struct slab *slab)
{
	slab->size = 0;
	slab->count = 0;
}

// Adds a copy of a frame; false if there is no room, which there always is in an empty slab.
bool slab_append(struct slab *slab, const struct frame *frame);

void spill_reserve(struct spill *spill, size_t size);
