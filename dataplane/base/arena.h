// SPDX-License-Identifier: BSD-3-Clause
// A bump allocator whose memory is released all at once. A zeroed arena is empty.
// GALE_VIEW_PADDING readable bytes follow every allocation.
#pragma once

#include <gale/schema.h>

struct arena {
	char *next;
	size_t room; // at next
	size_t used;
	struct arena_chunk *chunks;
};

void arena_grow(struct arena *arena, size_t size);
void arena_reset(struct arena *arena); // keeps a modest chunk for reuse
void arena_free(struct arena *arena);

// Unaligned, and not zeroed.
static inline void *arena_bytes(struct arena *arena, size_t size)
{
	if (size >= arena->room)
		arena_grow(arena, size);
	void *bytes = arena->next;
	arena->next += size;
	arena->room -= size;
	arena->used += size;
	return bytes;
}

// Aligned for any type, and not zeroed.
static inline void *arena_alloc(struct arena *arena, size_t size)
{
	const size_t alignment = _Alignof(max_align_t);
	char *bytes = arena_bytes(arena, size + alignment - 1);
	return bytes + (-(uintptr_t)bytes & (alignment - 1));
}
