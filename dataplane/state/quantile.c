// SPDX-License-Identifier: BSD-3-Clause
// Quantiles come from a sparse histogram. Each word holds a bucket in its high bits and a count in
// its low bits. A bucket is the top bits of a double, transformed to compare as an integer.
#include <math.h>
#include <sys/param.h>

#include "dataplane/state/sketch.h"

// A bucket has the sign, the exponent and seven bits of the fraction.
enum { BUCKET_BITS = 19, COUNT_BITS = 64 - BUCKET_BITS };
#define COUNT_MASK ((UINT64_C(1) << COUNT_BITS) - 1)
#define SIGN (UINT64_C(1) << 63)

static bool add_word(gale_sketch *sketch, gale_arena *arena, uint64_t word)
{
	uint64_t *slot = sketch_find(sketch, word, COUNT_BITS);
	if (!slot || !*slot)
		return sketch_insert(sketch, arena, word, COUNT_BITS);
	*slot += MIN(word & COUNT_MASK, ~*slot & COUNT_MASK);
	return true;
}

static inline bool add_value(gale_sketch *sketch, gale_arena *arena, double value, uint64_t times)
{
	if (isnan(value))
		return true;
	uint64_t rounded = load_word(&value) + (COUNT_MASK + 1) / 2;
	uint64_t ordered = rounded & SIGN ? ~rounded : rounded | SIGN;
	return add_word(sketch, arena, (ordered & ~COUNT_MASK) | times);
}

bool gale_quantile_add(gale_sketch *sketch, gale_arena *arena, double value)
{
	return add_value(sketch, arena, value, 1);
}

bool gale_quantile_add_many(gale_sketch *sketch, gale_arena *arena, double value, uint64_t times)
{
	return !times || add_value(sketch, arena, value, MIN(times, COUNT_MASK));
}

bool gale_quantile_merge(gale_sketch *sketch, gale_arena *arena, gale_bytes other)
{
	for (size_t at = 0; at + sizeof(uint64_t) <= other.size; at += sizeof(uint64_t)) {
		uint64_t word = load_word(other.data + at);
		if (word && !add_word(sketch, arena, word))
			return false;
	}
	return true;
}

// Counts the values in all buckets up to and including that of `bound`.
static uint64_t count_up_to(const gale_sketch *sketch, uint64_t bound)
{
	const uint64_t *words = sketch_words(sketch);
	uint64_t count = 0;
	for (size_t i = 0; i < sketch_slots(sketch); i++)
		count += words[i] & (words[i] <= (bound | COUNT_MASK) ? COUNT_MASK : 0);
	return count;
}

uint64_t gale_quantile_rank(uint64_t total, double fraction)
{
	// The last factor undoes rounding error: 0.07 * 100 is a little over 7, but means rank 7.
	return MAX((uint64_t)ceil(fraction * (double)total * (1 - 0x1p-50)), 1);
}

double gale_quantile(const gale_sketch *sketch, double fraction)
{
	if (!sketch->count)
		return NAN;
	const uint64_t *words = sketch_words(sketch);
	uint64_t low = UINT64_MAX, high = 0, total = 0;
	for (size_t i = 0; i < sketch_slots(sketch); i++) {
		low = MIN(low, words[i] ? words[i] >> COUNT_BITS : UINT64_MAX);
		high = MAX(high, words[i] >> COUNT_BITS);
		total += words[i] & COUNT_MASK;
	}
	const uint64_t rank = gale_quantile_rank(total, fraction);
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;
		if (count_up_to(sketch, middle << COUNT_BITS) >= rank)
			high = middle;
		else
			low = middle + 1;
	}
	uint64_t ordered = low << COUNT_BITS;
	uint64_t bits = (ordered & SIGN ? ordered ^ SIGN : ~ordered) & ~COUNT_MASK;
	double value;
	memcpy(&value, &bits, sizeof(value));
	return value;
}
