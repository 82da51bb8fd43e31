// SPDX-License-Identifier: BSD-3-Clause
// Lays out packed rows, and converts keys between rows and the table.
#include "format.h"

#include <sys/param.h>

#include "../views.h"

enum { ROW_ALIGNMENT = 8 };

void copies_add(struct format_copies *copies, uint32_t from, uint32_t to, gale_kind kind)
{
	const uint32_t size = gale_kind_size(kind);
	struct format_span *last = copies->count ? &copies->spans[copies->count - 1] : NULL;
	if (last && from == last->from + last->size && to == last->to + last->size)
		last->size += size;
	else
		GALE_APPEND(copies->spans, copies->count, (struct format_span){ from, to, size });
}

static uint32_t place(struct row_format *format, const char *name, gale_kind kind)
{
	gale_schema *schema = &format->schema;
	gale_field *fields = (gale_field *)schema->fields;
	const gale_field *last = schema->count ? &fields[schema->count - 1] : NULL;
	const size_t end = last ? last->offset + gale_kind_size(last->kind) : schema->size;
	const size_t size = gale_kind_size(kind), alignment = MIN(size & -size, ROW_ALIGNMENT);
	const uint32_t offset = roundup(end, alignment);
	GALE_APPEND(fields, schema->count, (gale_field){ name, kind, offset });
	schema->fields = fields;
	schema->size = roundup(offset + size, ROW_ALIGNMENT);
	format->has_views |= gale_kind_is_view(kind);
	return offset;
}

uint32_t format_add(struct row_format *format, const gale_field *input)
{
	const gale_field *known = gale_schema_find(&format->schema, input->name);
	if (known)
		return known->offset;
	const uint32_t offset = place(format, input->name, input->kind);
	copies_add(&format->pack, input->offset, offset, input->kind);
	copies_add(&format->unpack, offset, input->offset, input->kind);
	return offset;
}

void format_free(struct row_format *format)
{
	free((void *)format->schema.fields);
	free(format->pack.spans);
	free(format->unpack.spans);
}

void key_add(struct key_format *key, const gale_field *field, const gale_field *other)
{
	place(&key->row, field->name, field->kind == other->kind ? field->kind : GALE_I64);
}

// Without fields, all rows have one key of zeros.
size_t key_table_size(const struct key_format *key)
{
	const gale_schema *schema = &key->row.schema;
	if (key->row.has_views)
		return GALE_TEXT_KEY;
	return schema->count == 1 ? gale_kind_size(schema->fields->kind)
				  : MAX(schema->size, ROW_ALIGNMENT);
}

void key_free(struct key_format *key)
{
	format_free(&key->row);
	gale_buffer_free(&key->buffer);
}

// Writes the part of each key that has a fixed size. Its views still point into the rows.
static void read_fixed_parts(const gale_schema *schema, const gale_field *fields, const char *rows,
			     size_t stride, unsigned count, char *keys, size_t key_size)
{
	memset(keys, 0, count * key_size);
	for (uint32_t k = 0; k < schema->count; k++) {
		const gale_kind kind = fields[k].kind;
		const bool widens = kind != schema->fields[k].kind;
		const size_t size = gale_kind_size(kind);
		const char *from = rows + fields[k].offset;
		char *to = keys + schema->fields[k].offset;
		for (unsigned i = 0; i < count; i++, from += stride, to += key_size) {
			if (widens)
				*(int64_t *)to = gale_load_integer(kind, from);
			else
				copy_short(to, from, size);
		}
	}
}

struct key_batch key_read(struct key_format *key, const gale_field *fields, const char *rows,
			  size_t stride, unsigned count)
{
	const gale_schema *schema = &key->row.schema;
	if (schema->count == 1 && fields->kind == schema->fields->kind)
		return (struct key_batch){ rows + fields->offset, stride };
	const size_t size = MAX(schema->size, ROW_ALIGNMENT);
	gale_buffer *buffer = &key->buffer;
	buffer->size = 0;
	read_fixed_parts(schema, fields, rows, stride, count,
			 gale_buffer_room(buffer, count * size), size);
	if (!key->row.has_views)
		return (struct key_batch){ buffer->data, size };

	// The fixed parts are followed by a view of each whole key, and then by the whole keys.
	size_t more = count * (sizeof(gale_text) + size);
	for (unsigned i = 0; i < count; i++)
		more += views_size(schema, buffer->data + i * size);
	buffer->size = count * size;
	gale_text *texts = (gale_text *)gale_buffer_room(buffer, more);
	char *start = (char *)(texts + count);
	for (unsigned i = 0; i < count; i++) {
		char *fixed = buffer->data + i * size;
		char *end = views_move(schema, fixed, start + size);
		for (uint32_t k = 0; k < schema->count; k++) {
			gale_text *view = view_in(fixed, &schema->fields[k]);
			if (view)
				view->data = NULL;
		}
		texts[i] = (gale_text){ memcpy(start, fixed, size), (size_t)(end - start) };
		start = end;
	}
	return (struct key_batch){ texts, sizeof *texts };
}

void key_write(const struct key_format *key, const gale_table *table, const void *value, char *row)
{
	const gale_schema *schema = &key->row.schema;
	if (!key->row.has_views) {
		memcpy(row, gale_table_key(table, value), MIN(key_table_size(key), schema->size));
		return;
	}
	const gale_text whole = gale_table_text(table, value);
	if (schema->count == 1) {
		*(gale_text *)row = whole;
		return;
	}
	memcpy(row, whole.data, schema->size);
	const char *bytes = whole.data + schema->size;
	for (uint32_t k = 0; k < schema->count; k++) {
		gale_text *view = view_in(row, &schema->fields[k]);
		if (view) {
			view->data = bytes;
			bytes += view->size;
		}
	}
}
