// SPDX-License-Identifier: BSD-3-Clause
// Packs rows into batches, and reads a batch's header.
#include "batch.h"

#include <gale/value.h>

enum { BATCH_VERSION = 1 };

void batch_begin(gale_buffer *batch, const gale_schema *columns, struct batch_token token)
{
	const uint16_t count = columns->count;
	gale_buffer_add_char(batch, BATCH_VERSION);
	gale_buffer_add(batch, &token, sizeof token);
	gale_buffer_add(batch, &count, sizeof count);
	for (const gale_field *field = columns->fields; field < columns->fields + count; field++) {
		gale_buffer_add_char(batch, (char)field->kind);
		gale_buffer_add_char(batch, gale_field_is_mark(field));
		gale_buffer_add(batch, field->name, strlen(field->name) + 1);
	}
}

// Each size is a constant, so that its copy is one move.
static char *put_value(char *to, gale_kind kind, const void *value)
{
	switch (kind) {
	case GALE_U8:
	case GALE_BOOL:
		return mempcpy(to, value, sizeof(uint8_t));
	case GALE_U16:
		return mempcpy(to, value, sizeof(uint16_t));
	case GALE_U32:
	case GALE_I32:
		return mempcpy(to, value, sizeof(uint32_t));
	case GALE_MAC:
		return mempcpy(to, value, sizeof(gale_mac));
	case GALE_IP:
		return mempcpy(to, value, sizeof(gale_ip));
	default:
		return mempcpy(to, value, sizeof(uint64_t));
	}
}

unsigned batch_add(gale_buffer *batch, const gale_schema *columns, const void *rows, unsigned count,
		   size_t limit)
{
	const gale_field *end = columns->fields + columns->count;
	const size_t most = columns->count * sizeof(gale_ip); // for a row, without its views' bytes
	const char *row = rows;
	unsigned taken = 0;
	do {
		char *to = gale_buffer_room(batch, most);
		for (const gale_field *field = columns->fields; field < end; field++) {
			if (!gale_kind_is_view(field->kind)) {
				to = put_value(to, field->kind, gale_field_in(row, field));
				continue;
			}
			const gale_text *text = gale_field_in(row, field);
			const uint32_t size = text->size;
			batch->size = (char *)mempcpy(to, &size, sizeof size) - batch->data;
			gale_buffer_add(batch, text->data, size);
			to = gale_buffer_room(batch, most);
		}
		batch->size = to - batch->data;
		row += columns->size;
	} while (++taken < count && batch->size < limit);
	return taken;
}

bool batch_open(const gale_buffer *batch, struct batch_view *view)
{
	const char *at = batch->data;
	if (*at++ != BATCH_VERSION)
		return false;
	memcpy(&view->token, at, sizeof view->token);
	at += sizeof view->token;
	memcpy(&view->field_count, at, sizeof view->field_count);
	at += sizeof view->field_count;
	for (unsigned i = 0; i < view->field_count; i++) {
		view->fields[i] = (struct batch_field){ at + 2, (gale_kind)at[0], at[1] };
		at += 2 + strlen(at + 2) + 1;
	}
	view->rows = at;
	view->end = batch->data + batch->size;
	return true;
}
