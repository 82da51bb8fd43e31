// SPDX-License-Identifier: BSD-3-Clause
// Copies short values whose size is known only at run time, and is the same throughout a loop.
#pragma once

#include <string.h>

// Rows are short and all of one size, so these branches cost far less than a call of memcpy.
static inline void copy_short(char *restrict to, const char *restrict from, size_t size)
{
	if (size > 32) {
		for (size_t done = 0; done < size - 32; done += 32) {
			memcpy(to + done, from + done, 32);
			__asm__(""); // keeps the compiler from making the loop a memcpy call
		}
		memcpy(to + size - 32, from + size - 32, 32);
	} else if (size >= 16) {
		memcpy(to, from, 16);
		memcpy(to + size - 16, from + size - 16, 16);
	} else if (size >= 8) {
		memcpy(to, from, 8);
		memcpy(to + size - 8, from + size - 8, 8);
	} else if (size >= 4) {
		memcpy(to, from, 4);
		memcpy(to + size - 4, from + size - 4, 4);
	} else if (size > 0) {
		to[0] = from[0];
		to[size / 2] = from[size / 2];
		to[size - 1] = from[size - 1];
	}
}

// Copies a value as two pieces that may overlap. With a piece of 0, it can have any size.
static inline __attribute__((always_inline)) void
copy_pieces(char *restrict to, const char *restrict from, size_t size, size_t piece)
{
	if (piece == 0) {
		copy_short(to, from, size);
	} else {
		memcpy(to, from, piece);
		memcpy(to + size - piece, from + size - piece, piece);
	}
}

// Runs `loop(piece)` with a constant for copy_pieces, so that the loop has no branch on the size.
// clang-format off
#define WITH_PIECE(size, loop)                                                                     \
	switch ((size) > 1 ? 64 - __builtin_clzll((size) - 1) : (int)(size)) {                     \
	case 1: loop(1); break;                                                                    \
	case 2: loop(2); break;                                                                    \
	case 3: loop(4); break;                                                                    \
	case 4: loop(8); break;                                                                    \
	case 5: loop(16); break;                                                                   \
	case 6: loop(32); break;                                                                   \
	default: loop(0); break;                                                                   \
	}
// clang-format on
