// SPDX-License-Identifier: BSD-3-Clause
// A log-linear histogram: 32 buckets for each power of two, so a bucket's middle is within 1.6% of
// its values. One thread records; any may read, through gale_counter_get.
#pragma once

#include <gale/task.h>

enum {
	HISTOGRAM_STEP_BITS = 5,
	HISTOGRAM_VALUE_BITS = 42, // over an hour of nanoseconds
	HISTOGRAM_BUCKETS = (HISTOGRAM_VALUE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS,
};

struct histogram {
	gale_counter sum, max;
	gale_counter buckets[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t value)
{
	if (value >> HISTOGRAM_VALUE_BITS)
		return HISTOGRAM_BUCKETS - 1;
	const unsigned top_bit = 63 - __builtin_clzll(value | 1 << HISTOGRAM_STEP_BITS);
	const unsigned shift = top_bit - HISTOGRAM_STEP_BITS;
	return (shift << HISTOGRAM_STEP_BITS) + (unsigned)(value >> shift);
}

// The middle of a bucket.
static inline uint64_t histogram_value(unsigned bucket)
{
	const unsigned octave = bucket >> HISTOGRAM_STEP_BITS, shift = octave ? octave - 1 : 0;
	return ((uint64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift) + (1ULL << shift) / 2;
}

// A negative value, as the clocks of two CPUs can give, counts as 0.
static inline void histogram_record(struct histogram *histogram, int64_t signed_value,
				    uint64_t times)
{
	const uint64_t value = signed_value > 0 ? signed_value : 0;
	gale_count(&histogram->buckets[histogram_bucket(value)], times);
	gale_count(&histogram->sum, value * times);
	if (value > gale_counter_get(&histogram->max))
		gale_counter_set(&histogram->max, value);
}
