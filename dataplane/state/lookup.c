// SPDX-License-Identifier: BSD-3-Clause
// A look-up makes three passes over its keys, and each prefetches for the next: it hashes them,
// finds the first slot with each one's tag, and compares the keys. These loops are limited by their
// instruction count, so each shape (size class) of key has its own copy, with the words unrolled.
#include "dataplane/state/lookup.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>
#ifdef __x86_64__
#include <wmmintrin.h>
#endif

#include "dataplane/state/hash.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNLIKELY(condition) __builtin_expect(condition, 0)

// A shape from 1 to MAX_WORDS is a key of that many words, of which the last may overlap the one
// before. A key shorter than a word has a negative shape: minus its size in bytes.
// VECTORS is for keys of 33 to 48 bytes, such as a flow's, on a CPU with AES and AVX2.
enum { TEXT = 0, MAX_WORDS = 8, LONG, VECTORS };

static struct hash_seed seed;

__attribute__((constructor)) static void choose_seed(void)
{
	if (getentropy(&seed, sizeof(seed)))
		abort();
}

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
__attribute__((noinline)) static uint64_t hash_empty_or_long(const gale_text *text,
							     text_key *packed)
{
	*packed = (text_key){ .long_size = text->size ? LONG_TEXT : 0 };
	return hash_bytes(&seed, text->data, text->size);
}

ALWAYS_INLINE bool is_empty_or_long(const gale_text *text)
{
	return UNLIKELY(text->size - 1 >= sizeof(text_key) - 1);
}

ALWAYS_INLINE two_words pack(const gale_text *text, text_key *packed)
{
	return *(two_words *)packed = (*(const two_words *)text->data & packing[text->size].keep) |
				      packing[text->size].size;
}

ALWAYS_INLINE uint64_t hash_text(const gale_text *text, text_key *packed)
{
	if (is_empty_or_long(text))
		return hash_empty_or_long(text, packed);
	const two_words words = pack(text, packed);
	return hash_pair(&seed, 0, words[0], words[1]);
}

ALWAYS_INLINE uint64_t key_word(int shape, const char *key, size_t size, int word)
{
	if (word >= (shape < 0 ? 1 : shape))
		return 0;
	if (shape < 0) {
		uint64_t value = 0;
		memcpy(&value, key, MIN((size_t)-shape, sizeof value));
		return value;
	}
	return load_word(word && word == shape - 1 ? key + size - 8 : key + 8 * (size_t)word);
}

ALWAYS_INLINE uint64_t hash_key(int shape, const char *key, size_t size, text_key *packed)
{
	if (shape == TEXT)
		return hash_text((const gale_text *)key, packed);
	if (shape == LONG)
		return hash_bytes(&seed, key, size);
	uint64_t hash = 0;
	for (int word = 0; word == 0 || word < shape; word += 2)
		hash += hash_pair(&seed, (size_t)word / 2, key_word(shape, key, size, word),
				  key_word(shape, key, size, word + 1));
	return hash;
}

ALWAYS_INLINE void hash_keys(int shape, const struct table_core *table, struct table_lookup *lookup)
{
	const struct slot_array slots = table->index.current;
	const size_t size = table->key_size, stride = lookup->stride, count = lookup->count;
	const char *key = lookup->keys;
	for (size_t i = 0; i < count; i++, key += stride) {
		uint32_t tag = hash_finish(hash_key(shape, key, size, &lookup->packed[i])) >> 32;
		lookup->tags[i] = tag;
		__builtin_prefetch(slots_start(&slots, tag));
	}
}

#ifdef __x86_64__
// Short text stays in its vector register for three keyed rounds of AES, which take fewer
// instructions than the multiply hash.
__attribute__((target("aes,avx2,bmi2"))) static void hash_texts_aes(const struct table_core *table,
								    struct table_lookup *lookup)
{
	const struct slot_array slots = table->index.current;
	const size_t stride = lookup->stride, count = lookup->count;
	const __m128i_u *secret = (const __m128i_u *)seed.words;
	const __m128i first = secret[1], second = secret[2], third = secret[3];
	const char *key = lookup->keys;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++, key += stride) {
		const gale_text *text = (const gale_text *)key;
		uint32_t tag;
		if (is_empty_or_long(text)) {
			tag = hash_finish(hash_empty_or_long(text, &lookup->packed[i])) >> 32;
		} else {
			__m128i state = (__m128i)pack(text, &lookup->packed[i]) ^ first;
			state = _mm_aesenc_si128(_mm_aesenc_si128(state, second), third);
			tag = (uint32_t)_mm_cvtsi128_si32(_mm_aesenc_si128(state, first));
		}
		lookup->tags[i] = tag;
		__builtin_prefetch(slots_start(&slots, tag));
	}
}

