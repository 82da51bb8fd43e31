// SPDX-License-Identifier: BSD-3-Clause
// The inner loops that add one column of rows to one accumulator of each row's state.
#include <math.h>
#include <sys/param.h>

#include <gale/sketch.h>
#include <gale/value.h>

#include "layout.h"

// Runs a statement for each row, with `value` from the row and `word` pointing at the accumulator.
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
	bool overflowed = false;
	if (kind_is_signed(kind)) {
		EACH_INTEGER(kind, overflowed |= __builtin_add_overflow(
					   (int64_t)*word, (int64_t)value, (int64_t *)word))
	} else if (!sum_is_narrow(kind)) {
		EACH(uint64_t, overflowed |= __builtin_add_overflow(*word, value, word))
	} else {
		EACH_INTEGER(kind, *word += (uint64_t)value)
	}
	return !overflowed;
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

static void add_reals(const struct accumulator *acc, bool partial, const char *column,
		      size_t stride, void *const *states, unsigned count)
{
	for (unsigned i = 0; i < count; i++, column += stride) {
		gale_sum *sum = (gale_sum *)((char *)states[i] + acc->offset), part;
		const gale_bytes *bytes = (const gale_bytes *)column;
		if (!partial)
			gale_sum_add(sum, gale_load_double(acc->kind, column));
		else if (bytes->size == sizeof(part))
			gale_sum_merge(sum, memcpy(&part, bytes->data, sizeof(part)));
	}
}

static void fold_fused(const struct accumulator *acc, const char *column, size_t stride,
		       void *const *states, unsigned count)
{
	const size_t offset = acc->offset;
	const ptrdiff_t other = ((ptrdiff_t)acc->fused->offset - acc->offset) / 8;
	const uint64_t flip = acc_flip(acc);
	if (acc->type == ACC_SUM) {
		EACH_INTEGER(acc->kind, *word += (uint64_t)value; word[other]++)
	} else {
		EACH_INTEGER(acc->kind, *word = MAX(*word, (uint64_t)value ^ flip);
			     word[other] = MAX(word[other], ~((uint64_t)value ^ flip)))
	}
}

bool fold_numbers(const struct accumulator *acc, const struct row_layout *from, const char *column,
		  void *const *states, unsigned count)
{
	bool partial = from->form == PARTIAL_ROWS;
	gale_kind word_kind = kind_is_signed(acc->kind) ? GALE_I64 : GALE_U64;
	gale_kind kind = partial ? word_kind : acc->kind;
	if (acc->is_fused && !partial)
		return true;
	if (acc->fused && !partial)
		fold_fused(acc, column, from->stride, states, count);
	else if (acc->type == ACC_COUNT && !partial)
		count_rows(acc->offset, states, count);
	else if (acc->type == ACC_COUNT || acc->type == ACC_SUM)
		return add(kind, column, from->stride, acc->offset, states, count);
	else if (acc->type == ACC_OR)
		keep_bits(kind, column, from->stride, acc->offset, states, count);
	else if (acc->type == ACC_REAL_SUM)
		add_reals(acc, partial, column, from->stride, states, count);
	else
		keep_greatest(kind, partial ? 0 : acc_flip(acc), column, from->stride, acc->offset,
			      states, count);
	return true;
}

unsigned fold_sketch(const struct accumulator *acc, const struct row_layout *from, const char *rows,
		     uint32_t offset, void *const *states, unsigned count, gale_arena *arena)
{
	bool partial = from->form == PARTIAL_ROWS, distinct = acc->type == ACC_DISTINCT;
	uint64_t hashes[BURST];
	if (distinct && !partial) {
		memset(hashes, 0, count * sizeof(*hashes));
		for (size_t f = 0; f < acc->fields.count; f++)
			gale_distinct_hash(gale_schema_find(from->schema, acc->fields.items[f]),
					   rows, from->stride, count, hashes);
	}
	const char *value = rows + offset;
	for (unsigned i = 0; i < count; i++, value += from->stride) {
		gale_sketch *sketch = (gale_sketch *)((char *)states[i] + acc->offset);
		bool added;
		if (partial)
			added = (distinct ? gale_distinct_merge : gale_quantile_merge)(
				sketch, arena, *(const gale_bytes *)value);
		else if (distinct)
			added = gale_distinct_add(sketch, arena, hashes[i]);
		else
			added = gale_quantile_add(sketch, arena,
						  gale_load_double(acc->kind, value));
		if (!added)
			return i;
	}
	return count;
}
