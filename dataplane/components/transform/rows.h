// SPDX-License-Identifier: BSD-3-Clause
// Copying rows and fields whose sizes are known only at run time.
#pragma once

#include <gale/gale.h>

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

// Emits as many of the `chosen` input rows as the output has room for, each anchored to its
// original. Returns the first new row, and their number in *passed.
static inline char *pass_rows(gale_out *out, const char *rows, size_t size, const uint16_t *chosen,
			      unsigned count, unsigned *passed)
{
	char *made = gale_out_rows(out, passed);
	const unsigned fitting = *passed < count ? *passed : count, stride = out->row_size;
	gale_anchor *anchors = out->anchors + out->count;
	for (size_t i = 0; i < fitting; i++) {
		anchors[i] = chosen[i];
		copy_short(made + i * stride, rows + chosen[i] * size, size);
	}
	out->count += fitting;
	*passed = fitting;
	return made;
}

// The index of a name among a list's items or keys, or `count`.
static inline size_t index_of(const char *const *names, size_t count, const char *name)
{
	size_t i = 0;
	while (i < count && strcmp(names[i], name) != 0)
		i++;
	return i;
}
