// SPDX-License-Identifier: BSD-3-Clause
// Growing a table's index, and adding and removing its slots.
#include "dataplane/state/index.h"

#include <string.h>
#include <sys/param.h>

enum {
	FIRST_BITS = 4,
	MAX_BITS = 31,
	// Arrays of up to 2^12 slots are copied in one step, and those of up to 2^16 grow fourfold.
	AT_ONCE_BITS = 12,
	FOURFOLD_BITS = 16,
	// Probes run on into spare slots. At half load, one this long has a chance of 2^-140.
	MAX_SPARE = 512,
	// At this rate, the copy finishes before the old array is 5/8 full.
	COPIED_PER_KEY = 16,
	CLEARED_A_STEP = 256 << 10,
	// An index that has just grown fourfold holds a quarter of its capacity.
	SPARSEST_KEPT = 8,
};

// An empty index points here, so that a look-up needs no special case.
static const struct index_slot no_slots[2];

static unsigned bits_of(const struct slot_array *slots)
{
	return 32 - slots->shift;
}

static struct index_slot *first_empty(struct index_slot *slot)
{
	while (slot->ref)
		slot++;
	return slot;
}

void index_init(struct table_index *index)
{
	*index = (struct table_index){
		.current = { .block.data = (char *)no_slots, .shift = 31 },
		.boundary = UINT64_MAX,
	};
}

// Faults pages in with a write. A read would map the shared zero page, and replacing that later
// costs a second fault and a TLB shootdown, which interrupts every other lcore.
static void prefault(const struct slot_array *slots, size_t from, size_t to)
{
	enum { SMALLEST_PAGE = 4096 };
	const size_t end = MIN(to * sizeof(struct index_slot) + SMALLEST_PAGE, slots->block.size);
	for (size_t at = from * sizeof(struct index_slot); at < end; at += SMALLEST_PAGE)
		__atomic_fetch_add((volatile char *)slots->block.data + at, 0, __ATOMIC_RELAXED);
}

static void copy(struct table_index *index, gale_account *account, size_t amount)
{
	const struct slot_array current = index->current;
	struct block *old = &index->old.block;
	const struct index_slot *slots = (const struct index_slot *)old->data;
	size_t starts = 2 * slots_capacity(&index->old), end = old->size / sizeof(*slots);
	size_t at = index->copied, goal = at + amount;
	const unsigned growth = index->old.shift - current.shift;

	prefault(&current, at << growth, goal << growth);
	for (; at < end && (at < goal || at >= starts || slots[at - 1].ref); at++)
		if (slots[at].ref)
			*first_empty(slots_start(&current, slots[at].tag)) = slots[at];
	index->copied = at;
	index->boundary = at < end ? (uint64_t)at << index->old.shift : UINT64_MAX;
	block_release_to(old, account, at * sizeof(*slots));
}

void index_keep_growing(struct table_index *index, gale_account *account, unsigned lookups)
{
	copy(index, account, (size_t)lookups * COPIED_PER_KEY);
}

static bool grow(struct table_index *index, gale_account *account)
{
	unsigned bits = bits_of(&index->current);
	bool at_once = bits <= AT_ONCE_BITS;
	bits = MAX(bits + (bits <= FOURFOLD_BITS ? 2 : 1), FIRST_BITS);
	if (bits > MAX_BITS)
		return false;
	size_t starts = (size_t)1 << bits;
	struct slot_array larger = { .shift = 32 - bits };
	if (!block_new(&larger.block, account,
		       (starts + MIN(starts / 2, MAX_SPARE)) * sizeof(struct index_slot)))
		return false;

	index->old = index->current;
	index->current = larger;
	index->copied = 0;
	copy(index, account, at_once ? starts : 1);
	return true;
}

struct index_slot *index_grow_for(struct table_index *index, gale_account *account, uint32_t tag)
{
	return grow(index, account) ? first_empty(index_start(index, tag)) : NULL;
}

void index_remove(struct table_index *index, struct index_slot *slot)
{
	// Later slots of the run move back into the gap, unless their probe starts after it.
	for (struct index_slot *next = slot + 1; next->ref; next++) {
		if (index_start(index, next->tag) <= slot) {
			*slot = *next;
			slot = next;
		}
	}
	*slot = (struct index_slot){ 0 };
	index->count--;
}

bool index_clear_some(struct table_index *index, gale_account *account)
{
	struct block *block = &index->current.block;
	if (block_release_some(&index->old.block, account))
		return false;
	if (index->count * SPARSEST_KEPT < slots_capacity(&index->current)) {
		if (block_release_some(block, account))
			return false;
		index_init(index);
		return true;
	}
	const size_t bytes = MIN(block->size - index->cleared, (size_t)CLEARED_A_STEP);
	memset(block->data + index->cleared, 0, bytes);
	if ((index->cleared += bytes) < block->size)
		return false;
	*index = (struct table_index){ .current = index->current, .boundary = UINT64_MAX };
	return true;
}

size_t index_release_some(struct table_index *index, gale_account *account)
{
	size_t bytes = block_release_some(&index->old.block, account);
	return bytes ? bytes : block_release_some(&index->current.block, account);
}
