// SPDX-License-Identifier: BSD-3-Clause
// Adds a column of rows to a cell of their states.
#include <math.h>
#include <sys/param.h>

#include <gale/sketch.h>
#include <gale/value.h>

#include "layout.h"

// Runs a statement with each row's `value`, and `word`, its state's cell.
#define EACH(type, statement)                                                                      \
	_Pragma("GCC unroll 4") for (unsigned i = 0; i < count; i++)                               \
	{                                                                                          \
		type value = *(const type *)(column + i * stride);                                 \
		uint64_t *word = (uint64_t *)((char *)states[i] + offset);                         \
		statement;                                                                         \
	}

#define EACH_INTEGER(kind, statement)                                                              \
	switch (kind) {                                                                            \
	case GALE_BOOL:                                                                            \
	case GALE_U8:                                                                              \
		EACH(uint8_t, statement) break;                                                    \
	case GALE_U16:                                                                             \
		EACH(uint16_t, statement) break;                                                   \
	case GALE_U32:                                                                             \
		EACH(uint32_t, statement) break;                                                   \
	case GALE_I32:                                                                             \
		EACH(int32_t, statement) break;                                                    \
	default:                                                                                   \
		EACH(uint64_t, statement)                                                          \
	}

static void count_rows(size_t offset, void *const *states, unsigned count)
{
#pragma GCC unroll 4
	for (unsigned i = 0; i < count; i++)
		++*(uint64_t *)((char *)states[i] + offset);
}

static bool add(gale_kind kind, const char *column, size_t stride, size_t offset,
		void *const *states, unsigned count)
{
	bool past = false;
	if (kind_is_signed(kind)) {
		EACH_INTEGER(kind, past |= __builtin_add_overflow((int64_t)*word, (int64_t)value,
								  (int64_t *)word))
	} else if (!sum_is_narrow(kind)) {
		EACH(uint64_t, past |= __builtin_add_overflow(*word, value, word))
	} else {
		EACH_INTEGER(kind, *word += (uint64_t)value)
	}
	return !past;
}

static void keep_greatest(gale_kind kind, uint64_t flip, const char *column, size_t stride,
			  size_t offset, void *const *states, unsigned count)
{
	if (kind == GALE_DOUBLE) {
		EACH(uint64_t, if (!isnan(*(const double *)&value)) *word =
				       MAX(*word, order_double(value) ^ flip))
	} else {
		EACH_INTEGER(kind, *word = MAX(*word, (uint64_t)value ^ flip))
	}
}

static void keep_bits(gale_kind kind, const char *column, size_t stride, size_t offset,
		      void *const *states, unsigned count)
{
	EACH_INTEGER(kind, *word |= (uint64_t)value)
}

static void add_reals(const struct cell *cell, bool partial, const char *column, size_t stride,
		      void *const *states, unsigned count)
{
	for (unsigned i = 0; i < count; i++, column += stride) {
		gale_sum *sum = (gale_sum *)((char *)states[i] + cell->offset), part;
		const gale_bytes *bytes = (const gale_bytes *)column;
		if (!partial)
			gale_sum_add(sum, gale_load_double(cell->kind, column));
		else if (bytes->size == sizeof(part))
			gale_sum_merge(sum, memcpy(&part, bytes->data, sizeof(part)));
	}
}

static void fold_pair(const struct cell *cell, const char *column, size_t stride,
		      void *const *states, unsigned count)
{
	const size_t offset = cell->offset;
	const ptrdiff_t other = ((ptrdiff_t)cell->passenger->offset - cell->offset) / 8;
	const uint64_t flip = cell_flip(cell);
	if (cell->type == CELL_SUM) {
		EACH_INTEGER(cell->kind, *word += (uint64_t)value; word[other]++)
	} else {
		EACH_INTEGER(cell->kind, *word = MAX(*word, (uint64_t)value ^ flip);
			     word[other] = MAX(word[other], ~((uint64_t)value ^ flip)))
	}
}

bool fold_numbers(const struct cell *cell, const struct row_layout *from, const char *column,
		  void *const *states, unsigned count)
{
	bool partial = from->form == PARTIAL_ROWS;
	gale_kind word_kind = kind_is_signed(cell->kind) ? GALE_I64 : GALE_U64;
	gale_kind kind = partial ? word_kind : cell->kind;
	if (cell->is_passenger && !partial)
		return true;
	if (cell->passenger && !partial)
		fold_pair(cell, column, from->stride, states, count);
	else if (cell->type == CELL_COUNT && !partial)
		count_rows(cell->offset, states, count);
	else if (cell->type == CELL_COUNT || cell->type == CELL_SUM)
		return add(kind, column, from->stride, cell->offset, states, count);
	else if (cell->type == CELL_OR)
		keep_bits(kind, column, from->stride, cell->offset, states, count);
	else if (cell->type == CELL_REAL_SUM)
		add_reals(cell, partial, column, from->stride, states, count);
	else
		keep_greatest(kind, partial ? 0 : cell_flip(cell), column, from->stride,
			      cell->offset, states, count);
	return true;
}

unsigned fold_sketch(const struct cell *cell, const struct row_layout *from, const char *rows,
		     uint32_t offset, void *const *states, unsigned count, gale_arena *arena)
{
	bool partial = from->form == PARTIAL_ROWS, distinct = cell->type == CELL_DISTINCT;
	uint64_t hashes[STRIP];
	if (distinct && !partial) {
		memset(hashes, 0, count * sizeof(*hashes));
		for (size_t f = 0; f < cell->fields.count; f++)
			gale_distinct_hash(gale_schema_find(from->schema, cell->fields.items[f]),
					   rows, from->stride, count, hashes);
	}
	const char *value = rows + offset;
	for (unsigned i = 0; i < count; i++, value += from->stride) {
		gale_sketch *sketch = (gale_sketch *)((char *)states[i] + cell->offset);
		bool added;
		if (partial)
			added = (distinct ? gale_distinct_merge : gale_quantile_merge)(
				sketch, arena, *(const gale_bytes *)value);
		else if (distinct)
			added = gale_distinct_add(sketch, arena, hashes[i]);
		else
			added = gale_quantile_add(sketch, arena,
						  gale_load_double(cell->kind, value));
		if (!added)
			return i;
	}
	return count;
}
