// SPDX-License-Identifier: BSD-3-Clause
// Maps numbers of any kind to 64-bit words that have the same order as unsigned integers.
#pragma once

#include <gale/schema.h>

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
