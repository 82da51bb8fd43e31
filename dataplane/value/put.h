// SPDX-License-Identifier: BSD-3-Clause
// Fixed-size values as text. Each function writes at `at` and returns the end of the text; it may
// also write beyond that, within GALE_SHOWN_MAX bytes of `at`.
#pragma once

#include <gale/value.h>

// What comes before a value in a row of JSON. KEY_BLOCK bytes of it must be readable.
enum { KEY_BLOCK = 16 };

struct json_key {
	const char *text;
	size_t size;
};

extern const char hex_digits[];

char *put_double(char *at, double number);

// These two take any kind but text and bytes. The second adds a key and a value to each of `count`
// rows of JSON, and moves their `ends` on.
char *put_value(char *at, gale_kind kind, const void *value);
void put_json_column(char **ends, struct json_key key, gale_kind kind, const char *values,
		     size_t stride, size_t count);

static inline char *put_key(char *at, struct json_key key)
{
	if (__builtin_expect(key.size > KEY_BLOCK, 0))
		return mempcpy(at, key.text, key.size);
	memcpy(at, key.text, KEY_BLOCK);
	return at + key.size;
}
