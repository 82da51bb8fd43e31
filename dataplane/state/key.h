// SPDX-License-Identifier: BSD-3-Clause
// Text as a table stores it.
#pragma once

#include <gale/schema.h>

// Up to 15 bytes lie in the entry, zero-padded, with their number in the last byte. Longer text
// lies in the table's arena.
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
