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

static inline size_t views_size(const gale_schema *schema, const void *row)
{
	size_t size = 0;
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_text *view = view_in(row, &schema->fields[i]);
		size += view ? view->size : 0;
	}
	return size;
}

// Copies views_size bytes to `to`, points the row's views at the copy, and returns its end.
static inline char *views_move(const gale_schema *schema, void *row, char *to)
{
	for (uint32_t i = 0; i < schema->count; i++) {
		gale_text *view = view_in(row, &schema->fields[i]);
		if (view) {
			view->data = view->size ? memcpy(to, view->data, view->size) : to;
			to += view->size;
		}
	}
	return to;
}
