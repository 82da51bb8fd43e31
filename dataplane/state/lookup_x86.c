// SPDX-License-Identifier: BSD-3-Clause
// The loops of a look-up with AVX2 and AVX-512. Every table finds its entries with them. Two common
// kinds of key are also hashed and compared here: short text, and keys of three 16-byte blocks,
// such as a flow's. Keyed rounds of AES take fewer instructions than multiplying does. AVX-512
// hashes four keys at once and gives the same tags as AVX2, which does those that are left over.
#include <immintrin.h>

#include <gale/lanes.h>
#include <gale/table.h>

#include "dataplane/state/lookup_loops.h"

enum { BLOCK = sizeof(__m128i), GROUP = sizeof(__m512i) / BLOCK };
// Long texts seldom come alone, so after one, this many keys are hashed singly.
enum { ODD_TEXT_RUN = 64 };

// These are macros so that they serve both widths.
#define HASH_ONE_BLOCK(round, keys, block)                                                         \
	round(round(round((block) ^ (keys)[0], (keys)[1]), (keys)[2]), (keys)[0])

// Two keyed rounds spread each block over the whole state before the next is added, so that a
// sender cannot choose keys whose differences cancel. A round ends by adding its key, so a block
// can stand in for that.
#define HASH_THREE_BLOCKS(round, keys, a, b, c)                                                    \
	({                                                                                         \
		__auto_type state = round(round((a) ^ (keys)[0], (keys)[1]), b);                   \
		state = round(round(state, (keys)[2]), c);                                         \
		round(round(round(state, (keys)[0]), (keys)[1]), (keys)[2]);                       \
	})

ALWAYS_INLINE __m128i block_at(const void *bytes)
{
	return _mm_loadu_si128(bytes);
}

struct round_keys {
	__m128i narrow[3];
};

ALWAYS_INLINE struct round_keys round_keys(void)
{
	const uint64_t *words = lookup_seed.words;
	return (struct round_keys){ { block_at(words + 2), block_at(words + 4),
				      block_at(words + 6) } };
}

GALE_WITH_AVX2 __attribute__((noinline)) static void
hash_texts_between(const struct table_core *table, struct table_lookup *lookup, size_t first,
		   size_t end)
{
	const struct bucket_array buckets = table->index.current;
	const struct round_keys keys = round_keys();
	const size_t stride = lookup->stride;
	const char *key = lookup->keys + first * stride;
#pragma GCC unroll 4
	for (size_t i = first; i < end; i++, key += stride) {
		const gale_text *text = (const gale_text *)key;
		if (is_empty_or_long(text)) {
			set_tag(&buckets, lookup, i,
				tag_of_hash(lookup_hash_empty_or_long(text, &lookup->packed[i])));
			continue;
		}
		const __m128i block = (__m128i)pack(text, &lookup->packed[i]);
		const __m128i hash = HASH_ONE_BLOCK(_mm_aesenc_si128, keys.narrow, block);
		set_tag(&buckets, lookup, i, index_tag(_mm_cvtsi128_si32(hash)));
	}
}

GALE_WITH_AVX2 static void hash_texts_avx2(const struct table_core *table,
					   struct table_lookup *lookup)
{
	hash_texts_between(table, lookup, 0, lookup->count);
}

GALE_WITH_AVX2 ALWAYS_INLINE void hash_blocks_from(const struct table_core *table,
						   struct table_lookup *lookup, size_t first)
{
	const struct bucket_array buckets = table->index.current;
	const struct round_keys keys = round_keys();
	const size_t stride = lookup->stride, count = lookup->count, last = table->key_size - BLOCK;
	const char *key = lookup->keys + first * stride;
#pragma GCC unroll 2
	for (size_t i = first; i < count; i++, key += stride) {
		const __m128i hash = HASH_THREE_BLOCKS(_mm_aesenc_si128, keys.narrow, block_at(key),
						       block_at(key + BLOCK), block_at(key + last));
		set_tag(&buckets, lookup, i, index_tag(_mm_cvtsi128_si32(hash)));
	}
}

GALE_WITH_AVX2 static void hash_blocks_avx2(const struct table_core *table,
					    struct table_lookup *lookup)
{
	hash_blocks_from(table, lookup, 0);
}

GALE_WITH_AVX2 ALWAYS_INLINE uint32_t find_ref_avx2(const struct index_bucket *home, uint32_t tag)
{
	const __m256i same =
		_mm256_cmpeq_epi32(_mm256_set1_epi32((int)tag), *(const __m256i_u *)home->tags);
	return first_ref(home, _mm256_movemask_ps((__m256)same));
}

GALE_WITH_AVX2 static void find_avx2(const struct table_core *table,
				     const struct table_lookup *lookup, void **values)
{
	find_entries(table, lookup, values, find_ref_avx2);
}

