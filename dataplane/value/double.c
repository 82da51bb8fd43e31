// SPDX-License-Identifier: BSD-3-Clause
// Writes the shortest decimal that reads back as the same double. printf has no such format and
// needs up to three tries, so it is used only for very large and very small numbers.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "dataplane/value/put.h"

enum { FRACTION_BITS = 52, BIAS = 1023, POINT = 120 };

// Steele and White's method, for 2^-20 <= number < 2^53, where 128 bits hold the fraction exactly:
// digits follow until what is left is less than the gap to the neighbouring doubles.
static char *put_exactly(char *at, double number)
{
	uint64_t bits;
	memcpy(&bits, &number, sizeof bits);
	const uint64_t leading = UINT64_C(1) << FRACTION_BITS, mantissa = bits % leading + leading;
	// The point lies at a fixed bit, since a variable shift of 128 bits is slow.
	const unsigned shift = POINT + (unsigned)(bits >> FRACTION_BITS) - BIAS - FRACTION_BITS;
	const __uint128_t one = (__uint128_t)1 << POINT;
	__uint128_t rest = (__uint128_t)mantissa << shift & (one - 1);
	__uint128_t above = (__uint128_t)1 << (shift - 1);

	at = put_value(at, GALE_U64, &(uint64_t){ (uint64_t)(int64_t)number });
	if (!rest)
		return at;
	*at++ = '.';
	for (;;) {
		rest *= 10;
		above *= 10;
		unsigned digit = (unsigned)(rest >> POINT);
		rest &= one - 1;
		// Below a power of two, doubles lie twice as close.
		const bool may_round_down = rest < (mantissa == leading ? above / 2 : above);
		const bool may_round_up = rest + above > one;
		if (may_round_up && (!may_round_down || 2 * rest + (digit & 1) > one))
			digit++;
		*at++ = (char)('0' + digit);
		if (may_round_down || may_round_up)
			return at;
	}
}

char *put_double(char *at, double number)
{
	if (isnan(number))
		return stpcpy(at, "nan");
	if (signbit(number))
		*at++ = '-';
	number = fabs(number);
	if (number == 0)
		return stpcpy(at, "0");
	if (number >= 0x1p-20 && number < 0x1p53)
		return put_exactly(at, number);
	for (int precision = 15;; precision++) {
		int size = snprintf(at, GALE_SHOWN_MAX / 2, "%.*g", precision, number);
		if (precision == 17 || strtod(at, NULL) == number)
			return at + size;
	}
}
