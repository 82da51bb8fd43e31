// SPDX-License-Identifier: BSD-3-Clause
// Allocates and fills slabs.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/prefetch.h>

#include "dataplane/packet/slab.h"

enum { BYTES_AHEAD = 1024, FRAMES_AHEAD = 16 };

struct slab *slab_new(void)
{
	struct slab *slab = gale_alloc(1, sizeof *slab);
	slab->bytes = gale_alloc(SLAB_BYTES + GALE_VIEW_PADDING, 1);
	slab->frames = gale_resize(NULL, SLAB_FRAMES, sizeof *slab->frames);
	return slab;
}

void slab_free(struct slab *slab)
{
	if (!slab)
		return;
	free(slab->bytes);
	free(slab->frames);
	gale_buffer_free(&slab->spill);
	gale_buffer_free(&slab->marks);
	free(slab);
}

// Another core has read this slab since it was last filled, so it is prefetched for writing.
bool slab_append(struct slab *slab, const gale_frame *frame)
{
	uint8_t *data = slab->bytes + slab->size;
	gale_prefetch_to_write(slab->bytes + (slab->size + BYTES_AHEAD) % SLAB_BYTES, 1);
	gale_prefetch_to_write(slab->frames + MIN(slab->count + FRAMES_AHEAD, SLAB_FRAMES), 1);
	if (slab->count < SLAB_FRAMES && frame->captured <= SLAB_BYTES - slab->size) {
		slab->size += frame->captured;
	} else if (slab->count == 0) {
		slab->spill.size = 0;
		data = (uint8_t *)gale_buffer_room(&slab->spill, frame->captured);
	} else {
		return false;
	}
	slab->frames[slab->count] = *frame;
	slab->frames[slab->count++].data = memcpy(data, frame->data, frame->captured);
	return true;
}
