// SPDX-License-Identifier: BSD-3-Clause
// To keep a row beyond its callback, copy the struct and then what its text and bytes fields (its
// views) point to.
#pragma once

#include <gale/value.h>

static inline gale_text *view_in(const void *row, const gale_field *field)
{
	const bool is_view = gale_kind_is_view(field->kind) && !field->unused;
	return is_view ? (gale_text *)gale_field_in(row, field) : NULL;
}

static inline bool has_views(const gale_schema *schema)
{
	bool found = false;
	for (uint32_t i = 0; i < schema->count; i++)
		found |= gale_kind_is_view(schema->fields[i].kind) && !schema->fields[i].unused;
	return found;
}

static inline size_t views_size(const gale_schema *schema, const void *row)
{
	size_t size = 0;
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_text *view = view_in(row, &schema->fields[i]);
		size += view ? view->size : 0;
	}
	return size;
}

// Copies the views_size bytes of `from` to `to`, points the views of `row` at the copy, and returns
// its end. It reads nothing of `row`, which would stall if that was just copied to cold memory.
static inline char *views_copy(const gale_schema *schema, const void *from, void *row, char *to)
{
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_text *view = view_in(from, &schema->fields[i]);
		if (view) {
			const size_t size = view->size;
			view_in(row, &schema->fields[i])->data =
				size ? memcpy(to, view->data, size) : to;
			to += size;
		}
	}
	return to;
}

static inline char *views_move(const gale_schema *schema, void *row, char *to)
{
	return views_copy(schema, row, row, to);
}
