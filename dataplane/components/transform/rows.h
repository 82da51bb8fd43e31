// SPDX-License-Identifier: BSD-3-Clause
// Copying rows and fields whose sizes are known only at run time.
#pragma once

#include <gale/gale.h>

#include "../copies.h"

// Emits as many of the `chosen` input rows as the output has room for, each anchored to its
// original. Returns the first new row, and their number in *passed.
static inline char *pass_rows(gale_out *out, const char *rows, size_t size, const uint16_t *chosen,
			      unsigned count, unsigned *passed)
{
	char *made = gale_out_rows(out, passed);
	const unsigned fitting = *passed < count ? *passed : count, stride = out->row_size;
	gale_anchor *anchors = out->anchors + out->count;
	for (size_t i = 0; i < fitting; i++)
		anchors[i] = chosen[i];
#define PASS(piece)                                                                                \
	for (size_t i = 0; i < fitting; i++)                                                       \
	copy_pieces(made + i * stride, rows + chosen[i] * size, size, piece)
	WITH_PIECE(size, PASS)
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