// Two keyed rounds spread each block over the whole state before the next is added, so that a
// sender cannot choose keys whose differences cancel.
__attribute__((target("aes,avx2,bmi2"))) static void hash_vectors(const struct table_core *table,
								  struct table_lookup *lookup)
{
	const struct slot_array slots = table->index.current;
	const size_t stride = lookup->stride, count = lookup->count, last = table->key_size - 16;
	const __m128i_u *secret = (const __m128i_u *)seed.words;
	const __m128i first = secret[1], second = secret[2], third = secret[3];
	const char *key = lookup->keys;
#pragma GCC unroll 2
	for (size_t i = 0; i < count; i++, key += stride) {
		// A round ends by adding its key, so a block can stand in for that.
		__m128i state = _mm_aesenc_si128(*(const __m128i_u *)key ^ first, second);
		state = _mm_aesenc_si128(state, *(const __m128i_u *)(key + 16));
		state = _mm_aesenc_si128(state, third);
		state = _mm_aesenc_si128(state, *(const __m128i_u *)(key + last));
		state = _mm_aesenc_si128(_mm_aesenc_si128(state, first), second);
		const uint32_t tag = (uint32_t)_mm_cvtsi128_si32(_mm_aesenc_si128(state, third));
		lookup->tags[i] = tag;
		__builtin_prefetch(slots_start(&slots, tag));
	}
}
#endif

ALWAYS_INLINE bool key_differs(int shape, const char *stored, const char *key, size_t size,
			       const text_key *packed)
{
	if (shape == TEXT) {
		const text_key *own = (const text_key *)stored;
		return UNLIKELY(own->words[0] != packed->words[0] ||
				own->words[1] != packed->words[1]);
	}
#ifdef __x86_64__
	if (shape == VECTORS) {
		typedef char bytes __attribute__((vector_size(16), aligned(1)));
		const size_t last = size - sizeof(bytes);
		const bytes same =
			(((const bytes *)stored)[0] == ((const bytes *)key)[0]) &
			(((const bytes *)stored)[1] == ((const bytes *)key)[1]) &
			(*(const bytes *)(stored + last) == *(const bytes *)(key + last));
		return _mm_movemask_epi8((__m128i)same) != 0xffff;
	}
#endif
	if (shape == LONG)
		return memcmp(stored, key, size) != 0;
	uint64_t differ = 0;
	for (int word = 0; word == 0 || word < shape; word++)
		differ |= key_word(shape, stored, size, word) ^ key_word(shape, key, size, word);
	return differ;
}

ALWAYS_INLINE char *candidate(const struct slot_array *slots, const uintptr_t *bases, uint32_t tag)
{
	const struct index_slot *slot = slots_start(slots, tag);
	while (UNLIKELY(slot->tag != tag) && slot->ref)
		slot++;
	return entry_at(bases, slot->ref);
}

// Compares text that is too long to be stored in a text_key.
ALWAYS_INLINE bool long_text_differs(const text_key *own, const gale_text *text)
{
	const size_t last = text->size - sizeof(two_words);
	if (own->long_size != (text->size | LONG_TEXT))
		return true;
	const char *left = own->long_text, *right = text->data;
	two_words differ = *(const two_words *)(left + last) ^ *(const two_words *)(right + last);
	for (size_t at = 0; at < last; at += sizeof(two_words))
		differ |= *(const two_words *)(left + at) ^ *(const two_words *)(right + at);
	return differ[0] | differ[1];
}

