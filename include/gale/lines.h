// SPDX-License-Identifier: BSD-3-Clause
// Cuts a stream of bytes into lines. A line ends in LF or CRLF, which is not part of it, and a
// UTF-8 byte order mark at the start of the stream is passed over.
#pragma once

#include <gale/buffer.h>

// Takes the first line off `rest`; false if that holds no line end.
static inline bool gale_cut_line(gale_text *rest, gale_text *line)
{
	const char *end = rest->size ? memchr(rest->data, '\n', rest->size) : NULL;
	if (!end)
		return false;
	size_t size = (size_t)(end - rest->data);
	*line = (gale_text){ rest->data, size - (size && end[-1] == '\r') };
	*rest = (gale_text){ end + 1, rest->size - size - 1 };
	return true;
}

// The same for up to `room` lines, and faster; returns how many. `rest` must be a padded view.
GALE_API unsigned gale_cut_lines(gale_text *rest, gale_text *lines, unsigned room);

// The size of the byte order mark with which a text begins: 3 or 0.
static inline size_t gale_bom_size(const char *text, size_t size)
{
	return size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

// Set `limit`, and `offset` when not starting at the beginning; zero the rest. Release it with
// gale_buffer_free on `pending`.
typedef struct {
	size_t limit; // the longest line
	uint64_t offset; // in the stream, of the first byte that has not been handed out
	gale_buffer pending;
	size_t start, searched;
	bool skipping;
} gale_line_reader;

// Adds bytes; lines that were returned earlier become invalid. To read in place instead, write to
// gale_lines_room and add to pending.size.
GALE_API void gale_lines_feed(gale_line_reader *reader, const void *data, size_t size);
GALE_API char *gale_lines_room(gale_line_reader *reader, size_t size);

typedef enum {
	GALE_LINE_NONE, // feed more
	GALE_LINE_WHOLE,
	GALE_LINE_CUT, // the first `limit` bytes of a longer line, whose rest is passed over
} gale_line_status;

// With `ended`, a last line that lacks its line end counts too. Lines are padded views.
GALE_API gale_line_status gale_lines_next(gale_line_reader *reader, bool ended, gale_text *line);
