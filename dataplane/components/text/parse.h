// SPDX-License-Identifier: BSD-3-Clause
// The options of parse, and what its declare callback makes of them.
#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <gale/time_reader.h>

#include "carry.h"

struct parsed_field {
	const char *name, *key;
	gale_kind kind;
	const char *fallback; // for when it is absent; or NULL
	uint32_t group; // of the pattern
};

#define PARSE_IS_ONE_TASK "with time, time_zone or time_year, one task must see all lines in order"

enum { UNPARSED_FAIL, UNPARSED_WARN, UNPARSED_SKIP };
enum { PARSED_STREAM, UNPARSED_STREAM };

struct parse_unparsed {
	gale_text text, error;
};

struct parse_options {
	struct carry_options carry;
	gale_list fields, keys, defaults;
	const char *pattern, *time, *time_format, *time_zone;
	int64_t lateness, idle, time_year;
	int unparsed;

	bool live, ordered, by_origin;
	// The input is files, and its rows have nothing but their origin that a line would lose if
	// it were parsed after them.
	bool bare_lines;
	bool partitioned; // windows close by the origin that is furthest behind (gale/time.h)
	struct parsed_field *parsed; // one for each of `fields`
	gale_time_format *times;
	// For UTF-8, and for other text; a field of bytes has only the first, which is for bytes.
	// PCRE2_MATCH_INVALID_UTF would serve both, but with it the JIT of PCRE2 10.42 does not
	// match \S to a letter beyond ASCII.
	pcre2_code *code, *byte_code;
};

bool parse_declare(gale_node *node, void *options);
void parse_release(void *options);
