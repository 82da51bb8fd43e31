// SPDX-License-Identifier: BSD-3-Clause
// Packs and unpacks the views of rows.
#include "dataplane/runtime/pack.h"

static size_t view_offset(struct packed_layout layout, unsigned row, unsigned view)
{
	return row * layout.row_size + layout.views[view];
}

size_t pack_views_size(struct packed_layout layout, const char *rows, unsigned count)
{
	size_t size = 0;
	for (unsigned view = 0; view < layout.view_count; view++)
		for (unsigned row = 0; row < count; row++)
			size += ((const gale_text *)(rows + view_offset(layout, row, view)))->size;
	return size;
}

void pack_views(struct packed_layout layout, const char *rows, unsigned count, char *copy,
		char *bytes)
{
	for (unsigned view = 0; view < layout.view_count; view++) {
		for (unsigned row = 0; row < count; row++) {
			const size_t offset = view_offset(layout, row, view);
			const gale_text *text = (const gale_text *)(rows + offset);
			if (text->size > 0)
				bytes = mempcpy(bytes, text->data, text->size);
			memset(copy + offset + offsetof(gale_text, data), 0, sizeof(text->data));
		}
	}
}

const char *unpack_views(struct packed_layout layout, char *rows, unsigned count, const char *bytes,
			 size_t size)
{
	for (unsigned view = 0; view < layout.view_count; view++) {
		for (unsigned row = 0; row < count; row++) {
			gale_text *text = (gale_text *)(rows + view_offset(layout, row, view));
			if (text->size > size)
				return "a view that runs past its frame";
			text->data = bytes;
			bytes += text->size;
			size -= text->size;
		}
	}
	return size == 0 ? NULL : "a batch with bytes left over";
}
