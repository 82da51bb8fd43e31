// SPDX-License-Identifier: BSD-3-Clause
// Arenas cut small objects from blocks and keep a free list for each size class. A large object
// has a block to itself.
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <gale/memory.h>

#include "dataplane/state/block.h"

enum { SMALLEST = 16, LARGEST = 16 << 10, CLASSES = 21, FIRST_BLOCK = 256 };

// At the start of each block.
struct slab {
	LIST_ENTRY(slab) link;
	struct block block;
};

struct gale_arena_store {
	LIST_HEAD(, slab) slabs;
	struct block leaving; // being dismantled
	char *unused;
	size_t room, total;
	void *recycled[CLASSES];
};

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

static void *add_slab(struct gale_arena_store *store, struct block block)
{
	struct slab *slab = (struct slab *)block.data;
	slab->block = block;
	LIST_INSERT_HEAD(&store->slabs, slab, link);
	return slab + 1;
}

void *gale_arena_alloc(gale_arena *arena, size_t size)
{
	if (!arena->store) {
		if (!gale_charge(arena->account, sizeof(*arena->store)))
			return NULL;
		arena->store = gale_alloc(1, sizeof(*arena->store));
	}
	struct gale_arena_store *store = arena->store;
	struct block block;
	if (size > LARGEST) {
		bool made = block_new(&block, arena->account, sizeof(struct slab) + size);
		return made ? add_slab(store, block) : NULL;
	}

	unsigned class = class_of(size);
	void *object = store->recycled[class];
	if (object) {
		store->recycled[class] = *(void **)object;
		return memset(object, 0, size);
	}
	size = class_size(class);
	if (store->room < size) {
		size_t least = MAX(sizeof(struct slab) + size, FIRST_BLOCK);
		if (!block_new_next(&block, arena->account, store->total, least))
			return NULL;
		store->unused = add_slab(store, block);
		store->room = block.size - sizeof(struct slab);
		store->total += block.size;
	}
	object = store->unused;
	store->unused += size;
	store->room -= size;
	return object;
}

static struct block take_slab(struct slab *slab)
{
	LIST_REMOVE(slab, link);
	return slab->block;
}

void gale_arena_recycle(gale_arena *arena, void *object, size_t size)
{
	if (size > LARGEST) {
		struct block block = take_slab((struct slab *)object - 1);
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
		size_t bytes = block_release_some(&store->leaving, arena->account);
		freed += bytes;
		if (bytes)
			continue;
		if (LIST_EMPTY(&store->slabs)) {
			gale_refund(arena->account, sizeof(*store));
			free(store);
			arena->store = NULL;
			return true;
		}
		store->leaving = take_slab(LIST_FIRST(&store->slabs));
	}
	return false;
}

void gale_arena_clear(gale_arena *arena)
{
	while (!gale_arena_dismantle(arena))
		;
}
