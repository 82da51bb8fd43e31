// SPDX-License-Identifier: BSD-3-Clause
// Arenas cut objects from chunks. A gale_arena also keeps a free list for each size class, and
// gives a large object a chunk to itself, so that it can be freed alone.
#include "dataplane/runtime/arena.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/runtime/block.h"

enum { SMALLEST = 16, LARGEST = 16 << 10, CLASSES = 21 };
enum { FIRST_CHUNK = 256, FIRST_HEAP_CHUNK = 1 << 10, LARGEST_KEPT_CHUNK = 1 << 20 };

// The header at the start of each block.
struct arena_chunk {
	LIST_ENTRY(arena_chunk) link;
	struct block block;
};

enum { CHUNK_OVERHEAD = sizeof(struct arena_chunk) + GALE_VIEW_PADDING };

struct gale_arena_store {
	struct arena arena;
	struct block dismantling;
	void *recycled[CLASSES];
};

static void *add_chunk(struct arena *arena, struct block block)
{
	struct arena_chunk *chunk = (struct arena_chunk *)block.data;
	chunk->block = block;
	LIST_INSERT_HEAD(&arena->chunks, chunk, link);
	return chunk + 1;
}

static struct block take_chunk(struct arena_chunk *chunk)
{
	LIST_REMOVE(chunk, link);
	return chunk->block;
}

static void fill_from(struct arena *arena, struct block block)
{
	arena->next = add_chunk(arena, block);
	arena->room = block.size - CHUNK_OVERHEAD;
	arena->capacity += block.size;
}

bool arena_grow(struct arena *arena, size_t size)
{
	const size_t least = CHUNK_OVERHEAD + size + 1;
	struct block block = { 0 };
	if (!arena->account) {
		block.size =
			MAX(least, MIN(FIRST_HEAP_CHUNK + 2 * arena->capacity, LARGEST_KEPT_CHUNK));
		block.data = gale_resize(NULL, 1, block.size);
	} else if (!block_new_next(&block, arena->account, arena->capacity,
				   MAX(least, FIRST_CHUNK))) {
		return false;
	}
	fill_from(arena, block);
	return true;
}

void arena_free(struct arena *arena)
{
	for (struct arena_chunk *chunk = LIST_FIRST(&arena->chunks), *older; chunk; chunk = older) {
		older = LIST_NEXT(chunk, link);
		free(chunk);
	}
	*arena = (struct arena){ 0 };
}

void arena_move(struct arena *to, struct arena *from)
{
	*to = *from;
	*from = (struct arena){ 0 };
	if (!LIST_EMPTY(&to->chunks))
		LIST_FIRST(&to->chunks)->link.le_prev = &LIST_FIRST(&to->chunks);
}

void arena_reset(struct arena *arena)
{
	struct arena_chunk *newest = LIST_FIRST(&arena->chunks);
	const bool keep = newest && newest->block.size <= LARGEST_KEPT_CHUNK;
	const struct block block = keep ? take_chunk(newest) : (struct block){ 0 };
	arena_free(arena);
	if (keep)
		fill_from(arena, block);
}

// Classes are 16, 24, 32, 48, 64, 96, ... bytes.
static size_t class_size(unsigned class)
{
	return (size_t)(class % 2 ? SMALLEST * 3 / 2 : SMALLEST) << class / 2;
}

static unsigned class_of(size_t size)
{
	if (size <= SMALLEST)
		return 0;
	unsigned class = 2 * (unsigned)(63 - __builtin_clzll((size - 1) / SMALLEST)) + 1;
	return class + (size > class_size(class));
}

void *gale_arena_alloc(gale_arena *arena, size_t size)
{
	if (!arena->store) {
		if (!gale_charge(arena->account, sizeof(*arena->store)))
			return NULL;
		arena->store = gale_alloc(1, sizeof(*arena->store));
	}
	struct gale_arena_store *store = arena->store;
	store->arena.account = arena->account;
	if (size > LARGEST) {
		struct block block;
		bool made = block_new(&block, arena->account, CHUNK_OVERHEAD + size);
		return made ? add_chunk(&store->arena, block) : NULL;
	}

	unsigned class = class_of(size);
	void *object = store->recycled[class];
	if (!object) // blocks that are charged to an account come zeroed
		return arena_bytes(&store->arena, class_size(class));
	store->recycled[class] = *(void **)object;
	// The next one may have been free for long, and its link is read as soon as it is taken.
	__builtin_prefetch(store->recycled[class], 1);
	return memset(object, 0, size);
}

void gale_arena_recycle(gale_arena *arena, void *object, size_t size)
{
	if (size > LARGEST) {
		struct block block = take_chunk((struct arena_chunk *)object - 1);
		block_release_to(&block, arena->account, block.size);
		return;
	}
	void **list = &arena->store->recycled[class_of(size)];
	*(void **)object = *list;
	*list = object;
}

bool gale_arena_dismantle(gale_arena *arena)
{
	struct gale_arena_store *store = arena->store;
	if (!store)
		return true;
	for (size_t freed = 0; freed < HUGE_PAGE;) {
		size_t bytes = block_release_some(&store->dismantling, arena->account);
		freed += bytes;
		if (bytes)
			continue;
		if (LIST_EMPTY(&store->arena.chunks)) {
			gale_refund(arena->account, sizeof(*store));
			free(store);
			arena->store = NULL;
			return true;
		}
		store->dismantling = take_chunk(LIST_FIRST(&store->arena.chunks));
	}
	return false;
}

void gale_arena_clear(gale_arena *arena)
{
	while (!gale_arena_dismantle(arena))
		;
}
