// SPDX-License-Identifier: BSD-3-Clause
// Numbers of any kind as words that compare as unsigned integers.
#pragma once

#include <gale/schema.h>

#define SIGN_BIT (UINT64_C(1) << 63)

static inline bool kind_is_signed(gale_kind kind)
{
	return kind == GALE_I32 || kind == GALE_I64 || kind == GALE_TIME;
}

// The bits of a double to those of a signed integer of the same order, and back.
static inline uint64_t order_double(uint64_t bits)
{
	return bits & SIGN_BIT ? bits ^ ~SIGN_BIT : bits;
}

// XORed into values, this makes the greatest (or the least) of them the greatest word.
static inline uint64_t order_flip(gale_kind kind, bool least)
{
	uint64_t sign = kind_is_signed(kind) || kind == GALE_DOUBLE ? SIGN_BIT : 0;
	return least ? ~sign : sign;
}
