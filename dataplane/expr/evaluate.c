// SPDX-License-Identifier: BSD-3-Clause
// Runs a compiled expression: loads columns from rows, and stores the result in rows.
#include "dataplane/expr/term.h"

#define WIDENING_LOADER(name, narrow, wide)                                                        \
	static void name(const struct term *term, struct expr_batch batch)                         \
	{                                                                                          \
		wide *restrict column = term->column;                                              \
		const char *values = batch.rows + term->field.offset;                              \
		for (size_t i = 0; i < batch.count; i++)                                           \
			column[i] = *(const narrow *)(values + i * batch.stride);                  \
	}

WIDENING_LOADER(load_u8, uint8_t, uint64_t)
WIDENING_LOADER(load_u16, uint16_t, uint64_t)
WIDENING_LOADER(load_u32, uint32_t, uint64_t)
WIDENING_LOADER(load_i32, int32_t, int64_t)

static void load(const struct term *term, struct expr_batch batch)
{
	expr_copy(term->kind, batch.rows + term->field.offset, batch.stride, term->column,
		  gale_kind_size(term->kind), batch.count);
}

kernel *expr_loader(gale_kind field, gale_kind *loaded)
{
	*loaded = GALE_U64;
	switch (field) {
	case GALE_U8:
		return load_u8;
	case GALE_U16:
		return load_u16;
	case GALE_U32:
		return load_u32;
	case GALE_I32:
		*loaded = GALE_I64;
		return load_i32;
	default:
		*loaded = field;
		return load;
	}
}

// Inlined with a constant size, each copy is one move.
__attribute__((always_inline)) static inline void copy_each(size_t size, const char *from,
							    size_t from_stride, char *to,
							    size_t to_stride, unsigned count)
{
	for (size_t i = 0; i < count; i++)
		memcpy(to + i * to_stride, from + i * from_stride, size);
}

void expr_copy(gale_kind kind, const void *from, size_t from_stride, void *to, size_t to_stride,
	       unsigned count)
{
	size_t size = gale_kind_size(kind);
	if (size == 16)
		copy_each(16, from, from_stride, to, to_stride, count);
	else if (size == 8)
		copy_each(8, from, from_stride, to, to_stride, count);
	else if (size == 4)
		copy_each(4, from, from_stride, to, to_stride, count);
	else if (size == 2)
		copy_each(2, from, from_stride, to, to_stride, count);
	else if (size == 1)
		copy_each(1, from, from_stride, to, to_stride, count);
	else
		copy_each(size, from, from_stride, to, to_stride, count);
}

static const struct term *result_of(const gale_expr *expr)
{
	return expr->terms[expr->term_count - 1];
}

static const void *evaluate(const gale_expr *expr, const void *rows, unsigned count)
{
	struct expr_batch batch = { rows, expr->stride, count };
	for (size_t i = 0; i < expr->term_count; i++)
		if (expr->terms[i]->run != NULL)
			expr->terms[i]->run(expr->terms[i], batch);
	return result_of(expr)->column;
}

gale_kind gale_expr_kind(const gale_expr *expr)
{
	const struct term *result = result_of(expr);
	return result->field.name != NULL ? result->field.kind : result->kind;
}

const bool *gale_expr_test(gale_expr *expr, const void *rows, unsigned count)
{
	return evaluate(expr, rows, count);
}

void gale_expr_store(gale_expr *expr, const void *rows, unsigned count, void *to, size_t stride)
{
	const struct term *result = result_of(expr);
	if (result->field.name != NULL)
		expr_copy(result->field.kind, (const char *)rows + result->field.offset,
			  expr->stride, to, stride, count);
	else
		expr_copy(result->kind, evaluate(expr, rows, count), gale_kind_size(result->kind),
			  to, stride, count);
}
