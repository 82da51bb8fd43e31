// SPDX-License-Identifier: BSD-3-Clause
// Fixed-size values as text. Each function writes at `at` and returns the end of the text; it may
// also write beyond that, within GALE_SHOWN_MAX bytes of `at`.
#pragma once

#include <gale/value.h>

// One value, formatted as JSON.
struct json_cell {
	char text[GALE_SHOWN_MAX - 1];
	uint8_t size;
};

extern const char hex_digits[];

char *put_double(char *at, double number);

// These two take any kind but text and bytes.
char *put_value(char *at, gale_kind kind, const void *value);
void put_json_cells(struct json_cell *cells, gale_kind kind, const char *values, size_t stride,
		    size_t count);

// The eight decimal digits of a number below 10^8, one a byte, the first in the lowest: each
// step divides all the lanes of a word at once, by 10^4, then 100, then 10.
static inline uint64_t eight_digits(uint32_t number)
{
	uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
	uint64_t hundreds = fours * 10486 >> 20 & 0x7f0000007f;
	uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
	uint64_t tens = pairs * 103 >> 10 & 0x000f000f000f000f;
	return tens | (pairs - 10 * tens) << 8;
}

// Writes the last `count` of eight digits.
static inline char *put_digits(char *at, uint64_t digits, unsigned count)
{
	_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "digits are stored as a word");
	uint64_t text = (digits | 0x3030303030303030) >> 8 * (8 - count);
	memcpy(at, &text, sizeof text);
	return at + count;
}

static inline char *put_small(char *at, uint32_t number)
{
	uint64_t digits = eight_digits(number);
	unsigned zeros = (unsigned)__builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
	return put_digits(at, digits, 8 - zeros);
}

static inline char *put_unsigned(char *at, uint64_t number)
{
	const uint64_t group = 100000000;
	if (number < group)
		return put_small(at, (uint32_t)number);
	uint64_t high = number / group;
	if (high < group) {
		at = put_small(at, (uint32_t)high);
	} else {
		at = put_small(at, (uint32_t)(high / group));
		at = put_digits(at, eight_digits((uint32_t)(high % group)), 8);
	}
	return put_digits(at, eight_digits((uint32_t)(number % group)), 8);
}
