// SPDX-License-Identifier: BSD-3-Clause
// A look-up makes several passes over its keys, and each prefetches for the next: it hashes them,
// finds each one's tag in its home bucket, and compares the keys. These loops are limited by their
// instruction count, so each shape (size class) of key has its own copy, with the words unrolled.
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>

#include <gale/table.h>

#include "dataplane/state/lookup_loops.h"

// A shape from 1 to MAX_WORDS is a key of that many words, of which the last may overlap the one
// before. A key shorter than a word has a negative shape: minus its size in bytes.
enum { TEXT = GALE_TEXT_KEY, MAX_WORDS = 8, LONG };

struct hash_seed lookup_seed;

__attribute__((constructor)) static void choose_seed(void)
{
	if (getentropy(&lookup_seed, sizeof(lookup_seed)))
		abort();
}

__attribute__((noinline)) uint64_t lookup_hash_empty_or_long(const gale_text *text,
							     text_key *packed)
{
	*packed = (text_key){ .long_size = text->size ? LONG_TEXT : 0 };
	return hash_bytes(&lookup_seed, text->data, text->size);
}

ALWAYS_INLINE uint64_t hash_text(const gale_text *text, text_key *packed)
{
	if (is_empty_or_long(text))
		return lookup_hash_empty_or_long(text, packed);
	const two_words words = pack(text, packed);
	return hash_pair(&lookup_seed, 0, words[0], words[1]);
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
		return hash_bytes(&lookup_seed, key, size);
	uint64_t hash = 0;
	for (int word = 0; word == 0 || word < shape; word += 2)
		hash += hash_pair(&lookup_seed, (size_t)word / 2, key_word(shape, key, size, word),
				  key_word(shape, key, size, word + 1));
	return hash;
}

ALWAYS_INLINE void hash_keys(int shape, const struct table_core *table, struct table_lookup *lookup)
{
	const struct bucket_array buckets = table->index.current;
	const size_t size = table->key_size, stride = lookup->stride, count = lookup->count;
	const char *key = lookup->keys;
	for (size_t i = 0; i < count; i++, key += stride)
		set_tag(&buckets, lookup, i,
			tag_of_hash(hash_key(shape, key, size, &lookup->packed[i])));
}

ALWAYS_INLINE uint32_t find_ref(const struct index_bucket *home, uint32_t tag)
{
	return first_ref(home, bucket_matches(home, tag));
}

static void find(const struct table_core *table, const struct table_lookup *lookup, void **values)
{
	find_entries(table, lookup, values, find_ref);
}

// Prefetches what lies between the first and the last cache line of large entries.
static void prefetch_middles(const struct table_core *table, void *const *values, size_t count)
{
	const size_t end = MIN(table->entry_size - 1, MAX_PREFETCHED);
	for (size_t offset = GALE_CACHE_LINE; offset + sizeof(uint64_t) <= end;
	     offset += GALE_CACHE_LINE)
		for (size_t i = 0; i < count; i++)
			__builtin_prefetch((char *)((uintptr_t)values[i] + offset));
}

ALWAYS_INLINE bool key_differs(int shape, const char *stored, const char *key, size_t size,
			       const text_key *packed)
{
	if (shape == TEXT)
		return packed_differs(stored, packed);
	if (shape == LONG)
		return memcmp(stored, key, size) != 0;
	uint64_t differ = 0;
	for (int word = 0; word == 0 || word < shape; word++)
		differ |= key_word(shape, stored, size, word) ^ key_word(shape, key, size, word);
	return differ;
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

// Long text always misses in compare_keys. Its bytes are another cache miss away, so prefetch them.
static void compare_long_texts(size_t key_offset, struct table_lookup *lookup, void *const *values)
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

void lookup_match(const struct table_core *table, struct table_lookup *lookup, void **values)
{
	table->loops.find(table, lookup, values);
	prefetch_middles(table, values, lookup->count);
	table->loops.compare(table, lookup, values);
	if (table->has_text && lookup->miss_count)
		compare_long_texts(table->key_offset, lookup, values);
}

#define SHAPE(name, shape)                                                                         \
	static void hash_##name(const struct table_core *table, struct table_lookup *lookup)       \
	{                                                                                          \
		hash_keys(shape, table, lookup);                                                   \
	}                                                                                          \
	static void compare_##name(const struct table_core *table, struct table_lookup *lookup,    \
				   void *const *values)                                            \
	{                                                                                          \
		compare_keys(shape, table, lookup, values, key_differs);                           \
	}
#define LISTED(name, shape) [(shape) + 7] = { hash_##name, find, compare_##name },

// clang-format off
#define EACH_SHAPE(f)                                                                              \
	f(bytes7, -7) f(bytes6, -6) f(bytes5, -5) f(bytes4, -4) f(bytes3, -3) f(bytes2, -2)        \
	f(bytes1, -1) f(texts, TEXT) f(words1, 1) f(words2, 2) f(words3, 3) f(words4, 4)           \
	f(words5, 5) f(words6, 6) f(words7, 7) f(words8, 8) f(long_keys, LONG)
// clang-format on

EACH_SHAPE(SHAPE)

struct lookup_loops lookup_loops_for(size_t size)
{
	static const struct lookup_loops shapes[] = { EACH_SHAPE(LISTED) };
	const int shape = size < 8 ? -(int)size : size > 8 * MAX_WORDS ? LONG : (int)(size + 7) / 8;
	struct lookup_loops loops = shapes[shape + 7];
#ifdef __x86_64__
	lookup_use_vectors(&loops, size);
#endif
	return loops;
}
