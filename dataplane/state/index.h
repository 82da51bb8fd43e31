// SPDX-License-Identifier: BSD-3-Clause
// A table's index maps hashes to entries, by linear probing.
//
// The top bits of a key's tag select the slot where its probe starts, so slots are nearly sorted by
// tag. Growing is therefore a sequential copy that reads no entry, and it can pause at any empty
// slot. Meanwhile, tags below `boundary` are in the new array and the rest are in the old one.
#pragma once

#include "dataplane/runtime/block.h"

struct index_slot {
	uint32_t tag; // the top half of the key's hash
	uint32_t ref; // names its entry (see lookup.h); 0 in an empty slot
};

struct slot_array {
	struct block block;
	unsigned shift; // a tag shifted right by this is the slot where its probe starts
};

struct table_index {
	struct slot_array current, old;
	uint64_t boundary; // UINT64_MAX unless growing
	size_t copied; // how many slots of `old` have been copied
	size_t count;
	size_t cleared; // how many bytes of `current` index_clear_some has zeroed
};

static inline struct index_slot *slots_start(const struct slot_array *slots, uint32_t tag)
{
	return (struct index_slot *)slots->block.data + (tag >> slots->shift);
}

static inline size_t slots_capacity(const struct slot_array *slots)
{
	return slots->block.size ? (UINT32_MAX >> slots->shift) / 2 + 1 : 0;
}

static inline bool index_is_growing(const struct table_index *index)
{
	return index->boundary != UINT64_MAX;
}

// Returns the slot where a tag's probe starts. A probe ends at an empty slot, and never wraps.
static inline struct index_slot *index_start(const struct table_index *index, uint32_t tag)
{
	return slots_start(tag < index->boundary ? &index->current : &index->old, tag);
}

void index_init(struct table_index *index);

struct index_slot *index_grow_for(struct table_index *index, gale_account *account, uint32_t tag);

// Returns the slot for a new tag, given the empty one at which its probe ended, and grows the index
// if needed. Pass it to index_fill before any other call. Returns NULL if there is no memory.
static inline struct index_slot *index_reserve(struct table_index *index, gale_account *account,
					       uint32_t tag, struct index_slot *empty)
{
	if (index->count == slots_capacity(&index->current) &&
	    !(empty = index_grow_for(index, account, tag)))
		return NULL;
	// The last slot stays empty, to end every probe.
	const struct block *block =
		tag < index->boundary ? &index->current.block : &index->old.block;
	return (char *)(empty + 1) < block->data + block->size ? empty : NULL;
}

static inline void index_fill(struct table_index *index, struct index_slot *reserved,
			      struct index_slot slot)
{
	*reserved = slot;
	index->count++;
}

void index_remove(struct table_index *index, struct index_slot *slot);

// Copies enough of a growing index to stay ahead of `lookups` more insertions.
void index_keep_growing(struct table_index *index, gale_account *account, unsigned lookups);

// Empties the index in steps, and returns true after the last. One that was far too large is freed.
bool index_clear_some(struct table_index *index, gale_account *account);

// Frees about one huge page, and returns how many bytes that was, or 0 if nothing was left.
size_t index_release_some(struct table_index *index, gale_account *account);
