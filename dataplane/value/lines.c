// SPDX-License-Identifier: BSD-3-Clause
// The line splitter. It searches each byte once, however the stream is cut into pieces.
#include <gale/lines.h>

// Beyond the limit, a line that has no LF yet may hold a byte order mark and a CR.
enum { UNCOUNTED_MAX = 4 };

char *gale_lines_room(gale_line_reader *reader, size_t size)
{
	gale_buffer_drop(&reader->pending, reader->start);
	reader->start = 0;
	return gale_buffer_room(&reader->pending, size);
}

void gale_lines_feed(gale_line_reader *reader, const void *data, size_t size)
{
	gale_lines_room(reader, size);
	gale_buffer_add(&reader->pending, data, size);
}

gale_line_status gale_lines_next(gale_line_reader *reader, bool ended, gale_text *line)
{
	while (reader->start < reader->pending.size) {
		const char *text = reader->pending.data + reader->start;
		size_t left = reader->pending.size - reader->start;
		const char *end = memchr(text + reader->searched, '\n', left - reader->searched);
		size_t size = end ? (size_t)(end - text) : left;
		bool overlong = size > UNCOUNTED_MAX && size - UNCOUNTED_MAX > reader->limit;
		if (!end && !ended && !overlong && !reader->skipping) {
			reader->searched = left;
			break;
		}

		bool skipped = reader->skipping;
		size_t mark = reader->offset ? 0 : gale_bom_size(text, size);
		reader->skipping = !end && !ended;
		reader->searched = 0;
		reader->start += size + (end != NULL);
		reader->offset += size + (end != NULL);
		if (skipped || (!end && size == mark))
			continue;

		size -= mark + (size > mark && text[size - 1] == '\r');
		*line = (gale_text){ text + mark, size < reader->limit ? size : reader->limit };
		return size > reader->limit ? GALE_LINE_CUT : GALE_LINE_WHOLE;
	}
	return GALE_LINE_NONE;
}
