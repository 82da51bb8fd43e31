// SPDX-License-Identifier: BSD-3-Clause
// A table's index: from a hash to the places of entries, by linear probing.
//
// A slot is 0, or a hash's top bits (its tag) above an entry's place. The tag's own top bits are
// the slot where probing starts, so slots lie in nearly the order of their hashes. Growing is
// therefore one sequential copy that reads no entry, and it can stop after any run of full slots:
// tags below `boundary` are in the new array and the rest in the old.
#pragma once

#include "dataplane/state/block.h"

enum { PLACE_BITS = 34 };
#define PLACE_MASK ((UINT64_C(1) << PLACE_BITS) - 1)

struct slots {
	struct block block;
	unsigned shift; // from a tag to its first slot
};

struct index {
	struct slots current, old;
	uint64_t boundary; // UINT64_MAX unless growing
	size_t copied; // slots of `old`
	size_t count;
};

// The tag's lowest bit is set, so that no slot in use is 0.
static inline uint64_t index_tag(uint64_t hash)
{
	return (hash & ~PLACE_MASK) | (PLACE_MASK + 1);
}

static inline uint64_t *slots_start(const struct slots *slots, uint64_t tag)
{
	return (uint64_t *)slots->block.data + (tag >> slots->shift);
}

static inline bool index_is_growing(const struct index *index)
{
	return index->boundary != UINT64_MAX;
}

// Where the probe for a tag starts. It ends at an empty slot, and never wraps around.
static inline uint64_t *index_start(const struct index *index, uint64_t tag)
{
	return slots_start(tag < index->boundary ? &index->current : &index->old, tag);
}

void index_init(struct index *index);

// Makes sure that index_insert can follow; false if the account refuses.
bool index_make_room(struct index *index, gale_account *account, uint64_t tag);
void index_insert(struct index *index, uint64_t slot);
void index_remove(struct index *index, uint64_t *slot);

// While growing: copies enough to stay ahead of `lookups` more keys.
void index_keep_growing(struct index *index, gale_account *account, unsigned lookups);

// As block_release_some.
size_t index_release_some(struct index *index, gale_account *account);
