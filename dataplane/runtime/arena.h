// SPDX-License-Identifier: BSD-3-Clause
// A bump allocator whose memory is released all at once. A zeroed arena is empty and draws on the
// heap, outside the budget. GALE_VIEW_PADDING readable bytes follow every allocation. The public
// gale_arena is this with an account and free lists.
#pragma once

#include <sys/queue.h>

#include <gale/arena.h>
#include <gale/schema.h>

struct arena {
	char *next;
	size_t room; // the bytes that are free at `next`
	size_t used, capacity;
	LIST_HEAD(, arena_chunk) chunks; // the newest first
	gale_account *account; // or NULL
};

bool arena_grow(struct arena *arena, size_t size); // false only if the account refuses
// These two are for an arena without an account.
void arena_reset(struct arena *arena); // keeps one chunk of modest size for reuse
void arena_free(struct arena *arena);

// Moves an arena to another address, and leaves `from` empty. Its allocations stay where they are.
void arena_move(struct arena *to, struct arena *from);

// Returns memory that is neither aligned nor zeroed, or NULL if the account refuses.
static inline void *arena_bytes(struct arena *arena, size_t size)
{
	if (size >= arena->room && !arena_grow(arena, size))
		return NULL;
	void *bytes = arena->next;
	arena->next += size;
	arena->room -= size;
	arena->used += size;
	return bytes;
}

// For an arena without an account. The memory is aligned for any type, and not zeroed.
static inline void *arena_alloc(struct arena *arena, size_t size)
{
	const size_t alignment = _Alignof(max_align_t);
	char *bytes = arena_bytes(arena, size + alignment - 1);
	return bytes + (-(uintptr_t)bytes & (alignment - 1));
}
