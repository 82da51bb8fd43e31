// SPDX-License-Identifier: BSD-3-Clause
// The inner loops that add one column of rows to one accumulator of each row's state.
#include <math.h>
#include <sys/param.h>

#include <gale/sketch.h>
#include <gale/value.h>

#include "deviation.h"
#include "layout.h"
#include "multiset.h"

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
		const double value = partial ? 0 : gale_load_double(acc->kind, column);
		if (!partial && acc->type == ACC_SQUARES)
			sum_add_product(sum, value, value);
		else if (!partial)
			gale_sum_add(sum, value);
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

static unsigned fold_pick(const struct accumulator *acc, const struct row_layout *from,
			  const char *column, void *const *states, unsigned count,
			  gale_arena *arena)
{
	if (from->form == PARTIAL_ROWS)
		return pick_merge(&acc->pick, column, from->stride, states, acc->offset, count,
				  arena);
	// The column is that of the pick's first field.
	const uint16_t *columns = from->pick_columns + acc->first_column;
	return pick_rows(&acc->pick, columns, column - columns[0], from->stride, states,
			 acc->offset, count, arena);
}

static unsigned fold_multiset(const struct accumulator *acc, const struct row_layout *from,
			      const char *column, const uint64_t *hashes, void *const *states,
			      unsigned count, gale_arena *arena)
{
	for (unsigned i = 0; i < count; i++, column += from->stride) {
		struct multiset *multiset = (struct multiset *)((char *)states[i] + acc->offset);
		bool added = true;
		if (from->form == PARTIAL_ROWS)
			added = multiset_merge(multiset, arena, *(const gale_bytes *)column);
		else if (acc->of_hashes)
			added = multiset_add(multiset, arena,
					     (struct multiset_entry){ hashes[i], 1 });
		else if (acc->kind != GALE_DOUBLE || !isnan(*(const double *)column))
			added = multiset_add(multiset, arena,
					     (struct multiset_entry){
						     order_score(acc->kind, column, false), 1 });
		if (!added)
			return i;
	}
	return count;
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
	else if (acc->type == ACC_PICK)
		fold_pick(acc, from, column, states, count, NULL);
	else if (!acc_is_word(acc))
		add_reals(acc, partial, column, from->stride, states, count);
	else
		keep_greatest(kind, partial ? 0 : acc_flip(acc), column, from->stride, acc->offset,
			      states, count);
	return true;
}

unsigned fold_sketch(const struct accumulator *acc, const struct row_layout *from, const char *rows,
		     uint32_t offset, void *const *states, unsigned count, gale_arena *arena)
{
	if (acc->type == ACC_VIEW_PICK)
		return fold_pick(acc, from, rows + offset, states, count, arena);
	bool partial = from->form == PARTIAL_ROWS, distinct = acc->type == ACC_DISTINCT;
	uint64_t hashes[BURST];
	if ((distinct || acc->of_hashes) && !partial) {
		memset(hashes, 0, count * sizeof(*hashes));
		for (size_t f = 0; f < acc->fields.count; f++)
			gale_distinct_hash(gale_schema_find(from->schema, acc->fields.items[f]),
					   rows, from->stride, count, hashes);
	}
	const char *value = rows + offset;
	if (acc->type == ACC_MULTISET)
		return fold_multiset(acc, from, value, hashes, states, count, arena);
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

void fold_zeros(const struct aggregate_plan *plan, void *state, uint64_t times, gale_arena *arena)
{
	for (const struct accumulator *acc = plan->accs; acc < plan->accs + plan->acc_count;
	     acc++) {
		void *own = (char *)state + acc->offset;
		uint64_t *word = own;
		if (acc->kind == GALE_TIME)
			continue;
		if (acc->type == ACC_COUNT)
			*word += times;
		else if (acc->type == ACC_LEAST || acc->type == ACC_GREATEST)
			*word = MAX(*word, acc_flip(acc));
		else if (acc->type == ACC_QUANTILES)
			gale_quantile_add_many(own, arena, 0, times);
		else if (acc->type == ACC_MULTISET && !acc->of_hashes)
			multiset_add(own, arena, (struct multiset_entry){ acc_flip(acc), times });
	}
}
