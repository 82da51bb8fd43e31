// SPDX-License-Identifier: BSD-3-Clause
// Fields as text and JSON, and rows as JSON lines.
#include <gale/memory.h>

#include "dataplane/value/plain.h"
#include "dataplane/value/put.h"

static void format_hex(gale_buffer *out, const gale_bytes *bytes)
{
	char *at = gale_buffer_room(out, 2 * bytes->size);
	for (size_t i = 0; i < bytes->size; i++) {
		at[2 * i] = hex_digits[bytes->data[i] >> 4];
		at[2 * i + 1] = hex_digits[bytes->data[i] & 15];
	}
	out->size += 2 * bytes->size;
}

void gale_format_text(gale_buffer *out, gale_kind kind, const void *value)
{
	if (kind == GALE_TEXT) {
		const gale_text *text = value;
		gale_buffer_add(out, text->data, text->size);
	} else if (kind == GALE_BYTES) {
		format_hex(out, value);
	} else {
		char *at = gale_buffer_room(out, GALE_SHOWN_MAX);
		out->size += (size_t)(put_value(at, kind, value) - at);
	}
}

gale_shown gale_show(gale_kind kind, const void *value)
{
	gale_shown shown;
	*put_value(shown.text, kind, value) = '\0';
	return shown;
}

void gale_format_json(gale_buffer *out, gale_kind kind, const void *value)
{
	if (kind == GALE_TEXT) {
		const gale_text *text = value;
		gale_format_json_string(out, text->data, text->size);
	} else if (kind == GALE_BYTES) {
		gale_buffer_add_char(out, '"');
		format_hex(out, value);
		gale_buffer_add_char(out, '"');
	} else {
		struct json_cell cell;
		put_json_cells(&cell, kind, value, 0, 1);
		gale_buffer_add(out, cell.text, cell.size);
	}
}

enum {
	// Keys and cells are copied in whole blocks, which is an instruction or two for most.
	KEY_BLOCK = 16,
	CELL_BLOCK = 32,
	CELLS = GALE_MAX_FIELDS, // how many values are formatted before any is copied out
};

struct json_member {
	uint32_t key_at, key_size; // `,"name":` in the writer's keys
	uint32_t offset;
	gale_kind kind;
	bool mark;
};

struct gale_json_writer {
	const char *keys;
	size_t row_size;
	size_t room; // enough for a row, not counting its text and bytes fields
	uint32_t count;
	struct json_member members[];
};

gale_json_writer *gale_json_writer_new(const gale_schema *schema)
{
	size_t size = sizeof(gale_json_writer) + schema->count * sizeof(struct json_member);
	gale_json_writer *writer = gale_alloc(1, size);
	gale_buffer keys = { 0 };
	for (uint32_t i = 0; i < schema->count; i++) {
		const gale_field *field = &schema->fields[i];
		if (field->unused)
			continue;
		size_t start = keys.size;
		gale_buffer_add_char(&keys, ',');
		gale_format_json_string(&keys, field->name, strlen(field->name));
		gale_buffer_add_char(&keys, ':');
		writer->members[writer->count++] = (struct json_member){
			.key_at = (uint32_t)start,
			.key_size = (uint32_t)(keys.size - start),
			.offset = field->offset,
			.kind = field->kind,
			.mark = gale_field_is_mark(field),
		};
	}
	writer = gale_resize(writer, size + keys.size + KEY_BLOCK, 1);
	writer->keys = memcpy((char *)writer + size, gale_buffer_string(&keys), keys.size);
	writer->row_size = schema->size;
	writer->room = keys.size + (writer->count + (size_t)1) * GALE_SHOWN_MAX;
	gale_buffer_free(&keys);
	return writer;
}

static void write_row(const gale_json_writer *writer, gale_buffer *out, const char *row,
		      const struct json_cell *cell, size_t cell_stride)
{
	size_t start = out->size;
	char *at = gale_buffer_room(out, writer->room);
	const char *keys = writer->keys;
	const struct json_member *next = writer->members, *end = next + writer->count;
	for (; next < end; cell += cell_stride) {
		const struct json_member member = *next++;
		const char *value = row + member.offset;
		if (member.mark && !*value)
			continue;
		memcpy(at, keys + member.key_at, KEY_BLOCK);
		if (member.key_size > KEY_BLOCK)
			memcpy(at, keys + member.key_at, member.key_size);
		at += member.key_size;
		if (!gale_kind_is_view(member.kind)) {
			size_t size = cell->size;
			memcpy(at, cell->text, CELL_BLOCK);
			if (size > CELL_BLOCK)
				memcpy(at, cell, sizeof *cell);
			at += size;
			continue;
		}
		out->size = (size_t)(at - out->data);
		const gale_text text = *(const gale_text *)value;
		at = gale_buffer_room(out, text.size + writer->room);
		if (member.kind == GALE_TEXT && quote_if_plain(at, text.data, text.size)) {
			at += text.size + 2;
			continue;
		}
		gale_format_json(out, member.kind, value);
		at = gale_buffer_room(out, writer->room);
	}
	// The brace takes the place of the first key's comma, if there was a key.
	at += at == out->data + start;
	out->data[start] = '{';
	*at++ = '}';
	*at++ = '\n';
	out->size = (size_t)(at - out->data);
}

// Text that a bolt has kept for long has left the cache.
static void prefetch_views(const char *value, size_t stride, size_t count)
{
	for (; count; count--, value += stride) {
		const gale_text *view = (const gale_text *)value;
		__builtin_prefetch(view->data);
		__builtin_prefetch((const char *)((uintptr_t)view->data + view->size));
	}
}

// Values are formatted a column at a time, because then the CPU need not wait for the length of the
// value before, nor branch on the kind of each.
void gale_json_write(const gale_json_writer *writer, gale_buffer *out, const void *rows,
		     size_t count)
{
	struct json_cell cells[CELLS];
	const size_t most = CELLS / (writer->count ? writer->count : 1);
	for (size_t done = 0; done < count; done += most) {
		const char *first = (const char *)rows + done * writer->row_size;
		size_t some = count - done < most ? count - done : most;
		for (uint32_t i = 0; i < writer->count; i++) {
			const gale_kind kind = writer->members[i].kind;
			const char *column = first + writer->members[i].offset;
			if (gale_kind_is_view(kind))
				prefetch_views(column, writer->row_size, some);
			else
				put_json_cells(cells + i * some, kind, column, writer->row_size,
					       some);
		}
		for (size_t i = 0; i < some; i++)
			write_row(writer, out, first + i * writer->row_size, cells + i, some);
	}
}
