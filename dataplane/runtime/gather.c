// SPDX-License-Identifier: BSD-3-Clause
// Row copies, with loops of constant size for the common sizes.
#include "dataplane/runtime/gather.h"

// Copies `size` bytes of each row, as two pieces of the constant `piece` that may overlap.
static inline __attribute__((always_inline)) void copy_column(struct selection rows,
							      size_t from_step, char *to,
							      size_t to_step, size_t size,
							      size_t piece)
{
#pragma GCC unroll 4
	for (size_t i = 0; i < rows.count; i++, to += to_step) {
		const char *from = rows.rows + (rows.picks ? rows.picks[i] : i) * from_step;
		memcpy(to, from, piece);
		if (size != piece)
			memcpy(to + size - piece, from + size - piece, piece);
	}
}

void gather_span(struct selection rows, size_t from_step, char *to, size_t to_step, size_t size)
{
	if (size == 8)
		copy_column(rows, from_step, to, to_step, 8, 8);
	else if (size == 16)
		copy_column(rows, from_step, to, to_step, 16, 16);
	else if (size < 4 || size > 128)
		copy_column(rows, from_step, to, to_step, size, size);
	else if (size < 8)
		copy_column(rows, from_step, to, to_step, size, 4);
	else if (size < 16)
		copy_column(rows, from_step, to, to_step, size, 8);
	else if (size <= 32)
		copy_column(rows, from_step, to, to_step, size, 16);
	else if (size <= 64)
		copy_column(rows, from_step, to, to_step, size, 32);
	else
		copy_column(rows, from_step, to, to_step, size, 64);
}

void gather_rows(const struct subscription *subscription, struct selection rows, char *into)
{
	const size_t from_step = subscription->sent->size, to_step = subscription->delivered.size;
	if (!subscription->same_layout) {
		for (unsigned i = 0; i < subscription->span_count; i++) {
			const struct span span = subscription->spans[i];
			struct selection column = rows;
			column.rows += span.from;
			gather_span(column, from_step, into + span.to, to_step, span.size);
		}
	} else if (rows.picks) {
		gather_span(rows, from_step, into, to_step, to_step);
	} else {
		memcpy(into, rows.rows, rows.count * to_step);
	}
}

unsigned gather_views(const struct subscription *subscription, char *rows, unsigned count,
		      struct arena *arena, size_t limit)
{
	for (unsigned i = 0; i < count; i++, rows += subscription->delivered.size) {
		for (unsigned v = 0; v < subscription->view_count; v++) {
			gale_text *view = (gale_text *)(rows + subscription->views[v]);
			char *copy = arena_bytes(arena, view->size);
			if (view->size)
				memcpy(copy, view->data, view->size);
			view->data = copy;
		}
		if (arena->used >= limit)
			return i + 1;
	}
	return count;
}
