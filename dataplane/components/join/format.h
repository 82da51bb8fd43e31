// SPDX-License-Identifier: BSD-3-Clause
// How rows and their keys are packed while join, dedupe and delta keep them.
#pragma once

#include <gale/table.h>
#include <gale/value.h>

#include "../transform/rows.h"

// Runs of bytes that are copied from one layout to another.
struct format_copies {
	struct format_span {
		uint32_t from, to, size;
	} * spans;
	size_t count;
};

void copies_add(struct format_copies *copies, uint32_t from, uint32_t to, gale_kind kind);

static inline void copies_run(const struct format_copies *copies, void *to, const void *from)
{
	const struct format_span *spans = copies->spans;
	for (size_t i = 0, count = copies->count; i < count; i++)
		copy_short((char *)to + spans[i].to, (const char *)from + spans[i].from,
			   spans[i].size);
}

// A packed row has a header, whose size is the initial schema.size, and then only chosen fields.
struct row_format {
	gale_schema schema;
	struct format_copies pack, unpack; // from and to the layout of the input
	bool has_views;
};

// Adds a field of the input unless it is there already, and returns its offset in the packed row.
uint32_t format_add(struct row_format *format, const gale_field *input);
void format_free(struct row_format *format);

// A key of one field is that field. Any other is a packed row without a header; if that has views,
// their pointers are NULL and their bytes follow it.
struct key_format {
	struct row_format row;
	gale_buffer buffer;
};

// `other` is the same part of the other input's key. Integers are widened if their kinds differ.
void key_add(struct key_format *key, const gale_field *field, const gale_field *other);
size_t key_table_size(const struct key_format *key);
void key_free(struct key_format *key);

struct key_batch {
	const void *first;
	size_t stride;
};

// Makes keys for gale_table_add from the given fields of rows. They last until the next call.
struct key_batch key_read(struct key_format *key, const gale_field *fields, const char *rows,
			  size_t stride, unsigned count);

// Writes the key of a table's value as a row of key->row.schema, whose views point into the table.
void key_write(const struct key_format *key, const gale_table *table, const void *value, char *row);
