// SPDX-License-Identifier: BSD-3-Clause
// Standard deviations from a sum and a sum of squares. Unlike Welford's method, these do not depend
// on the order of the values. Their difference cancels badly in doubles, so all products are made
// exactly and summed in a gale_sum, and only the difference is rounded.
#pragma once

#include <math.h>

#include <gale/sketch.h>

static inline void sum_add_product(gale_sum *sum, double left, double right)
{
	const double product = left * right, error = fma(left, right, -product);
	gale_sum_add(sum, product);
	if (error != 0)
		gale_sum_add(sum, error);
}

// Three doubles hold all the bits of a sum that matter here.
static inline void sum_add_multiple(gale_sum *sum, double factor, gale_sum terms)
{
	for (unsigned i = 0; i < 3; i++) {
		const double part = gale_sum_value(&terms);
		sum_add_product(sum, factor, part);
		gale_sum_add(&terms, -part);
	}
}

// Returns the sum of the squared distances from the mean. With m as the rounded mean and
// d = sum - count * m, that is squares - m * sum - m * d - d * d / count.
static inline double squared_deviations(double count, const gale_sum *sum, gale_sum squares)
{
	const double mean = gale_sum_value(sum) / count;
	gale_sum rest = *sum;
	sum_add_product(&rest, -count, mean);
	sum_add_multiple(&squares, -mean, *sum);
	sum_add_multiple(&squares, -mean, rest);
	const double d = gale_sum_value(&rest);
	const double result = gale_sum_value(&squares) - d * (d / count);
	return result < 0 ? 0 : result;
}
