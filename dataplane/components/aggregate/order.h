// SPDX-License-Identifier: BSD-3-Clause
// Maps numbers of any kind to 64-bit words that have the same order as unsigned integers.
#pragma once

#include <math.h>

#include <gale/value.h>

#define SIGN_BIT (UINT64_C(1) << 63)

static inline bool kind_is_signed(gale_kind kind)
{
	return kind == GALE_I32 || kind == GALE_I64 || kind == GALE_TIME;
}

// Converts a double's bits to a signed integer with the same order. It is its own inverse.
static inline uint64_t order_double(uint64_t bits)
{
	return bits & SIGN_BIT ? bits ^ ~SIGN_BIT : bits;
}

// Returns a mask to XOR into values, so that the greatest (or least) becomes the greatest word.
static inline uint64_t order_flip(gale_kind kind, bool least)
{
	uint64_t sign = kind_is_signed(kind) || kind == GALE_DOUBLE ? SIGN_BIT : 0;
	return least ? ~sign : sign;
}

// Returns a word that is greater for a greater value or, with `least`, for a lesser one. NaN scores
// 0 either way. Texts with the same first eight bytes score the same, and so do all addresses.
static inline uint64_t order_score(gale_kind kind, const void *value, bool least)
{
	uint64_t bits = 0;
	if (gale_kind_is_view(kind)) {
		const gale_bytes *view = value;
		for (size_t i = 0; i < sizeof(bits); i++)
			bits = bits << 8 | (i < view->size ? view->data[i] : 0);
	} else if (kind == GALE_DOUBLE) {
		if (isnan(*(const double *)value))
			return 0;
		memcpy(&bits, value, sizeof(bits));
		bits = order_double(bits);
	} else if (kind <= GALE_TIME) {
		bits = (uint64_t)gale_load_integer(kind, value);
	}
	return bits ^ order_flip(kind, least);
}

// Compares any two values in the order of their scores, and is 0 only if they print the same.
static inline int order_compare(gale_kind kind, const void *left, const void *right, bool least)
{
	if (kind > GALE_TIME)
		return least ? gale_compare(kind, right, left) : gale_compare(kind, left, right);
	const uint64_t a = order_score(kind, left, least), b = order_score(kind, right, least);
	return (a > b) - (a < b);
}
