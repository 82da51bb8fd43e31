// SPDX-License-Identifier: BSD-3-Clause
// A table's index: from a hash to the places of entries, by linear probing.
//
// The top bits of a key's tag are the slot where its probe starts, so slots lie in nearly the order
// of their tags. Growing is therefore one sequential copy that reads no entry, and it can stop
// after any run of full slots: tags below `boundary` are in the new array and the rest in the old.
#pragma once

#include "dataplane/runtime/block.h"

struct slot {
	uint32_t tag; // the top half of the key's hash
	uint32_t place; // of its entry; 0 in an empty slot
};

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

static inline struct slot *slots_start(const struct slots *slots, uint32_t tag)
{
	return (struct slot *)slots->block.data + (tag >> slots->shift);
}

static inline bool index_is_growing(const struct index *index)
{
	return index->boundary != UINT64_MAX;
}

// Where the probe for a tag starts. It ends at an empty slot, and never wraps around.
static inline struct slot *index_start(const struct index *index, uint32_t tag)
{
	return slots_start(tag < index->boundary ? &index->current : &index->old, tag);
}

void index_init(struct index *index);

// The slot for a new tag, which index_fill must take before any other call; NULL if the account
// refuses.
struct slot *index_vacancy(struct index *index, gale_account *account, uint32_t tag);

static inline void index_fill(struct index *index, struct slot *vacancy, struct slot slot)
{
	*vacancy = slot;
	index->count++;
}

void index_remove(struct index *index, struct slot *slot);

// While growing: copies enough to stay ahead of `lookups` more keys.
void index_keep_growing(struct index *index, gale_account *account, unsigned lookups);

// As block_release_some.
size_t index_release_some(struct index *index, gale_account *account);