GALE_WITH_AVX2 ALWAYS_INLINE bool blocks_differ(int shape, const char *stored, const char *key,
						size_t size, const text_key *packed)
{
	(void)shape, (void)packed;
	const size_t last = size - BLOCK;
	const __m256i differ =
		(*(const __m256i_u *)stored ^ *(const __m256i_u *)key) |
		_mm256_zextsi128_si256(block_at(stored + last) ^ block_at(key + last));
	return UNLIKELY(!_mm256_testz_si256(differ, differ));
}

GALE_WITH_AVX2 static void compare_blocks_avx2(const struct table_core *table,
					       struct table_lookup *lookup, void *const *values)
{
	compare_keys(0, table, lookup, values, blocks_differ);
}

GALE_WITH_AVX512 ALWAYS_INLINE __m512i four_blocks(const void *a, const void *b, const void *c,
						   const void *d)
{
	const __m512i two = _mm512_inserti32x4(_mm512_castsi128_si512(block_at(a)), block_at(b), 1);
	return _mm512_inserti32x4(_mm512_inserti32x4(two, block_at(c), 2), block_at(d), 3);
}

GALE_WITH_AVX512 ALWAYS_INLINE __m512i strided_blocks(const char *first, size_t stride)
{
	return four_blocks(first, first + stride, first + 2 * stride, first + 3 * stride);
}

struct wide_round_keys {
	__m512i wide[3];
};

GALE_WITH_AVX512 ALWAYS_INLINE struct wide_round_keys wide_round_keys(void)
{
	const struct round_keys keys = round_keys();
	return (struct wide_round_keys){ { _mm512_broadcast_i32x4(keys.narrow[0]),
					   _mm512_broadcast_i32x4(keys.narrow[1]),
					   _mm512_broadcast_i32x4(keys.narrow[2]) } };
}

// Stores the tags of the group at `first`, and prefetches the homes of an earlier group. The last
// groups go without.
GALE_WITH_AVX512 ALWAYS_INLINE void set_tags(const struct bucket_array *buckets,
					     struct table_lookup *lookup, size_t first,
					     __m512i hashes)
{
	const __m512i tags = _mm512_permutexvar_epi32(_mm512_set4_epi32(12, 8, 4, 0), hashes);
	*(__m128i_u *)&lookup->tags[first] =
		_mm512_castsi512_si128(tags) | _mm_set1_epi32((int)index_tag(0));
#pragma GCC unroll 4
	for (size_t i = 0; first >= LAG && i < GROUP; i++)
		__builtin_prefetch(buckets_home(buckets, lookup->tags[first - LAG + i]));
}

GALE_WITH_AVX512 static void hash_texts_avx512(const struct table_core *table,
					       struct table_lookup *lookup)
{
	const struct bucket_array buckets = table->index.current;
	const struct wide_round_keys keys = wide_round_keys();
	const __m512i places = _mm512_set4_epi32(0x0f0e0d0c, 0x0b0a0908, 0x07060504, 0x03020100);
	const __mmask8 size_words = 0xaa;
	const __mmask64 size_bytes = 0x8000800080008000;
	const size_t stride = lookup->stride, count = lookup->count;
	size_t i = 0;
	while (i + GROUP <= count) {
		const char *key = lookup->keys + i * stride;
		const __m512i texts =
			stride == BLOCK ? _mm512_loadu_si512(key) : strided_blocks(key, stride);
		if (UNLIKELY(_mm512_mask_cmpge_epu64_mask(size_words, texts - 1,
							  _mm512_set1_epi64(BLOCK - 1)))) {
			const size_t end = MIN(i + ODD_TEXT_RUN, count);
			hash_texts_between(table, lookup, i, end);
			i = end;
			continue;
		}
		const __m512i sizes =
			_mm512_shuffle_epi8(texts, _mm512_set1_epi8(offsetof(gale_text, size)));
		const __m512i bytes = four_blocks(((const gale_text *)key)->data,
						  ((const gale_text *)(key + stride))->data,
						  ((const gale_text *)(key + 2 * stride))->data,
						  ((const gale_text *)(key + 3 * stride))->data);
		const __m512i packed =
			_mm512_mask_mov_epi8(_mm512_maskz_mov_epi8(size_bytes, sizes),
					     _mm512_cmplt_epu8_mask(places, sizes), bytes);
		_mm512_storeu_si512(&lookup->packed[i], packed);
		set_tags(&buckets, lookup, i,
			 HASH_ONE_BLOCK(_mm512_aesenc_epi128, keys.wide, packed));
		i += GROUP;
	}
	hash_texts_between(table, lookup, i, count);
}

GALE_WITH_AVX512 static void hash_blocks_avx512(const struct table_core *table,
						struct table_lookup *lookup)
{
	const struct bucket_array buckets = table->index.current;
	const struct wide_round_keys keys = wide_round_keys();
	const size_t stride = lookup->stride, count = lookup->count, last = table->key_size - BLOCK;
	const char *key = lookup->keys;
	size_t i = 0;
	for (; i + GROUP <= count; i += GROUP, key += GROUP * stride)
		set_tags(&buckets, lookup, i,
			 HASH_THREE_BLOCKS(_mm512_aesenc_epi128, keys.wide,
					   strided_blocks(key, stride),
					   strided_blocks(key + BLOCK, stride),
					   strided_blocks(key + last, stride)));
	hash_blocks_from(table, lookup, i);
}

