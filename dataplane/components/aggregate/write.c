// SPDX-License-Identifier: BSD-3-Clause
// Writes states into rows, either as raw accumulators or as the results computed from them.
#include <math.h>

#include <gale/sketch.h>
#include <gale/value.h>

#include "deviation.h"
#include "layout.h"
#include "multiset.h"

static const void *acc_in(const struct accumulator *acc, const void *state)
{
	return (const char *)state + acc->offset;
}

static uint64_t word_in(const struct accumulator *acc, const void *state)
{
	return *(const uint64_t *)acc_in(acc, state);
}

// On a little-endian machine, the first bytes of a word are the same number in a narrower kind.
static void write_words(const struct accumulator *acc, uint64_t flip, size_t size,
			void *const *states, unsigned count, char *column, size_t stride)
{
	const size_t offset = acc->offset;
#define WRITE(size)                                                                                \
	for (unsigned i = 0; i < count; i++)                                                       \
	memcpy(column + i * stride,                                                                \
	       (uint64_t[2]){ *(const uint64_t *)((const char *)states[i] + offset) ^ flip },      \
	       size)
	WITH_SIZE(size, WRITE)
}

// Of a multiset, this is only the first piece. groups_export_some sends the others.
static gale_bytes bytes_of(const struct accumulator *acc, const void *own)
{
	const struct multiset_node *rest;
	if (acc_is_pick(acc))
		return pick_bytes(&acc->pick, own);
	if (acc->type == ACC_MULTISET)
		return multiset_first_piece(own, &rest);
	return acc_is_sketch(acc) ? gale_sketch_bytes(own) : (gale_bytes){ own, sizeof(gale_sum) };
}

static void write_accumulator(const struct accumulator *acc, void *const *states, unsigned count,
			      char *column, size_t stride)
{
	if (acc_is_word(acc)) {
		write_words(acc, 0, sizeof(uint64_t), states, count, column, stride);
		return;
	}
	for (unsigned i = 0; i < count; i++, column += stride)
		*(gale_bytes *)column = bytes_of(acc, acc_in(acc, states[i]));
}

static bool is_extreme(const struct accumulator *acc)
{
	return acc->type == ACC_LEAST || acc->type == ACC_GREATEST;
}

static double as_double(const struct accumulator *acc, const void *state)
{
	if (acc->type == ACC_REAL_SUM)
		return gale_sum_value(acc_in(acc, state));
	uint64_t word = word_in(acc, state) ^ (is_extreme(acc) ? acc_flip(acc) : 0);
	if (acc->kind == GALE_DOUBLE)
		return gale_load_double(GALE_DOUBLE, &(uint64_t){ order_double(word) });
	return kind_is_signed(acc->kind) ? (double)(int64_t)word : (double)word;
}

// The sketch rounds values, so its answer is clamped to the exact minimum and maximum.
static double quantile_of(const struct result *result, const void *state)
{
	double least = as_double(result->least, state);
	double greatest = as_double(result->greatest, state);
	if (result->fraction == 0 || result->fraction == 1)
		return result->fraction == 0 ? least : greatest;
	double rounded = gale_quantile(acc_in(result->acc, state), result->fraction);
	return fmin(fmax(rounded, least), greatest);
}

static double deviation_of(const struct result *result, const void *state)
{
	const double count = (double)word_in(result->count, state);
	const double degrees = count - (result->function == STDDEV);
	const gale_sum *squares = acc_in(result->acc, state);
	if (degrees < 1)
		return NAN;
	return sqrt(squared_deviations(count, acc_in(result->sum, state), *squares) / degrees);
}

static void write_empty_result(const struct result *result, void *value)
{
	static const char padding[GALE_VIEW_PADDING];
	if (gale_kind_is_view(result->kind))
		*(gale_text *)value = (gale_text){ padding, 0 };
	else if (result->kind == GALE_DOUBLE && result->function != SUM && result->function != RATE)
		*(double *)value = NAN;
	else
		memset(value, 0, gale_kind_size(result->kind));
}

