// SPDX-License-Identifier: BSD-3-Clause
// Row copies, with loops of constant size for the common sizes.
#include "dataplane/runtime/gather.h"

// Copies `size` bytes of each row, as two pieces of the constant `piece` that may overlap.
static inline __attribute__((always_inline)) void copy_column(const struct selection *rows,
							      size_t from_step, char *to,
							      size_t to_step, size_t size,
							      size_t piece)
{
	const char *first = rows->rows;
	const uint16_t *picks = rows->picks;
	const size_t count = rows->count;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++, to += to_step) {
		const char *from = first + (picks ? picks[i] : i) * from_step;
		memcpy(to, from, piece);
		if (size != piece)
			memcpy(to + size - piece, from + size - piece, piece);
	}
}

void gather_span(const struct selection *rows, size_t from_step, char *to, size_t to_step,
		 size_t size)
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

void gather_rows(const struct subscription *subscription, const struct selection *rows, char *into)
{
	const size_t from_step = subscription->sent->size, to_step = subscription->delivered.size;
	if (!subscription->same_layout) {
		for (unsigned i = 0; i < subscription->span_count; i++) {
			const struct span span = subscription->spans[i];
			const struct selection column = { rows->rows + span.from,
							  .picks = rows->picks,
							  .count = rows->count };
			gather_span(&column, from_step, into + span.to, to_step, span.size);
		}
	} else if (rows->picks) {
		gather_span(rows, from_step, into, to_step, to_step);
	} else {
		memcpy(into, rows->rows, rows->count * to_step);
	}
}

// Calling memcpy for a short text takes longer than the copy, and its choice of a size is
// mispredicted. With padding on both sides, every short text can be copied as if it were this long.
enum { SHORT_VIEW = 32 };

static inline __attribute__((always_inline)) unsigned
copy_views(const uint32_t *offsets, unsigned view_count, size_t step, char *rows, unsigned count,
	   struct arena *arena, size_t limit, bool padded)
{
	// The compiler cannot tell that the copies leave the arena alone, so its cursor is kept
	// here.
	char *next = arena->next;
	size_t room = arena->room, used = arena->used;
	unsigned done = 0;
	for (; done < count && (used < limit || !done); done++, rows += step) {
		for (unsigned v = 0; v < view_count; v++) {
			gale_text *view = (gale_text *)(rows + offsets[v]);
			const gale_text text = *view;
			if (__builtin_expect(text.size >= room, 0)) {
				arena_grow(arena, text.size);
				next = arena->next;
				room = arena->room;
			}
			if (padded && __builtin_expect(text.size - 1 < SHORT_VIEW, 1))
				memcpy(next, text.data, SHORT_VIEW);
			else if (text.size)
				memcpy(next, text.data, text.size);
			view->data = next;
			next += text.size;
			room -= text.size;
			used += text.size;
		}
	}
	arena->next = next;
	arena->room = room;
	arena->used = used;
	return done;
}

unsigned gather_views(const struct subscription *subscription, char *rows, unsigned count,
		      struct arena *arena, size_t limit)
{
	return copy_views(subscription->views, subscription->view_count,
			  subscription->delivered.size, rows, count, arena, limit, false);
}

unsigned gather_padded_views(const struct subscription *subscription, char *rows, unsigned count,
			     struct arena *arena, size_t limit)
{
	if (subscription->view_count == 1)
		return copy_views(&(uint32_t){ subscription->views[0] }, 1,
				  subscription->delivered.size, rows, count, arena, limit, true);
	return copy_views(subscription->views, subscription->view_count,
			  subscription->delivered.size, rows, count, arena, limit, true);
}