GALE_WITH_AVX512 ALWAYS_INLINE uint32_t find_ref_avx512(const struct index_bucket *home,
							uint32_t tag)
{
	const __mmask8 slots = _mm256_cmpeq_epi32_mask(_mm256_set1_epi32((int)tag),
						       *(const __m256i_u *)home->tags);
	return _mm256_cvtsi256_si32(
		_mm256_maskz_compress_epi32(slots, *(const __m256i_u *)home->refs));
}

GALE_WITH_AVX512 static void find_avx512(const struct table_core *table,
					 const struct table_lookup *lookup, void **values)
{
	find_entries(table, lookup, values, find_ref_avx512);
}

GALE_WITH_AVX512 ALWAYS_INLINE bool group_matches(const char *const *entries, size_t key_offset,
						  const text_key *packed)
{
	const __m256i pointers = _mm256_loadu_si256((const __m256i_u *)entries);
	if (UNLIKELY(_mm256_testn_epi64_mask(pointers, pointers)))
		return false;
	const __m512i stored = four_blocks(entries[0] + key_offset, entries[1] + key_offset,
					   entries[2] + key_offset, entries[3] + key_offset);
	return !_mm512_cmpneq_epi64_mask(stored, _mm512_loadu_si512(packed));
}

GALE_WITH_AVX512 static void compare_texts_avx512(const struct table_core *table,
						  struct table_lookup *lookup, void *const *values)
{
	const size_t key_offset = table->key_offset, count = lookup->count;
	const char *const *entries = (const char *const *)values;
	size_t misses = 0;
	for (size_t first = 0; first < count; first += GROUP) {
		if (__builtin_expect(first + GROUP <= count &&
					     group_matches(entries + first, key_offset,
							   &lookup->packed[first]),
				     1))
			continue;
		for (size_t i = first; i < MIN(first + GROUP, count); i++)
			if (!entries[i] ||
			    packed_differs(entries[i] + key_offset, &lookup->packed[i]))
				list_miss(lookup, &misses, i);
	}
	lookup->miss_count = misses;
}

// Which keys are new cannot be predicted. So those are marked first, eight at a time and without a
// branch, and are then compared with themselves.
GALE_WITH_AVX512 static void compare_blocks_avx512(const struct table_core *table,
						   struct table_lookup *lookup, void *const *values)
{
	const size_t stride = lookup->stride, count = lookup->count, size = table->key_size;
	const int64_t key_offset = table->key_offset;
	const char *key = lookup->keys, *stored[LOOKUP_MAX];
	uint8_t missed[LOOKUP_MAX / 8] = { 0 }; // a bit for each key
	__m512i keys = (intptr_t)key + (__m512i){ 0, 1, 2, 3, 4, 5, 6, 7 } * (int64_t)stride;
	for (size_t i = 0; i < count; i += 8, keys += 8 * (int64_t)stride) {
		const __mmask8 lanes = (__mmask8)_bzhi_u32(UINT8_MAX, MIN(count - i, 8));
		const __m512i entries = _mm512_maskz_loadu_epi64(lanes, values + i);
		missed[i / 8] = _mm512_mask_testn_epi64_mask(lanes, entries, entries);
		_mm512_storeu_si512(stored + i, _mm512_mask_mov_epi64(entries + key_offset,
								      missed[i / 8], keys));
	}
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++, key += stride)
		if (blocks_differ(0, stored[i], key, size, NULL))
			missed[i / 8] |= 1 << i % 8;
	size_t misses = 0;
	for (size_t first = 0; first < count; first += 64)
		for (uint64_t bits = load_word(missed + first / 8); bits; bits &= bits - 1)
			list_miss(lookup, &misses, first + __builtin_ctzll(bits));
	lookup->miss_count = misses;
}

void lookup_use_vectors(struct lookup_loops *loops, size_t key_size)
{
	if (gale_simd_level() < GALE_SIMD_AVX2)
		return;
	const bool wide = gale_simd_level() >= GALE_SIMD_AVX512;
	loops->find = wide ? find_avx512 : find_avx2;
	if (key_size == GALE_TEXT_KEY) {
		loops->hash = wide ? hash_texts_avx512 : hash_texts_avx2;
		loops->compare = wide ? compare_texts_avx512 : loops->compare;
	} else if (key_size > 2 * BLOCK && key_size <= 3 * BLOCK) {
		loops->hash = wide ? hash_blocks_avx512 : hash_blocks_avx2;
		loops->compare = wide ? compare_blocks_avx512 : compare_blocks_avx2;
	}
}
