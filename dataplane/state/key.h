// SPDX-License-Identifier: BSD-3-Clause
// Hashing and comparing a table's keys. Each function takes a shape, which callers make a constant
// so that the loops over a key's words are unrolled.
#pragma once

#include <gale/schema.h>

#include "dataplane/state/hash.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

// A shape from 1 to MOST_WORDS is a key of that many words, of which the last may overlap the one
// before. Negative ones are keys shorter than a word: minus their size.
enum { SHAPE_TEXT = 0, MOST_WORDS = 8, SHAPE_LONG };

static inline int key_shape(size_t size)
{
	if (size < 8)
		return -(int)size;
	return size > 8 * MOST_WORDS ? SHAPE_LONG : (int)(size + 7) / 8;
}

typedef uint64_t word_pair __attribute__((vector_size(16), aligned(8)));

// Up to 15 bytes of text lie in the entry, zero-padded, with their number in the last byte.
// Longer text lies in the table's arena.
typedef union {
	word_pair words;
	struct {
		char text[15];
		uint8_t size;
	};
	struct {
		char *long_text;
		uint64_t long_size; // with LONG_TEXT set
	};
} text_key;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "size must overlay LONG_TEXT");
#define LONG_TEXT (UINT64_C(1) << 63)

static inline bool text_is_short(gale_text text)
{
	return text.size < sizeof(text_key);
}

// Only an empty view may lack the readable bytes after it.
static inline text_key short_text_key(gale_text text)
{
	static const char keep[32] __attribute__((aligned(32))) = { [0 ... 15] = (char)0xff };
	text_key key, mask;
	memcpy(&key, text.size ? text.data : keep, sizeof(key));
	memcpy(&mask, keep + 16 - text.size, sizeof(mask));
	key.words &= mask.words;
	key.words |= (word_pair){ 0, (uint64_t)text.size << 56 };
	return key;
}

static inline gale_text text_of_key(const text_key *key)
{
	if (key->long_size & LONG_TEXT)
		return (gale_text){ key->long_text, key->long_size & ~LONG_TEXT };
	return (gale_text){ key->text, key->size };
}

// A key of a fixed size.
ALWAYS_INLINE uint64_t key_word(int shape, const char *key, size_t size, int word)
{
	if (shape < 0) {
		uint64_t value = 0;
		memcpy(&value, key, (size_t)-shape);
		return value;
	}
	if (word >= shape)
		return 0;
	return load_word(word && word == shape - 1 ? key + size - 8 : key + 8 * (size_t)word);
}

// For text, it also leaves in `packed` what key_equals wants.
ALWAYS_INLINE uint64_t key_hash(int shape, const struct hash_seed *seed, const char *key,
				size_t size, text_key *packed)
{
	if (shape == SHAPE_TEXT) {
		gale_text text = *(const gale_text *)key;
		if (__builtin_expect(!text_is_short(text), 0)) {
			*packed = (text_key){ .long_size = text.size | LONG_TEXT };
			return hash_finish(hash_bytes(seed, text.data, text.size));
		}
		text_key whole = *packed = short_text_key(text);
		return hash_finish(hash_pair(seed, 0, whole.words[0], whole.words[1]));
	}
	if (shape == SHAPE_LONG)
		return hash_finish(hash_bytes(seed, key, size));
	if (shape < 0)
		return hash_finish(hash_pair(seed, 0, key_word(shape, key, size, 0), 0));

	uint64_t hash = 0;
	for (int word = 0; word < shape; word += 2)
		hash += hash_pair(seed, (size_t)word / 2, key_word(shape, key, size, word),
				  key_word(shape, key, size, word + 1));
	return hash_finish(hash);
}

ALWAYS_INLINE bool key_equals(int shape, const char *stored, const char *key, size_t size,
			      const text_key *packed)
{
	if (shape == SHAPE_TEXT) {
		const text_key *own = (const text_key *)stored;
		// A long key's packed form has no pointer, so it differs from every stored one.
		if (!((own->words[0] ^ packed->words[0]) | (own->words[1] ^ packed->words[1])))
			return true;
		const gale_text *text = (const gale_text *)key;
		return !text_is_short(*text) && own->long_size == packed->long_size &&
		       memcmp(own->long_text, text->data, text->size) == 0;
	}
	if (shape == SHAPE_LONG)
		return memcmp(stored, key, size) == 0;

	uint64_t differ = 0;
	for (int word = 0; word < (shape < 0 ? 1 : shape); word++)
		differ |= key_word(shape, stored, size, word) ^ key_word(shape, key, size, word);
	return !differ;
}

// Runs `action(shape)` with the shape as a constant.
// clang-format off
#define WITH_SHAPE(shape, action)                                                                  \
	switch (shape) {                                                                           \
	case -7: action(-7); break;                                                                \
	case -6: action(-6); break;                                                                \
	case -5: action(-5); break;                                                                \
	case -4: action(-4); break;                                                                \
	case -3: action(-3); break;                                                                \
	case -2: action(-2); break;                                                                \
	case -1: action(-1); break;                                                                \
	case 1: action(1); break;                                                                  \
	case 2: action(2); break;                                                                  \
	case 3: action(3); break;                                                                  \
	case 4: action(4); break;                                                                  \
	case 5: action(5); break;                                                                  \
	case 6: action(6); break;                                                                  \
	case 7: action(7); break;                                                                  \
	case 8: action(8); break;                                                                  \
	case SHAPE_TEXT: action(SHAPE_TEXT); break;                                                \
	default: action(SHAPE_LONG); break;                                                        \
	}
// clang-format on
