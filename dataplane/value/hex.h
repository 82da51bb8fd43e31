// SPDX-License-Identifier: BSD-3-Clause
// Reading hexadecimal.
#pragma once

#include <gale/base.h>

// Returns 16 for a character that is not a hexadecimal digit.
static inline unsigned hex_value(char letter)
{
	unsigned digit = (unsigned)letter - '0', small = ((unsigned)letter | 0x20) - 'a';
	return digit < 10 ? digit : small < 6 ? 10 + small : 16;
}

static inline bool hex_byte(const char *two_digits, uint8_t *byte)
{
	unsigned high = hex_value(two_digits[0]), low = hex_value(two_digits[1]);
	*byte = (uint8_t)(high << 4 | low);
	return (high | low) < 16;
}
