// SPDX-License-Identifier: BSD-3-Clause
// The arena's chunks.
#include "dataplane/base/arena.h"

#include <sys/param.h>

#include "dataplane/base/memory.h"

enum { FIRST_CHUNK = 4 << 10, LARGEST_KEPT_CHUNK = 1 << 20 };

struct arena_chunk {
	struct arena_chunk *older;
	size_t size;
	char bytes[];
};

void arena_grow(struct arena *arena, size_t size)
{
	const size_t doubled = arena->chunks ? 2 * arena->chunks->size : FIRST_CHUNK;
	size = MAX(size + 1, MIN(doubled, (size_t)LARGEST_KEPT_CHUNK));
	struct arena_chunk *chunk = gale_resize(NULL, 1, sizeof *chunk + size + GALE_VIEW_PADDING);
	chunk->older = arena->chunks;
	chunk->size = size;
	arena->chunks = chunk;
	arena->next = chunk->bytes;
	arena->room = size;
}

static void free_chunks(struct arena_chunk *chunk)
{
	while (chunk) {
		struct arena_chunk *older = chunk->older;
		free(chunk);
		chunk = older;
	}
}

void arena_reset(struct arena *arena)
{
	struct arena_chunk *newest = arena->chunks;
	if (!newest || newest->size > LARGEST_KEPT_CHUNK) {
		arena_free(arena);
		return;
	}
	free_chunks(newest->older);
	newest->older = NULL;
	*arena = (struct arena){ .next = newest->bytes, .room = newest->size, .chunks = newest };
}

void arena_free(struct arena *arena)
{
	free_chunks(arena->chunks);
	*arena = (struct arena){ 0 };
}