// Long text always misses in match_keys. Its bytes are another cache miss away, so prefetch them.
static void match_long_texts(size_t key_offset, struct table_lookup *lookup, void *const *values)
{
	const size_t count = lookup->miss_count;
	for (size_t n = 0; n < count; n++) {
		const char *entry = values[lookup->misses[n]];
		const text_key *own = entry ? (const text_key *)(entry + key_offset) : NULL;
		if (own && own->long_size & LONG_TEXT)
			__builtin_prefetch(own->long_text);
	}
	size_t left = 0;
	for (size_t n = 0; n < count; n++) {
		const uint8_t i = lookup->misses[n];
		const gale_text *text = (const gale_text *)(lookup->keys + i * lookup->stride);
		const char *entry = values[i];
		if (!entry || text_is_short(*text) ||
		    long_text_differs((const text_key *)(entry + key_offset), text))
			lookup->misses[left++] = i;
	}
	lookup->miss_count = left;
}

ALWAYS_INLINE void match_keys(int shape, const struct table_core *table,
			      struct table_lookup *lookup, void **values)
{
	const struct slot_array slots = table->index.current;
	const uintptr_t *bases = table->bases;
	const size_t size = table->key_size, key_offset = table->key_offset;
	const size_t last_byte = table->entry_size - 1;
	const size_t stride = lookup->stride, count = lookup->count;
	if (last_byte < GALE_CACHE_LINE / 2) {
		// Entries this small mostly lie in one cache line, so one prefetch is enough.
#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++)
			__builtin_prefetch(values[i] = candidate(&slots, bases, lookup->tags[i]));
	} else {
		for (size_t i = 0; i < count; i++) {
			char *entry = values[i] = candidate(&slots, bases, lookup->tags[i]);
			__builtin_prefetch(entry);
			__builtin_prefetch((char *)((uintptr_t)entry + last_byte));
		}
	}
	for (size_t offset = GALE_CACHE_LINE;
	     offset + sizeof(uint64_t) <= MIN(last_byte, MAX_PREFETCHED); offset += GALE_CACHE_LINE)
		for (size_t i = 0; i < count; i++)
			__builtin_prefetch((char *)((uintptr_t)values[i] + offset));

	const char *key = lookup->keys;
	size_t misses = 0;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++, key += stride) {
		const char *entry = values[i];
		if (UNLIKELY(!entry ||
			     key_differs(shape, entry + key_offset, key, size, &lookup->packed[i])))
			lookup->misses[misses++] = (uint8_t)i;
	}
	lookup->miss_count = misses;
	if (shape == TEXT && misses)
		match_long_texts(key_offset, lookup, values);
}

#define SHAPE(name, shape)                                                                         \
	static void hash_##name(const struct table_core *table, struct table_lookup *lookup)       \
	{                                                                                          \
		hash_keys(shape, table, lookup);                                                   \
	}                                                                                          \
	static void match_##name(const struct table_core *table, struct table_lookup *lookup,      \
				 void **values)                                                    \
	{                                                                                          \
		match_keys(shape, table, lookup, values);                                          \
	}
#define LISTED(name, shape) [(shape) + 7] = { hash_##name, match_##name },

// clang-format off
#define EACH_SHAPE(f)                                                                              \
	f(bytes7, -7) f(bytes6, -6) f(bytes5, -5) f(bytes4, -4) f(bytes3, -3) f(bytes2, -2)        \
	f(bytes1, -1) f(texts, TEXT) f(words1, 1) f(words2, 2) f(words3, 3) f(words4, 4)           \
	f(words5, 5) f(words6, 6) f(words7, 7) f(words8, 8) f(long_keys, LONG)
// clang-format on

EACH_SHAPE(SHAPE)

#ifdef __x86_64__
__attribute__((target("avx2,bmi2"))) static void
match_vectors(const struct table_core *table, struct table_lookup *lookup, void **values)
{
	match_keys(VECTORS, table, lookup, values);
}
#endif

const struct key_shape *key_shape_of(size_t size)
{
	static const struct key_shape shapes[] = { EACH_SHAPE(LISTED) };
#ifdef __x86_64__
	static const struct key_shape texts_aes = { hash_texts_aes, match_texts };
	static const struct key_shape vectors = { hash_vectors, match_vectors };
	if (__builtin_cpu_supports("aes") && __builtin_cpu_supports("avx2") &&
	    __builtin_cpu_supports("bmi2")) {
		if (size == TEXT)
			return &texts_aes;
		if (size > 32 && size <= 48)
			return &vectors;
	}
#endif
	int shape = size < 8 ? -(int)size : size > 8 * MAX_WORDS ? LONG : (int)(size + 7) / 8;
	return &shapes[shape + 7];
}
