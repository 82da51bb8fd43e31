// SPDX-License-Identifier: BSD-3-Clause
// The sketches keep their stated errors, and merge exactly.
#include <criterion/criterion.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/sketch.h>

#include "tests/state/random.h"

static gale_account account;
static gale_arena arena = { &account };

static void free_arena(void)
{
	gale_arena_clear(&arena);
}

TestSuite(sketch, .fini = free_arena);

// Of consecutive addresses, which are what a weak hash fails on.
static void add_addresses(gale_sketch *sketch, uint32_t first, uint32_t count)
{
	for (uint32_t i = first; i < first + count; i++) {
		gale_ip address = gale_ip4(&(uint32_t){ __builtin_bswap32(i) });
		uint64_t hash = 0;
		gale_distinct_hash(&(gale_field){ .kind = GALE_IP }, &address, 0, 1, &hash);
		gale_distinct_add(sketch, &arena, hash);
	}
}

Test(sketch, small_sets_are_counted_exactly)
{
	gale_sketch sketch = { 0 };
	for (uint32_t count = 0; count <= GALE_DISTINCT_EXACT; count++) {
		add_addresses(&sketch, 0, count);
		cr_assert_eq(gale_distinct_count(&sketch), count);
	}
}

// Zeros would cancel a multiplication if a word of the seed were zero too.
Test(sketch, long_values_that_differ_in_one_bit_have_different_hashes)
{
	enum { SIZE = 200 };
	gale_sketch sketch = { 0 };
	for (size_t at = 0; at < SIZE; at++) {
		uint8_t bytes[SIZE] = { 0 };
		bytes[at] = 1;
		uint64_t hash = 0;
		gale_distinct_hash(&(gale_field){ .kind = GALE_BYTES },
				   &(gale_bytes){ bytes, SIZE }, 0, 1, &hash);
		gale_distinct_add(&sketch, &arena, hash);
	}
	cr_assert_eq(gale_distinct_count(&sketch), SIZE);
}

// Checkpoints hold these hashes. If they changed, a restored set would count each value twice.
Test(sketch, hashes_stay_as_they_were_saved)
{
	uint8_t bytes[200];
	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = (uint8_t)i;
	const gale_ip address = gale_ip4(bytes);
	uint64_t hash = 0;
	gale_distinct_hash(&(gale_field){ .kind = GALE_IP }, &address, 0, 1, &hash);
	gale_distinct_hash(&(gale_field){ .kind = GALE_I32 }, &(int32_t){ -7 }, 0, 1, &hash);
	for (size_t size = 0; size <= sizeof bytes; size++)
		gale_distinct_hash(&(gale_field){ .kind = GALE_BYTES },
				   &(gale_bytes){ bytes, size }, 0, 1, &hash);
	cr_assert_eq(hash, UINT64_C(0xfe1f31603f807425), "%#" PRIx64, hash);
}

Test(sketch, large_sets_keep_the_stated_error)
{
	enum { TRIALS = 30 };
	for (uint32_t count = 600; count < 400000; count *= 5) {
		double squares = 0;
		for (uint32_t trial = 0; trial < TRIALS; trial++) {
			gale_sketch sketch = { 0 };
			add_addresses(&sketch, trial << 24, count);
			squares += pow((double)gale_distinct_count(&sketch) / count - 1, 2);
			gale_sketch_clear(&sketch, &arena);
		}
		cr_assert_lt(sqrt(squares / TRIALS), 0.015, "%u values", count);
	}
}

Test(sketch, merged_sets_count_as_their_union)
{
	static const uint32_t sizes[] = { 0, 1, 2, 256, 257, 400, 512, 513, 5000 };
	for (size_t i = 0; i < GALE_COUNT(sizes) * GALE_COUNT(sizes); i++) {
		uint32_t a = sizes[i / GALE_COUNT(sizes)], b = sizes[i % GALE_COUNT(sizes)];
		gale_sketch left = { 0 }, right = { 0 }, both = { 0 };
		add_addresses(&left, 0, a), add_addresses(&both, 0, a);
		add_addresses(&right, a / 2, b), add_addresses(&both, a / 2, b);
		cr_assert(gale_distinct_merge(&left, &arena, gale_sketch_bytes(&right)));
		cr_assert_eq(gale_distinct_count(&left), gale_distinct_count(&both));
	}
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

Test(sketch, quantiles_keep_the_stated_error)
{
	enum { COUNT = 10000 };
	uint64_t random = 1;
	double *values = gale_alloc(COUNT, sizeof(*values));
	gale_sketch parts[2] = { 0 };
	for (size_t i = 0; i < COUNT; i++) {
		values[i] =
			ldexp((int32_t)random_next(&random), (int)random_below(&random, 40) - 50);
		gale_quantile_add(&parts[i % 2], &arena, values[i]);
	}
	gale_quantile_add(parts, &arena, NAN);
	cr_assert(gale_quantile_merge(parts, &arena, gale_sketch_bytes(&parts[1])));
	qsort(values, COUNT, sizeof(*values), compare_doubles);
	for (int percent = 1; percent <= 100; percent++) {
		double exact = values[percent * COUNT / 100 - 1];
		cr_assert_leq(fabs(gale_quantile(parts, percent / 100.0) / exact - 1), 0.004);
	}
	free(values);
}

Test(sketch, quantiles_of_small_integers_are_exact)
{
	gale_sketch sketch = { 0 };
	cr_assert(isnan(gale_quantile(&sketch, 0.5)));
	for (int value = -243; value <= 256; value++)
		gale_quantile_add(&sketch, &arena, value);
	for (int rank = 1; rank <= 500; rank++)
		cr_assert_eq(gale_quantile(&sketch, rank / 500.0), rank - 244);
}

static double sum_of(const double *values, size_t count)
{
	gale_sum sum = { 0 };
	for (size_t i = 0; i < count; i++)
		gale_sum_add(&sum, values[i]);
	return gale_sum_value(&sum);
}

#define SUM(...) sum_of((double[]){ __VA_ARGS__ }, GALE_COUNT(((double[]){ __VA_ARGS__ })))

Test(sketch, sums_keep_what_plain_addition_loses)
{
	cr_assert_eq(SUM(1e20, 1, -1e20), 1);
	cr_assert_eq(SUM(.1, .1, .1, .1, .1, .1, .1, .1, .1, .1), 1);
	cr_assert_eq(SUM(DBL_MAX, DBL_MAX, -DBL_MAX), DBL_MAX);
	cr_assert_eq(SUM(DBL_TRUE_MIN, DBL_TRUE_MIN, 0), 2 * DBL_TRUE_MIN);
	cr_assert_eq(SUM(-3.5), -3.5);
	cr_assert_eq(SUM(1, -INFINITY), -INFINITY);
	cr_assert(isnan(SUM(INFINITY, -INFINITY)) && isnan(SUM(1, NAN)));
}

Test(sketch, sums_do_not_depend_on_order)
{
	enum { COUNT = 100 };
	for (uint64_t random = 0, round = 0; round < 300; round++) {
		double values[COUNT];
		for (size_t i = 0; i < COUNT; i++)
			values[i] = ldexp((double)(int64_t)random_next(&random),
					  (int)random_below(&random, 1 + round) - 200);
		gale_sum parts[3] = { 0 };
		for (size_t i = COUNT; i--;)
			gale_sum_add(&parts[random_below(&random, 3)], values[i]);
		gale_sum_merge(parts, &parts[2]);
		gale_sum_merge(parts, &parts[1]);
		cr_assert_eq(gale_sum_value(parts), sum_of(values, COUNT));
	}
}