void write_empty_results(const struct aggregate_plan *plan, const struct row_layout *to, char *rows,
			 unsigned count)
{
	for (unsigned r = 0; r < plan->result_count; r++)
		for (unsigned i = 0; to->values[r] != ABSENT && i < count; i++)
			write_empty_result(&plan->results[r],
					   rows + i * to->stride + to->values[r]);
}

static void write_picked(const struct result *result, const void *state, void *value)
{
	const struct pick *pick = &result->acc->pick;
	const gale_bytes encoding = pick_bytes(pick, acc_in(result->acc, state));
	if (encoding.size)
		pick_read(pick, encoding.data, result->picked, value);
	else
		write_empty_result(result, value);
}

static void write_exact_quantile(const struct result *result, const void *state, void *value)
{
	uint64_t word;
	if (!multiset_quantile(acc_in(result->acc, state), result->fraction, &word)) {
		write_empty_result(result, value);
		return;
	}
	word ^= acc_flip(result->acc);
	word = result->kind == GALE_DOUBLE ? order_double(word) : word;
	memcpy(value, &word, gale_kind_size(result->kind));
}

static double real_result(double rate_ns, const struct result *result, const void *state)
{
	switch (result->function) {
	case MEAN:
		return as_double(result->acc, state) / (double)word_in(result->count, state);
	case RATE:
		return as_double(result->acc, state) * GALE_SECOND / rate_ns;
	case STDDEV:
	case STDDEV_POP:
		return deviation_of(result, state);
	case QUANTILE:
		return quantile_of(result, state);
	default:
		return as_double(result->acc, state);
	}
}

static void write_result(double rate_ns, const struct result *result, void *const *states,
			 unsigned count, char *column, size_t stride)
{
	const struct accumulator *acc = result->acc;
	if (acc_is_pick(acc)) {
		for (unsigned i = 0; i < count; i++, column += stride)
			write_picked(result, states[i], column);
	} else if (result->function == EXACT_DISTINCT) {
		for (unsigned i = 0; i < count; i++, column += stride)
			*(uint64_t *)column =
				((const struct multiset *)acc_in(acc, states[i]))->different;
	} else if (acc->type == ACC_MULTISET) {
		for (unsigned i = 0; i < count; i++, column += stride)
			write_exact_quantile(result, states[i], column);
	} else if (result->kind == GALE_DOUBLE) {
		for (unsigned i = 0; i < count; i++, column += stride)
			*(double *)column = real_result(rate_ns, result, states[i]);
	} else if (result->function == DISTINCT) {
		for (unsigned i = 0; i < count; i++, column += stride)
			*(uint64_t *)column = gale_distinct_count(acc_in(acc, states[i]));
	} else {
		write_words(acc, is_extreme(acc) ? acc_flip(acc) : 0, gale_kind_size(result->kind),
			    states, count, column, stride);
	}
}

void write_values(const struct aggregate_plan *plan, void *const *states, unsigned count,
		  const struct row_layout *to, char *rows)
{
	if (to->form == PARTIAL_ROWS) {
		for (unsigned i = 0; i < plan->acc_count; i++)
			write_accumulator(&plan->accs[i], states, count, rows + to->values[i],
					  to->stride);
		return;
	}
	for (unsigned i = 0; plan->lends_views && i < plan->acc_count; i++)
		if (plan->accs[i].type == ACC_VIEW_PICK)
			pick_prefetch(states, plan->accs[i].offset, count);
	for (unsigned i = 0; i < plan->result_count; i++)
		if (to->values[i] != ABSENT)
			write_result(to->rate_ns, &plan->results[i], states, count,
				     rows + to->values[i], to->stride);
}

void write_marks(const struct row_layout *to, bool partial, bool lossy, char *rows, unsigned count)
{
	if (partial || !to->inherits_partial)
		write_constant(to, to->partial, &partial, sizeof(bool), rows, count);
	if (lossy || !to->inherits_lossy)
		write_constant(to, to->lossy, &lossy, sizeof(bool), rows, count);
}
