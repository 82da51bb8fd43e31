// SPDX-License-Identifier: BSD-3-Clause
// The line splitter gives the same lines however the stream is cut up.
#include <criterion/criterion.h>

#include <gale/lines.h>

static void take_lines(gale_line_reader *reader, bool ended, gale_buffer *seen)
{
	gale_text line;
	for (gale_line_status status; (status = gale_lines_next(reader, ended, &line));)
		gale_buffer_printf(seen, "%.*s%s|", (int)line.size, line.data,
				   status == GALE_LINE_CUT ? "..." : "");
}

static void splits(const char *stream, const char *expected)
{
	size_t size = strlen(stream);
	for (size_t step = 1; step <= size; step++) {
		gale_line_reader reader = { .limit = 5 };
		gale_buffer seen = { 0 };
		for (size_t at = 0; at < size; at += step) {
			gale_lines_feed(&reader, stream + at, size - at < step ? size - at : step);
			take_lines(&reader, false, &seen);
		}
		take_lines(&reader, true, &seen);
		cr_assert_str_eq(gale_buffer_string(&seen), expected, "%s in steps of %zu",
				 seen.data, step);
		cr_assert_eq(reader.offset, size);
		gale_buffer_free(&seen);
		gale_buffer_free(&reader.pending);
	}
}

Test(lines, ends_and_marks)
{
	splits("a\n\nb\r\nc", "a||b|c|");
	splits("\xef\xbb\xbf"
	       "12345\r\n\xef\xbb\xbf\n",
	       "12345|\xef\xbb\xbf|");
	splits("\xef\xbb\xbf", "");
}

Test(lines, long_ones_are_cut)
{
	splits("123456\nok\n0123456789abcdefghij\nend\n0123456789abcdef",
	       "12345...|ok|01234...|end|01234...|");
}
