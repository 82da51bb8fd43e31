// SPDX-License-Identifier: BSD-3-Clause
// Sketches are small summaries of many values: distinct counts, quantiles and sums. They merge
// exactly, so the result is the same on any machine, in any order of input and however the input is
// split between tasks. A zeroed sketch is empty. None of them is thread-safe.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

// A distinct count or a set of quantiles. From its second value on it is stored in an arena, and
// the functions that add to it return false if the arena has no memory.
typedef struct {
	union {
		uint64_t only;
		uint64_t *slots;
		uint8_t *registers;
	};
	uint32_t count; // of slots in use
	uint8_t bits; // log2 of the number of slots
	bool dense; // it has become a HyperLogLog, and uses `registers`
} gale_sketch;

// Returns the sketch in the form that the merge functions take, valid until the sketch changes.
GALE_API gale_bytes gale_sketch_bytes(const gale_sketch *sketch);
GALE_API void gale_sketch_clear(gale_sketch *sketch, gale_arena *arena);

// Distinct values are counted exactly, by their 64-bit hashes, up to this many. Beyond that it is
// a HyperLogLog of 8 KiB with a standard error of 1.15%.
enum { GALE_DISTINCT_EXACT = 512 };

// Mixes a field of `count` rows into their hashes, which start at zero.
GALE_API void gale_distinct_hash(const gale_field *field, const void *rows, size_t stride,
				 unsigned count, uint64_t *hashes);
GALE_API bool gale_distinct_add(gale_sketch *sketch, gale_arena *arena, uint64_t hash);
GALE_API bool gale_distinct_merge(gale_sketch *sketch, gale_arena *arena, gale_bytes other);
GALE_API uint64_t gale_distinct_count(const gale_sketch *sketch);

// Values are rounded to eight significant bits and counted, so a quantile is within 0.4% of the
// true one, and exact for integers up to 256. NaN is ignored.
GALE_API bool gale_quantile_add(gale_sketch *sketch, gale_arena *arena, double value);
GALE_API bool gale_quantile_add_many(gale_sketch *sketch, gale_arena *arena, double value,
				     uint64_t times);
GALE_API bool gale_quantile_merge(gale_sketch *sketch, gale_arena *arena, gale_bytes other);
// Returns the least value that `fraction` of all values do not exceed, or NaN if there are none.
GALE_API double gale_quantile(const gale_sketch *sketch, double fraction);
// Returns the place of that value among `total` values in ascending order, counted from 1.
GALE_API uint64_t gale_quantile_rank(uint64_t total, double fraction);

// A sum of doubles. It keeps at least 64 bits below the lowest bit of its largest term.
typedef struct {
	uint64_t words[7];
} gale_sum;

GALE_API void gale_sum_add(gale_sum *sum, double value);
GALE_API void gale_sum_merge(gale_sum *sum, const gale_sum *other);
GALE_API double gale_sum_value(const gale_sum *sum);
