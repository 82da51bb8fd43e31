// SPDX-License-Identifier: BSD-3-Clause
// With AVX-512, four neighbouring accumulators of one word each are updated in one step, if their
// inputs lie close together in a row. Each state is then visited once instead of two to four times.
#pragma once

#include "plan.h"

enum { WIDE_ACCUMULATORS = 4, WIDE_BYTES = WIDE_ACCUMULATORS * sizeof(uint64_t) };

struct wide_fold {
	unsigned first, end; // its accumulators, which are none if these are equal
	uint32_t in_state; // the offset of their words
	uint32_t in_row; // that of the WIDE_BYTES which hold their inputs
	uint8_t sources[WIDE_BYTES]; // where each byte of the four values is, counted from in_row
	uint32_t copied; // a bit for each byte that has a source; the others are zero
	uint64_t flips[WIDE_ACCUMULATORS]; // XORed into the values
	uint8_t sums, ors; // a bit for each such accumulator; the others keep the greatest value
};

struct row_layout;

// For rows of that layout, whose other members must be set.
struct wide_fold wide_fold_plan(const struct aggregate_plan *plan, const struct row_layout *from);

// Returns a bit for each accumulator whose sum overflowed. It exists only on x86-64.
unsigned wide_fold_rows(const struct wide_fold *wide, const char *rows, size_t stride,
			void *const *states, unsigned count);
