// SPDX-License-Identifier: BSD-3-Clause
// A table's index maps hashes to entries. Its buckets are one cache line each, and all the tags of
// a bucket are compared at once, so that a look-up has no branch to mispredict. A bucket is filled
// from its front, and a full one runs over into the next.
//
// The top bits of a key's tag select its home bucket, so buckets are nearly sorted by tag. Growing
// is therefore a sequential copy that reads no entry, and it can pause after any bucket that is not
// full. Meanwhile, tags below `boundary` are in the new array and the rest are in the old one.
#pragma once

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "dataplane/runtime/block.h"

enum { BUCKET_SLOTS = 8, KEYS_PER_BUCKET = 4 };

// Both halves of an empty slot are 0.
struct index_bucket {
	uint32_t tags[BUCKET_SLOTS]; // see index_tag
	uint32_t refs[BUCKET_SLOTS]; // each names an entry; see lookup.h
};

struct bucket_array {
	struct block block;
	unsigned shift; // a tag shifted right by this is its home bucket
};

struct table_index {
	struct bucket_array current, old;
	uint64_t boundary; // UINT64_MAX unless growing
	size_t copied; // how many buckets of `old` have been copied
	size_t count;
	size_t cleared; // how many bytes of `current` index_clear_some has zeroed
};

static inline uint32_t index_tag(uint32_t hash)
{
	return hash | 1;
}

// Returns a bit for each slot that has the tag.
static inline unsigned bucket_matches(const struct index_bucket *bucket, uint32_t tag)
{
#ifdef __x86_64__
	const __m128i_u *tags = (const __m128i_u *)bucket->tags;
	const __m128i wanted = _mm_set1_epi32((int)tag);
	const __m128i same =
		_mm_packs_epi32(_mm_cmpeq_epi32(tags[0], wanted), _mm_cmpeq_epi32(tags[1], wanted));
	return (unsigned)_mm_movemask_epi8(_mm_packs_epi16(same, _mm_setzero_si128()));
#else
	unsigned matches = 0;
	for (unsigned slot = 0; slot < BUCKET_SLOTS; slot++)
		matches |= (unsigned)(bucket->tags[slot] == tag) << slot;
	return matches;
#endif
}

static inline unsigned bucket_count(const struct index_bucket *bucket)
{
	return __builtin_ctz(bucket_matches(bucket, 0) | 1 << BUCKET_SLOTS);
}

static inline bool bucket_is_full(const struct index_bucket *bucket)
{
	return bucket->tags[BUCKET_SLOTS - 1];
}

static inline void bucket_append(struct index_bucket *bucket, uint32_t tag, uint32_t ref)
{
	const unsigned slot = bucket_count(bucket);
	bucket->tags[slot] = tag;
	bucket->refs[slot] = ref;
}

static inline struct index_bucket *buckets_home(const struct bucket_array *buckets, uint32_t tag)
{
	return (struct index_bucket *)buckets->block.data + (tag >> buckets->shift);
}

static inline size_t buckets_homes(const struct bucket_array *buckets)
{
	return buckets->block.size ? (size_t)(UINT32_MAX >> buckets->shift) + 1 : 0;
}

static inline size_t buckets_capacity(const struct bucket_array *buckets)
{
	return buckets_homes(buckets) * KEYS_PER_BUCKET;
}

static inline bool index_is_growing(const struct table_index *index)
{
	return index->boundary != UINT64_MAX;
}

// Returns the bucket where a tag's probe starts. It ends at one that is not full, and never wraps.
static inline struct index_bucket *index_home(const struct table_index *index, uint32_t tag)
{
	return buckets_home(tag < index->boundary ? &index->current : &index->old, tag);
}

void index_init(struct table_index *index);

struct index_bucket *index_grow_for(struct table_index *index, gale_account *account, uint32_t tag);

// Returns the bucket for a new tag, given the one at which its probe ended, and grows the index if
// needed. Pass it to index_fill before any other call. Returns NULL if there is no memory.
static inline struct index_bucket *index_reserve(struct table_index *index, gale_account *account,
						 uint32_t tag, struct index_bucket *end)
{
	if (index->count == buckets_capacity(&index->current) &&
	    !(end = index_grow_for(index, account, tag)))
		return NULL;
	// The last bucket stays empty, to end every probe.
	const struct block *block =
		tag < index->boundary ? &index->current.block : &index->old.block;
	return (char *)(end + 1) < block->data + block->size ? end : NULL;
}

static inline void index_fill(struct table_index *index, struct index_bucket *reserved,
			      uint32_t tag, uint32_t ref)
{
	bucket_append(reserved, tag, ref);
	index->count++;
}

void index_remove(struct table_index *index, struct index_bucket *bucket, unsigned slot);

// Copies enough of a growing index to stay ahead of `lookups` more insertions.
void index_keep_growing(struct table_index *index, gale_account *account, unsigned lookups);

// Empties the index in steps, and returns true after the last. One that was far too large is freed.
bool index_clear_some(struct table_index *index, gale_account *account);

// Frees about one huge page, and returns how many bytes that was, or 0 if nothing was left.
size_t index_release_some(struct table_index *index, gale_account *account);
