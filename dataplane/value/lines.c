// SPDX-License-Identifier: BSD-3-Clause
// The line splitter. It searches each byte once, however the stream is cut into pieces.
#include <sys/param.h>

#include <gale/lanes.h>
#include <gale/lines.h>

// Beyond the limit, a line that has no LF yet may hold a byte order mark and a CR.
enum { UNCOUNTED_MAX = 4 };

enum { PREFETCH_AHEAD = 2048 };

// A window of 64 bytes seldom holds more line ends than this.
enum { USUAL_ENDS = 2 };

// Lists the line ends of a text, until it has `room` of them or a few more, and returns how many.
// With a memchr for each line, each search would wait for the result of the one before. This finds
// all ends in 64 bytes at once, and does not branch on whether they hold any.
static inline size_t find_line_ends(gale_text text, const char **ends, size_t room)
{
	const char *const end = text.data + text.size;
	size_t count = 0;
	for (const char *window = text.data; window < end && count < room;
	     window += GALE_VIEW_PADDING) {
		uint64_t bits = 0;
		__builtin_prefetch(window + PREFETCH_AHEAD);
		for (size_t at = 0; at < GALE_VIEW_PADDING; at += sizeof(gale_lanes))
			bits |= gale_lane_bits((gale_lanes)(gale_lanes_at(window + at) == '\n'))
				<< at;
		if (end - window < GALE_VIEW_PADDING)
			bits &= ~(UINT64_MAX << (end - window));
		const char **next = ends + count;
		count += __builtin_popcountll(bits);
		do {
			for (int i = 0; i < USUAL_ENDS; i++, bits &= bits - 1)
				*next++ = window + __builtin_ctzll(bits | UINT64_C(1) << 63);
		} while (bits);
	}
	return count;
}

unsigned gale_cut_lines(gale_text *rest, gale_text *lines, unsigned room)
{
	enum { AT_ONCE = 256 };
	const char *start = rest->data, *const end = start + rest->size;
	unsigned count = 0;
	while (count < room) {
		const char *ends[AT_ONCE + GALE_VIEW_PADDING + USUAL_ENDS];
		const size_t wanted = MIN(room - count, (unsigned)AT_ONCE);
		const size_t found =
			find_line_ends((gale_text){ start, end - start }, ends, wanted);
		for (size_t i = 0; i < MIN(found, wanted); i++) {
			const bool crlf = ends[i] > start && ends[i][-1] == '\r';
			lines[count++] = (gale_text){ start, (size_t)(ends[i] - start) - crlf };
			start = ends[i] + 1;
		}
		if (found < wanted)
			break;
	}
	*rest = (gale_text){ start, (size_t)(end - start) };
	return count;
}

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
