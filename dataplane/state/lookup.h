// SPDX-License-Identifier: BSD-3-Clause
// The inner loops of a table's look-up, and the formats of the keys and entries that they read.
#pragma once

#include <gale/prefetch.h>
#include <gale/schema.h>

#include "dataplane/state/index.h"

// A text key of up to 15 bytes is stored in the entry, zero-padded, with its size in the last byte.
// Longer text is stored in the table's arena.
typedef union {
	uint64_t words[2];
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

static inline gale_text text_of_key(const text_key *key)
{
	if (key->long_size & LONG_TEXT)
		return (gale_text){ key->long_text, key->long_size & ~LONG_TEXT };
	return (gale_text){ key->text, key->size };
}

static inline bool text_key_is(const text_key *key, gale_text text)
{
	gale_text own = text_of_key(key);
	return own.size == text.size && (!own.size || memcmp(own.data, text.data, own.size) == 0);
}

// No more of an entry than this is prefetched.
enum { MAX_PREFETCHED = 4 * GALE_CACHE_LINE };

// A 32-bit `ref` names an entry: its chunk's number, then its offset in words. Chunk 0 is unused.
enum { OFFSET_BITS = 18, MAX_CHUNKS = 1 << (32 - OFFSET_BITS) };
_Static_assert(HUGE_PAGE == sizeof(uint64_t) << OFFSET_BITS, "a ref can address a whole chunk");

struct table_core;
struct table_lookup;

// These depend on the key's size and on the CPU.
struct lookup_loops {
	// Sets `tags` and `packed`, and prefetches the home buckets.
	void (*hash)(const struct table_core *table, struct table_lookup *lookup);
	// Gives and prefetches the entry that each tag has in its home bucket. Where it has none,
	// the value is NULL or another key's.
	void (*find)(const struct table_core *table, const struct table_lookup *lookup,
		     void **values);
	// Lists the keys whose value is NULL or has another key, and those of long text, in
	// `misses`.
	void (*compare)(const struct table_core *table, struct table_lookup *lookup,
			void *const *values);
};

struct lookup_loops lookup_loops_for(size_t key_size); // which may be GALE_TEXT_KEY

// The part of a table that a look-up reads.
struct table_core {
	struct table_index index;
	uintptr_t *bases; // each chunk's address, less 8 times its first ref (see entry_at)
	uint32_t entry_size, key_offset, key_size;
	bool has_text;
	struct lookup_loops loops;
};

// Returns NULL for ref 0.
static inline char *entry_at(const uintptr_t *bases, uint32_t ref)
{
	return (char *)(bases[ref >> OFFSET_BITS] + ref * sizeof(uint64_t));
}

// The most keys that are looked up together, so that their cache misses overlap.
enum { LOOKUP_MAX = 256 };

struct table_lookup {
	const char *keys;
	size_t stride, count;
	uint32_t tags[LOOKUP_MAX];
	// short text in stored form; long text as a key that never matches
	text_key packed[LOOKUP_MAX];
	size_t miss_count;
	uint8_t misses[LOOKUP_MAX]; // the keys that lookup_match left for a full search
};

// Looks in each key's home bucket, which finds nearly all keys that are present, and lists the
// other keys in `misses`. The index must not be growing.
void lookup_match(const struct table_core *table, struct table_lookup *lookup, void **values);
