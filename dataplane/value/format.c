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
		static const char no_key[KEY_BLOCK];
		char *end = gale_buffer_room(out, GALE_SHOWN_MAX);
		put_json_column(&end, (struct json_key){ no_key }, kind, value, 0, 1);
		out->size = (size_t)(end - out->data);
	}
}

enum {
	// Rows are built side by side in slots, which together stay in the first-level cache.
	MOST_SLOTS = 64,
	SLOTS_BYTES = 32 << 10,
	ROW_BLOCK = GALE_SHOWN_MAX, // a row is copied out of its slot in blocks of this size
	LONGEST_ESCAPE = sizeof "\\u0000" - 1,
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
	bool has_views;
	struct json_member members[];
};

static size_t longest_json(gale_kind kind)
{
	if (kind == GALE_IP || kind == GALE_DOUBLE)
		return GALE_SHOWN_MAX;
	return kind == GALE_TIME ? sizeof "\"2000-01-01T00:00:00.000000000Z\""
				 : sizeof "-9223372036854775808";
}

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
		writer->room += longest_json(field->kind);
		writer->has_views |= gale_kind_is_view(field->kind);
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
	writer->room += keys.size + GALE_SHOWN_MAX; // the last value may write beyond its end
	gale_buffer_free(&keys);
	return writer;
}

static struct json_key key_of(const gale_json_writer *writer, const struct json_member *member)
{
	return (struct json_key){ writer->keys + member->key_at, member->key_size };
}

// The brace takes the place of the first key's comma, if there was a key.
static inline char *close_row(char *end, size_t size)
{
	end[-(ptrdiff_t)size] = '{';
	return mempcpy(end + !size, "}\n", 2);
}

static void write_large_row(const gale_json_writer *writer, gale_buffer *out, const char *row)
{
	const size_t start = out->size;
	for (const struct json_member *member = writer->members;
	     member < writer->members + writer->count; member++) {
		if (member->mark && !row[member->offset])
			continue;
		gale_buffer_add(out, writer->keys + member->key_at, member->key_size);
		gale_format_json(out, member->kind, row + member->offset);
	}
	const char *end = close_row(gale_buffer_room(out, 3), out->size - start);
	out->size = (size_t)(end - out->data);
}

// Text that a bolt has kept for long has left the cache, so this also prefetches it.
static inline size_t room_for(const gale_json_writer *writer, const char *row)
{
	size_t room = writer->room;
	for (uint32_t i = 0; writer->has_views && i < writer->count; i++) {
		if (!gale_kind_is_view(writer->members[i].kind))
			continue;
		const gale_text *view = (const gale_text *)(row + writer->members[i].offset);
		__builtin_prefetch(view->data);
		__builtin_prefetch((const char *)((uintptr_t)view->data + view->size));
		room += LONGEST_ESCAPE * view->size;
	}
	return room;
}

// What needs escapes is formatted at the end of `spare`, and taken away again.
static char *put_view(char *at, gale_kind kind, const gale_text *view, gale_buffer *spare)
{
	if (kind == GALE_TEXT && quote_if_plain(at, view->data, view->size))
		return at + view->size + 2;
	const size_t start = spare->size;
	gale_format_json(spare, kind, view);
	at = mempcpy(at, spare->data + start, spare->size - start);
	spare->size = start;
	return at;
}

static void put_member(const gale_json_writer *writer, const struct json_member *member,
		       const char *rows, size_t count, char **ends, gale_buffer *spare)
{
	const struct json_key key = key_of(writer, member);
	const size_t stride = writer->row_size;
	const char *value = rows + member->offset;
	if (member->mark) {
		for (size_t i = 0; i < count; i++, value += stride)
			if (__builtin_expect(*value, 0))
				put_json_column(&ends[i], key, member->kind, value, 0, 1);
	} else if (gale_kind_is_view(member->kind)) {
		for (size_t i = 0; i < count; i++, value += stride)
			ends[i] = put_view(put_key(ends[i], key), member->kind,
					   (const gale_text *)value, spare);
	} else {
		put_json_column(ends, key, member->kind, value, stride, count);
	}
}

// Values are formatted a column at a time, because then the CPU need not wait for the length of the
// value before, nor branch on the kind of each. Returns how many rows it wrote, which is 0 if the
// first is too large for the slots.
static size_t write_in_slots(const gale_json_writer *writer, gale_buffer *out, const char *rows,
			     size_t most)
{
	char slots[SLOTS_BYTES], *starts[MOST_SLOTS], *ends[MOST_SLOTS];
	size_t count = 0;
	for (size_t used = 0; count < most && count < MOST_SLOTS; count++) {
		const size_t room = room_for(writer, rows + count * writer->row_size);
		if (room > sizeof slots - used)
			break;
		starts[count] = ends[count] = slots + used;
		used += room;
	}
	for (uint32_t i = 0; i < writer->count; i++)
		put_member(writer, &writer->members[i], rows, count, ends, out);

	size_t total = ROW_BLOCK;
	for (size_t i = 0; i < count; i++)
		total += (size_t)(ends[i] - starts[i]) + 3;
	char *at = gale_buffer_room(out, total);
	for (size_t i = 0; i < count; i++) {
		const size_t size = (size_t)(ends[i] - starts[i]);
		for (size_t done = 0; done < size; done += ROW_BLOCK)
			memcpy(at + done, starts[i] + done, ROW_BLOCK);
		at = close_row(at + size, size);
	}
	out->size = (size_t)(at - out->data);
	return count;
}

void gale_json_write(const gale_json_writer *writer, gale_buffer *out, const void *rows,
		     size_t count)
{
	for (size_t some, done = 0; done < count; done += some ?: 1) {
		const char *first = (const char *)rows + done * writer->row_size;
		if (!(some = write_in_slots(writer, out, first, count - done)))
			write_large_row(writer, out, first);
	}
}
