// SPDX-License-Identifier: BSD-3-Clause
// Small numbers that stand for pointers, to serve as message ids. Zero-initialise the table.
#pragma once

#include <stdlib.h>

#include <gale/memory.h>

struct slots {
	void **items; // NULL where vacant
	uint32_t *vacant;
	uint32_t count, vacant_count;
};

static inline uint32_t slots_add(struct slots *slots, void *item)
{
	if (!slots->vacant_count) {
		slots->vacant = gale_grow(slots->vacant, slots->count, sizeof *slots->vacant);
		slots->vacant[slots->vacant_count++] = slots->count;
		GALE_APPEND(slots->items, slots->count, NULL);
	}
	uint32_t slot = slots->vacant[--slots->vacant_count];
	slots->items[slot] = item;
	return slot;
}

static inline void *slots_take(struct slots *slots, uint32_t slot)
{
	void *item = slots->items[slot];
	slots->items[slot] = NULL;
	slots->vacant[slots->vacant_count++] = slot;
	return item;
}

static inline void slots_free(struct slots *slots)
{
	free(slots->items);
	free(slots->vacant);
}
