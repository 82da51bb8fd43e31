// SPDX-License-Identifier: BSD-3-Clause
// Writes states into rows: their cells as they are, or the results that follow from them.
#include <math.h>

#include <gale/sketch.h>
#include <gale/value.h>

#include "layout.h"

static const void *cell_in(const struct cell *cell, const void *state)
{
	return (const char *)state + cell->offset;
}

static uint64_t word_in(const struct cell *cell, const void *state)
{
	return *(const uint64_t *)cell_in(cell, state);
}

// The low bytes of a word are the same number in a narrower kind.
static void write_words(const struct cell *cell, uint64_t flip, size_t size, void *const *states,
			unsigned count, char *column, size_t stride)
{
	const size_t offset = cell->offset;
#define WRITE(size)                                                                                \
	for (unsigned i = 0; i < count; i++)                                                       \
	memcpy(column + i * stride,                                                                \
	       (uint64_t[2]){ *(const uint64_t *)((const char *)states[i] + offset) ^ flip },      \
	       size)
	WITH_SIZE(size, WRITE)
}

static void write_cell(const struct cell *cell, void *const *states, unsigned count, char *column,
		       size_t stride)
{
	if (cell_is_word(cell)) {
		write_words(cell, 0, sizeof(uint64_t), states, count, column, stride);
		return;
	}
	for (unsigned i = 0; i < count; i++, column += stride) {
		const void *own = cell_in(cell, states[i]);
		*(gale_bytes *)column = cell_is_sketch(cell)
						? gale_sketch_bytes(own)
						: (gale_bytes){ own, sizeof(gale_sum) };
	}
}

static bool is_extreme(const struct cell *cell)
{
	return cell->type == CELL_LEAST || cell->type == CELL_GREATEST;
}

static double as_double(const struct cell *cell, const void *state)
{
	if (cell->type == CELL_REAL_SUM)
		return gale_sum_value(cell_in(cell, state));
	uint64_t word = word_in(cell, state) ^ (is_extreme(cell) ? cell_flip(cell) : 0);
	if (cell->kind == GALE_DOUBLE)
		return gale_load_double(GALE_DOUBLE, &(uint64_t){ order_double(word) });
	return kind_is_signed(cell->kind) ? (double)(int64_t)word : (double)word;
}

// The extremes are known exactly, and no rounded value lies outside them.
static double quantile_of(const struct result *result, const void *state)
{
	double least = as_double(result->least, state);
	double greatest = as_double(result->greatest, state);
	if (result->fraction == 0 || result->fraction == 1)
		return result->fraction == 0 ? least : greatest;
	double rounded = gale_quantile(cell_in(result->cell, state), result->fraction);
	return fmin(fmax(rounded, least), greatest);
}

static double real_result(const struct plan *plan, const struct result *result, const void *state)
{
	switch (result->function) {
	case MEAN:
		return as_double(result->cell, state) / (double)word_in(result->count, state);
	case RATE:
		return as_double(result->cell, state) * GALE_SECOND / (double)plan->window;
	case QUANTILE:
		return quantile_of(result, state);
	default:
		return as_double(result->cell, state);
	}
}

static void write_result(const struct plan *plan, const struct result *result, void *const *states,
			 unsigned count, char *column, size_t stride)
{
	const struct cell *cell = result->cell;
	if (result->kind == GALE_DOUBLE) {
		for (unsigned i = 0; i < count; i++, column += stride)
			*(double *)column = real_result(plan, result, states[i]);
	} else if (result->function == DISTINCT) {
		for (unsigned i = 0; i < count; i++, column += stride)
			*(uint64_t *)column = gale_distinct_count(cell_in(cell, states[i]));
	} else {
		write_words(cell, is_extreme(cell) ? cell_flip(cell) : 0,
			    gale_kind_size(result->kind), states, count, column, stride);
	}
}

void write_values(const struct plan *plan, void *const *states, unsigned count,
		  const struct row_layout *to, char *rows)
{
	if (to->form == PARTIAL_ROWS) {
		for (unsigned i = 0; i < plan->cell_count; i++)
			write_cell(&plan->cells[i], states, count, rows + to->values[i],
				   to->stride);
		return;
	}
	for (unsigned i = 0; i < plan->result_count; i++)
		if (to->values[i] != ABSENT)
			write_result(plan, &plan->results[i], states, count, rows + to->values[i],
				     to->stride);
}
