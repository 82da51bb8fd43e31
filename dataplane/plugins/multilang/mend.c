// SPDX-License-Identifier: BSD-3-Clause
// Rewrites JSON that Storm takes and jansson does not. Broken UTF-8 and half a surrogate pair,
// which a script gets by cutting text, become U+FFFD. An integer beyond 64 signed bits is quoted.
#include <gale/value.h>

#include "protocol.h"

enum { ESCAPE_SIZE = sizeof "\\ud800" - 1 };

// `seconds` are the hexadecimal digits that may follow the "d".
static bool is_surrogate(const char *at, const char *end, const char *seconds)
{
	return end - at >= ESCAPE_SIZE && at[0] == '\\' && at[1] == 'u' &&
	       (at[2] == 'd' || at[2] == 'D') && at[3] && strchr(seconds, at[3]);
}

// These copy one piece, and return its size.
static size_t repair_letter(gale_buffer *out, const char *at, const char *end)
{
	uint32_t letter;
	size_t size = gale_utf8_decode(at, end - at, &letter);
	bool broken = !size;
	if (is_surrogate(at, end, "89abAB") && is_surrogate(at + ESCAPE_SIZE, end, "cdefCDEF")) {
		size = 2 * ESCAPE_SIZE;
	} else if (is_surrogate(at, end, "89abcdefABCDEF")) {
		size = ESCAPE_SIZE;
		broken = true;
	} else if (*at == '\\' && end - at > 1) {
		size = 2;
	}
	if (broken)
		gale_buffer_add_string(out, "\\ufffd");
	else
		gale_buffer_add(out, at, size);
	return size ?: 1;
}

static size_t repair_number(gale_buffer *out, const char *at, const char *end)
{
	size_t size = 1;
	bool whole = true;
	for (; at + size < end && at[size] && strchr("0123456789.eE+-", at[size]); size++)
		whole &= at[size] >= '0' && at[size] <= '9';
	int64_t fits;
	const char *quote = whole && !gale_parse_value(GALE_I64, at, size, &fits) ? "\"" : "";
	gale_buffer_printf(out, "%s%.*s%s", quote, (int)size, at, quote);
	return size;
}

json_t *multilang_parse(gale_text text)
{
	json_t *root = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
	if (root || !text.size)
		return root;
	GALE_AUTO_BUFFER gale_buffer repaired = { 0 };
	bool quoted = false;
	for (const char *at = text.data, *end = at + text.size; at < end;) {
		quoted ^= *at == '"';
		bool number = !quoted && (*at == '-' || (*at >= '0' && *at <= '9'));
		at += (number ? repair_number : repair_letter)(&repaired, at, end);
	}
	root = json_loadb(repaired.data, repaired.size, JSON_ALLOW_NUL, NULL);
	return root;
}
