// SPDX-License-Identifier: BSD-3-Clause
// Growing a table's index, and adding and removing its slots.
#include "dataplane/state/index.h"

#include <string.h>
#include <sys/param.h>

enum {
	FIRST_BITS = 1,
	MAX_BITS = 28,
	// Arrays of up to 2^9 buckets are copied in one step, and those of up to 2^13 grow
	// fourfold.
	AT_ONCE_BITS = 9,
	FOURFOLD_BITS = 13,
	// Probes run on into spare buckets. At half load, one this long has a chance of 2^-140.
	MAX_SPARE = 64,
	// At this rate, the copy finishes before the old array is 5/8 full.
	COPIED_PER_KEY = 2,
	CLEARED_A_STEP = 256 << 10,
	// An index that has just grown fourfold holds a quarter of its capacity.
	SPARSEST_KEPT = 8,
};

// An empty index points here, so that a look-up needs no special case.
static const struct index_bucket no_buckets[2];

static struct index_bucket *first_with_room(struct index_bucket *bucket)
{
	while (bucket_is_full(bucket))
		bucket++;
	return bucket;
}

void index_init(struct table_index *index)
{
	*index = (struct table_index){
		.current = { .block.data = (char *)no_buckets, .shift = 31 },
		.boundary = UINT64_MAX,
	};
}

// Faults pages in with a write. A read would map the shared zero page, and replacing that later
// costs a second fault and a TLB shootdown, which interrupts every other lcore.
static void prefault(const struct block *block, size_t from, size_t to)
{
	enum { SMALLEST_PAGE = 4096 };
	const size_t end = MIN(to * sizeof(struct index_bucket) + SMALLEST_PAGE, block->size);
	for (size_t at = from * sizeof(struct index_bucket); at < end; at += SMALLEST_PAGE)
		__atomic_fetch_add((volatile char *)block->data + at, 0, __ATOMIC_RELAXED);
}

static void copy(struct table_index *index, gale_account *account, size_t amount)
{
	const struct bucket_array current = index->current;
	struct block *old = &index->old.block;
	const struct index_bucket *buckets = (const struct index_bucket *)old->data;
	const size_t homes = buckets_homes(&index->old), end = old->size / sizeof(*buckets);
	size_t at = index->copied;
	const size_t goal = at + amount;
	const unsigned growth = index->old.shift - current.shift;

	prefault(&current.block, at << growth, goal << growth);
	for (; at < end && (at < goal || at >= homes || bucket_is_full(&buckets[at - 1])); at++) {
		const struct index_bucket *from = &buckets[at];
		for (unsigned slot = 0, count = bucket_count(from); slot < count; slot++)
			bucket_append(first_with_room(buckets_home(&current, from->tags[slot])),
				      from->tags[slot], from->refs[slot]);
	}
	index->copied = at;
	index->boundary = at < end ? (uint64_t)at << index->old.shift : UINT64_MAX;
	block_release_to(old, account, at * sizeof(*buckets));
}

void index_keep_growing(struct table_index *index, gale_account *account, unsigned lookups)
{
	copy(index, account, (size_t)lookups * COPIED_PER_KEY);
}

static bool grow(struct table_index *index, gale_account *account)
{
	const unsigned old_bits = 32 - index->current.shift;
	const unsigned bits = !index->current.block.size
				      ? FIRST_BITS
				      : old_bits + (old_bits <= FOURFOLD_BITS ? 2 : 1);
	if (bits > MAX_BITS)
		return false;
	const size_t homes = (size_t)1 << bits;
	struct bucket_array larger = { .shift = 32 - bits };
	if (!block_new(&larger.block, account,
		       (homes + MIN(homes / 2, MAX_SPARE)) * sizeof(struct index_bucket)))
		return false;

	index->old = index->current;
	index->current = larger;
	index->copied = 0;
	copy(index, account, old_bits <= AT_ONCE_BITS ? homes : 1);
	return true;
}

struct index_bucket *index_grow_for(struct table_index *index, gale_account *account, uint32_t tag)
{
	return grow(index, account) ? first_with_room(index_home(index, tag)) : NULL;
}

static void move_slot(struct index_bucket *to, unsigned to_slot, const struct index_bucket *from,
		      unsigned from_slot)
{
	to->tags[to_slot] = from->tags[from_slot];
	to->refs[to_slot] = from->refs[from_slot];
}

void index_remove(struct table_index *index, struct index_bucket *bucket, unsigned slot)
{
	// A key that has run over the bucket with the gap moves back into it, and leaves a later
	// gap.
	for (struct index_bucket *next = bucket; bucket_is_full(next++);) {
		for (unsigned i = 0; bucket != next && i < BUCKET_SLOTS && next->tags[i]; i++) {
			if (index_home(index, next->tags[i]) <= bucket) {
				move_slot(bucket, slot, next, i);
				bucket = next;
				slot = i;
			}
		}
	}
	const unsigned last = bucket_count(bucket) - 1;
	move_slot(bucket, slot, bucket, last);
	move_slot(bucket, last, no_buckets, 0);
	index->count--;
}

bool index_clear_some(struct table_index *index, gale_account *account)
{
	struct block *block = &index->current.block;
	if (block_release_some(&index->old.block, account))
		return false;
	if (index->count * SPARSEST_KEPT < buckets_capacity(&index->current)) {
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
