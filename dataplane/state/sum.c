// SPDX-License-Identifier: BSD-3-Clause
// Sums of doubles that do not depend on the order of the terms. The range of a double is cut into
// fixed 64-bit digits, and the three highest that any term reached are summed as integers. Digits
// do not carry into each other, so the result is the same whenever a low digit is dropped.
#include <math.h>

#include <gale/sketch.h>

#include "dataplane/state/hash.h"

enum { DIGITS = 3, FRACTION_BITS = 52, NOT_FINITE = 0x7ff, UNIT_EXPONENT = -1075 };
enum { SAW_PLUS_INFINITY = 1, SAW_MINUS_INFINITY = 2, SAW_NAN = 3 };

typedef __int128 digit_sum __attribute__((aligned(8)));

struct digit_sums {
	digit_sum digits[DIGITS]; // the highest first
	int32_t top; // the position of digits[0]
	uint32_t saw;
};
_Static_assert(sizeof(struct digit_sums) == sizeof(gale_sum), "gale_sum is its opaque form");

static void add_digit(struct digit_sums *sum, int64_t position, digit_sum amount)
{
	if (position > sum->top) {
		int64_t rise = position - sum->top;
		for (int i = DIGITS - 1; i >= 0; i--)
			sum->digits[i] = i >= rise ? sum->digits[i - rise] : 0;
		sum->top = (int32_t)position;
	}
	if (sum->top - position < DIGITS)
		sum->digits[sum->top - position] += amount;
}

void gale_sum_add(gale_sum *opaque, double value)
{
	struct digit_sums *sum = (struct digit_sums *)opaque;
	uint64_t bits = load_word(&value), one = UINT64_C(1) << FRACTION_BITS;
	int exponent = (int)(bits >> FRACTION_BITS & NOT_FINITE);
	if (exponent == NOT_FINITE) {
		sum->saw |= isnan(value) ? SAW_NAN
			    : value > 0  ? SAW_PLUS_INFINITY
					 : SAW_MINUS_INFINITY;
		return;
	}
	uint64_t significand = (bits & (one - 1)) | (exponent ? one : 0);
	exponent += !exponent;
	unsigned __int128 wide = (unsigned __int128)significand << exponent % 64;
	digit_sum high = (uint64_t)(wide >> 64), low = (uint64_t)wide;
	add_digit(sum, exponent / 64 + 1, value < 0 ? -high : high);
	add_digit(sum, exponent / 64, value < 0 ? -low : low);
}

void gale_sum_merge(gale_sum *opaque, const gale_sum *other)
{
	struct digit_sums *sum = (struct digit_sums *)opaque, part;
	memcpy(&part, other, sizeof(part));
	for (int i = 0; i < DIGITS; i++)
		add_digit(sum, (int64_t)part.top - i, part.digits[i]);
	sum->saw |= part.saw;
}

double gale_sum_value(const gale_sum *opaque)
{
	const struct digit_sums *sum = (const struct digit_sums *)opaque;
	if (sum->saw)
		return sum->saw == SAW_NAN             ? NAN
		       : sum->saw == SAW_PLUS_INFINITY ? INFINITY
						       : -INFINITY;

	// Carries are made now, so that digits of opposite signs cancel before they are rounded.
	const digit_sum base = (digit_sum)1 << 64;
	long double value = 0;
	digit_sum carry = 0;
	for (int i = DIGITS - 1; i >= 0; i--) {
		digit_sum digit = sum->digits[i] + carry;
		carry = i ? (digit + base / 2) >> 64 : 0;
		value = value * 0x1p-64L + (long double)(digit - carry * base);
	}
	return (double)ldexpl(value, 64 * sum->top + UNIT_EXPONENT);
}
