// SPDX-License-Identifier: BSD-3-Clause
// Growing a table's index, and adding and removing its slots.
#include "dataplane/state/index.h"

#include <sys/param.h>

enum {
	FIRST_BITS = 4,
	MOST_BITS = 31,
	// Arrays up to these sizes grow in one step, and fourfold.
	AT_ONCE_BITS = 12,
	FOURFOLD_BITS = 16,
	// Probes run on into spare slots. At half load, a run this long has a chance of 2^-140.
	MOST_SPARE = 512,
	// The old array is then under 5/8 full when it is given up.
	COPIED_PER_KEY = 16,
};

// What an index without memory probes.
static const struct slot no_slots[2];

static unsigned bits_of(const struct slots *slots)
{
	return 32 - slots->shift;
}

static size_t capacity(const struct slots *slots)
{
	return slots->block.size ? (UINT32_MAX >> slots->shift) / 2 + 1 : 0;
}

static struct slot *first_empty(struct slot *slot)
{
	while (slot->place)
		slot++;
	return slot;
}

void index_init(struct index *index)
{
	*index = (struct index){
		.current = { .block.data = (char *)no_slots, .shift = 31 },
		.boundary = UINT64_MAX,
	};
}

// Touches slots with a write. A fresh page that is first read is the shared zero page, and
// replacing that costs a second fault, which interrupts every other lcore.
static void claim_pages(const struct slots *slots, size_t from, size_t to)
{
	enum { SMALLEST_PAGE = 4096 };
	const size_t end = MIN(to * sizeof(struct slot) + SMALLEST_PAGE, slots->block.size);
	for (size_t at = from * sizeof(struct slot); at < end; at += SMALLEST_PAGE)
		__atomic_fetch_add((volatile char *)slots->block.data + at, 0, __ATOMIC_RELAXED);
}

static void copy(struct index *index, gale_account *account, size_t amount)
{
	const struct slots current = index->current;
	struct block *old = &index->old.block;
	const struct slot *slots = (const struct slot *)old->data;
	size_t starts = 2 * capacity(&index->old), end = old->size / sizeof(*slots);
	size_t at = index->copied, goal = at + amount;
	const unsigned growth = index->old.shift - current.shift;

	claim_pages(&current, at << growth, goal << growth);
	for (; at < end && (at < goal || at >= starts || slots[at - 1].place); at++)
		if (slots[at].place)
			*first_empty(slots_start(&current, slots[at].tag)) = slots[at];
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
	bool at_once = bits <= AT_ONCE_BITS;
	bits = MAX(bits + (bits <= FOURFOLD_BITS ? 2 : 1), FIRST_BITS);
	if (bits > MOST_BITS)
		return false;
	size_t starts = (size_t)1 << bits;
	struct slots larger = { .shift = 32 - bits };
	if (!block_new(&larger.block, account,
		       (starts + MIN(starts / 2, MOST_SPARE)) * sizeof(struct slot)))
		return false;

	index->old = index->current;
	index->current = larger;
	index->copied = 0;
	copy(index, account, at_once ? starts : 1);
	return true;
}

struct slot *index_vacancy(struct index *index, gale_account *account, uint32_t tag)
{
	if (index->count == capacity(&index->current) && !grow(index, account))
		return NULL;
	const struct slots *slots = tag < index->boundary ? &index->current : &index->old;
	struct slot *slot = first_empty(slots_start(slots, tag));
	// The last slot stays empty, to end every probe.
	return (char *)(slot + 1) < slots->block.data + slots->block.size ? slot : NULL;
}

void index_remove(struct index *index, struct slot *slot)
{
	// Later slots of the run move back into the gap, unless their probe starts after it.
	for (struct slot *next = slot + 1; next->place; next++) {
		if (index_start(index, next->tag) <= slot) {
			*slot = *next;
			slot = next;
		}
	}
	*slot = (struct slot){ 0 };
	index->count--;
}

size_t index_release_some(struct index *index, gale_account *account)
{
	size_t bytes = block_release_some(&index->old.block, account);
	return bytes ? bytes : block_release_some(&index->current.block, account);
}
