// SPDX-License-Identifier: BSD-3-Clause
// The inner loops of a table, compiled once for each shape of key.
#pragma once

#include "dataplane/state/index.h"
#include "dataplane/state/key.h"

// An entry's place is its chunk's number, above its offset there in words. Chunk 0 is never used.
enum { OFFSET_BITS = 18, MOST_CHUNKS = 1 << (32 - OFFSET_BITS) };
_Static_assert(HUGE_PAGE == sizeof(uint64_t) << OFFSET_BITS, "a place can address a whole chunk");

// What a look-up reads of a table.
struct table_core {
	struct index index;
	// For each chunk, its address less that of its first place, so that one step finds an
	// entry.
	uintptr_t *origins;
	uint32_t entry_size, key_offset, key_size;
};

// NULL for place 0.
static inline char *entry_at(const uintptr_t *origins, uint32_t place)
{
	return (char *)(origins[place >> OFFSET_BITS] + place * sizeof(uint64_t));
}

// The most keys whose cache misses overlap.
enum { LOOKUP_MAX = 256 };

struct lookup {
	const char *keys;
	size_t stride, count;
	uint32_t tags[LOOKUP_MAX];
	text_key packed[LOOKUP_MAX]; // short text as it is stored; other text as what matches none
	size_t unsettled_count;
	uint8_t unsettled[LOOKUP_MAX];
};

struct key_shape {
	// Sets `tags` and `packed`, and prefetches the slots.
	void (*hash)(const struct table_core *table, struct lookup *lookup);
	// While the index is not growing: finds nearly all keys that are there, and lists the
	// others as unsettled.
	void (*match)(const struct table_core *table, struct lookup *lookup, void **values);
};

// Of a key size, or GALE_TEXT_KEY.
const struct key_shape *key_shape_of(size_t size);
