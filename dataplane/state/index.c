// SPDX-License-Identifier: BSD-3-Clause
// Growing a table's index, and adding and removing its slots.
#include "dataplane/state/index.h"

#include <sys/param.h>

enum {
	FIRST_BITS = 4,
	MOST_BITS = 64 - PLACE_BITS - 1,
	// Small arrays grow fourfold, and in one step.
	SMALL_BITS = 12,
	// Probes run on into spare slots. At half load, a run this long has a chance of 2^-140.
	MOST_SPARE = 512,
	// The old array is then at most 9/16 full when it is given up.
	COPIED_PER_KEY = 16,
};

// What an index without memory probes.
static const uint64_t no_slots[2];

static unsigned bits_of(const struct slots *slots)
{
	return 64 - slots->shift;
}

static size_t capacity(const struct slots *slots)
{
	return slots->block.size ? (size_t)1 << (bits_of(slots) - 1) : 0;
}

static uint64_t *first_empty(uint64_t *slot)
{
	while (*slot)
		slot++;
	return slot;
}

void index_init(struct index *index)
{
	*index = (struct index){
		.current = { .block.data = (char *)no_slots, .shift = 63 },
		.boundary = UINT64_MAX,
	};
}

static void copy(struct index *index, gale_account *account, size_t amount)
{
	const struct slots current = index->current;
	struct block *old = &index->old.block;
	const uint64_t *slots = (const uint64_t *)old->data;
	size_t starts = 2 * capacity(&index->old), end = old->size / sizeof(*slots);
	size_t at = index->copied, goal = at + amount;

	for (; at < end && (at < goal || at >= starts || slots[at - 1]); at++)
		if (slots[at])
			*first_empty(slots_start(&current, slots[at])) = slots[at];
	index->copied = at;
	index->boundary = at < end ? (uint64_t)at << index->old.shift : UINT64_MAX;
	block_release_to(old, account, at * sizeof(*slots));
}

void index_keep_growing(struct index *index, gale_account *account, unsigned lookups)
{
	copy(index, account, (size_t)lookups * COPIED_PER_KEY);
}

static bool grow(struct index *index, gale_account *account)
{
	unsigned bits = bits_of(&index->current);
	bool small = bits <= SMALL_BITS;
	bits = MAX(bits + (small ? 2 : 1), FIRST_BITS);
	if (bits > MOST_BITS)
		return false;
	size_t starts = (size_t)1 << bits;
	struct slots larger = { .shift = 64 - bits };
	if (!block_new(&larger.block, account,
		       (starts + MIN(starts / 2, MOST_SPARE)) * sizeof(uint64_t)))
		return false;

	index->old = index->current;
	index->current = larger;
	index->copied = 0;
	copy(index, account, small ? starts : 1);
	return true;
}

bool index_make_room(struct index *index, gale_account *account, uint64_t tag)
{
	if (index->count == capacity(&index->current) && !grow(index, account))
		return false;
	// The last slot stays empty, to end every probe.
	const struct slots *slots = tag < index->boundary ? &index->current : &index->old;
	const uint64_t *end = (const uint64_t *)(slots->block.data + slots->block.size);
	return first_empty(slots_start(slots, tag)) + 1 < end;
}

void index_insert(struct index *index, uint64_t slot)
{
	*first_empty(index_start(index, slot)) = slot;
	index->count++;
}

void index_remove(struct index *index, uint64_t *slot)
{
	// Later slots of the run move back into the gap, unless their probe starts after it.
	for (uint64_t *next = slot + 1; *next; next++) {
		if (index_start(index, *next) <= slot) {
			*slot = *next;
			slot = next;
		}
	}
	*slot = 0;
	index->count--;
}

size_t index_release_some(struct index *index, gale_account *account)
{
	size_t bytes = block_release_some(&index->old.block, account);
	return bytes ? bytes : block_release_some(&index->current.block, account);
}
