// SPDX-License-Identifier: BSD-3-Clause
// The part of parsing a line that depends on no other line, so that any lcore can do it. A scanner
// is used by one thread at a time.
#pragma once

#include "json_pick.h"
#include "parse.h"

// A field of kind time. Its year or its zone may depend on earlier lines, so the task finishes it.
struct scanned_time {
	gale_text text; // NULL data if the line has none, and `value` is then the default
	gale_time value;
	bool parsed; // by gale_parse_value
};

struct line_scanner {
	const struct parse_options *options;
	const gale_field *const *outputs; // by field
	struct json_pick *picks; // for a pattern too
	pcre2_match_data *match;
	pcre2_match_context *limits;
	pcre2_jit_stack *stack;
	gale_buffer error;
};

void scanner_init(struct line_scanner *scanner, const struct parse_options *options,
		  const gale_field *const *outputs);
void scanner_free(struct line_scanner *scanner);

static inline size_t scanner_scratch_size(const struct line_scanner *scanner, size_t text_size)
{
	return scanner->match ? 0 : 2 * text_size;
}

static inline bool scanner_is_blank(gale_text text)
{
	while (text.size && (text.data[text.size - 1] == ' ' || text.data[text.size - 1] == '\t'))
		text.size--;
	return !text.size;
}

// Writes a line's times to `times`, in the order of their fields, and its other fields to an output
// row. Views point into the text or the scratch. For a bad line, it sets `error` and returns false.
bool scanner_scan(struct line_scanner *scanner, gale_text text, char *scratch, char *row,
		  struct scanned_time *times);

// Sets `error` to say that a field's text is not what was expected. Returns false.
bool scanner_refuse(struct line_scanner *scanner, const struct parsed_field *field,
		    const char *expected, gale_text text);
void scanner_add_excerpt(gale_buffer *out, gale_text text);
