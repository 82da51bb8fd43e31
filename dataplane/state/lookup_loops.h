// SPDX-License-Identifier: BSD-3-Clause
// What the loops of a look-up share, whichever instructions they use.
#pragma once

#include <sys/param.h>

#include "dataplane/state/hash.h"
#include "dataplane/state/lookup.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(condition, 0)

extern struct hash_seed lookup_seed __attribute__((visibility("hidden")));

// Replaces the loops for which this CPU has faster ones.
void lookup_use_vectors(struct lookup_loops *loops, size_t key_size);

typedef uint64_t two_words __attribute__((vector_size(sizeof(text_key)), aligned(1)));

// For each size of short text: the bits to keep of its two words, and its size in the last byte.
#define KEEP(bytes) ((bytes) <= 0 ? 0 : UINT64_MAX >> ((bytes) >= 8 ? 0 : (64 - 8 * (bytes)) % 64))
// clang-format off
#define PACK(size) { { KEEP(size), KEEP((size) - 8) }, { 0, UINT64_C(size) << 56 } }
// clang-format on
static const struct {
	two_words keep, size;
} packing[] = { PACK(0), PACK(1), PACK(2),  PACK(3),  PACK(4),  PACK(5),  PACK(6),  PACK(7),
		PACK(8), PACK(9), PACK(10), PACK(11), PACK(12), PACK(13), PACK(14), PACK(15) };

// Hashes long text, and also empty text, whose pointer may have no readable bytes after it.
uint64_t lookup_hash_empty_or_long(const gale_text *text, text_key *packed);

ALWAYS_INLINE bool is_empty_or_long(const gale_text *text)
{
	return UNLIKELY(text->size - 1 >= sizeof(text_key) - 1);
}

ALWAYS_INLINE two_words pack(const gale_text *text, text_key *packed)
{
	return *(two_words *)packed = (*(const two_words *)text->data & packing[text->size].keep) |
				      packing[text->size].size;
}

ALWAYS_INLINE bool packed_differs(const char *stored, const text_key *packed)
{
	const text_key *own = (const text_key *)stored;
	return UNLIKELY(own->words[0] != packed->words[0] || own->words[1] != packed->words[1]);
}

ALWAYS_INLINE uint32_t tag_of_hash(uint64_t hash)
{
	return index_tag(hash_finish(hash) >> 32);
}

ALWAYS_INLINE void list_miss(struct table_lookup *lookup, size_t *misses, size_t key)
{
	lookup->misses[(*misses)++] = (uint8_t)key;
}

ALWAYS_INLINE void set_tag(const struct bucket_array *buckets, struct table_lookup *lookup,
			   size_t key, uint32_t tag)
{
	lookup->tags[key] = tag;
	__builtin_prefetch(buckets_home(buckets, tag));
}

// A loop uses a result this many keys after it began to work it out. The CPU has room for only a
// few dozen instructions that wait, which long chains would fill.
enum { LAG = 16 };

typedef uint32_t ref_finder(const struct index_bucket *home, uint32_t tag);

// If no slot has the tag, the last one names no entry, or one with another key.
ALWAYS_INLINE uint32_t first_ref(const struct index_bucket *home, unsigned slots)
{
	return home->refs[__builtin_ctzll(slots | 1 << (BUCKET_SLOTS - 1))];
}

ALWAYS_INLINE void *fetch_entry(const uintptr_t *bases, uint32_t ref, size_t last_byte)
{
	char *entry = entry_at(bases, ref);
	__builtin_prefetch(entry);
	if (last_byte)
		__builtin_prefetch((char *)((uintptr_t)entry + last_byte));
	return entry;
}

ALWAYS_INLINE void find_and_fetch(const struct table_core *table, const struct table_lookup *lookup,
				  void **values, ref_finder *find_ref, size_t last_byte)
{
	const struct bucket_array buckets = table->index.current;
	const uintptr_t *bases = table->bases;
	const size_t count = lookup->count, lag = MIN(count, LAG);
	const uint32_t *tags = lookup->tags;
	uint32_t refs[LOOKUP_MAX];
	for (size_t i = 0; i < lag; i++)
		refs[i] = find_ref(buckets_home(&buckets, tags[i]), tags[i]);
#pragma GCC unroll 4
	for (size_t i = LAG; i < count; i++) {
		refs[i] = find_ref(buckets_home(&buckets, tags[i]), tags[i]);
		values[i - LAG] = fetch_entry(bases, refs[i - LAG], last_byte);
	}
	for (size_t i = count - lag; i < count; i++)
		values[i] = fetch_entry(bases, refs[i], last_byte);
}

// Small entries mostly lie in one cache line, so one prefetch is enough for them.
ALWAYS_INLINE void find_entries(const struct table_core *table, const struct table_lookup *lookup,
				void **values, ref_finder *find_ref)
{
	if (table->entry_size <= GALE_CACHE_LINE / 2)
		find_and_fetch(table, lookup, values, find_ref, 0);
	else
		find_and_fetch(table, lookup, values, find_ref, table->entry_size - 1);
}

// `shape` is the caller's own constant, which compare_keys only passes on.
typedef bool key_comparer(int shape, const char *stored, const char *key, size_t size,
			  const text_key *packed);

ALWAYS_INLINE void compare_keys(int shape, const struct table_core *table,
				struct table_lookup *lookup, void *const *values,
				key_comparer *differs)
{
	const size_t size = table->key_size, key_offset = table->key_offset;
	const size_t stride = lookup->stride, count = lookup->count;
	const char *key = lookup->keys;
	size_t misses = 0;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++, key += stride) {
		const char *entry = values[i];
		if (UNLIKELY(!entry ||
			     differs(shape, entry + key_offset, key, size, &lookup->packed[i])))
			list_miss(lookup, &misses, i);
	}
	lookup->miss_count = misses;
}
