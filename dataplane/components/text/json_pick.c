// SPDX-License-Identifier: BSD-3-Clause
// A recursive descent over RFC 8259. On a fault, `at` is left at its place.
#include <gale/value.h>

#include "json_pick.h"

struct scan {
	const char *at, *end;
	struct json_pick *picks;
	size_t count;
	char *path, *decoded; // the keys that lead here; where the next decoded value goes
	unsigned depth;
};

// Inside an array, no path leads anywhere.
#define NO_PATH SIZE_MAX

static bool scan_value(struct scan *scan, size_t path_size);

static inline char peek(const struct scan *scan)
{
	return scan->at < scan->end ? *scan->at : '\0';
}

static inline bool accept(struct scan *scan, char wanted)
{
	bool found = peek(scan) == wanted;
	scan->at += found;
	return found;
}

static inline void skip_space(struct scan *scan)
{
	while (peek(scan) == ' ' || peek(scan) == '\t' || peek(scan) == '\r' || peek(scan) == '\n')
		scan->at++;
}

static bool scan_digits(struct scan *scan)
{
	const char *start = scan->at;
	while (peek(scan) >= '0' && peek(scan) <= '9')
		scan->at++;
	return scan->at > start;
}

static bool scan_word(struct scan *scan, const char *word)
{
	while (*word && accept(scan, *word))
		word++;
	return !*word;
}

static bool scan_number(struct scan *scan)
{
	accept(scan, '-');
	// Not JSON, but Python writes them; only a field that is picked should mind.
	if (peek(scan) == 'N' || peek(scan) == 'I')
		return scan_word(scan, peek(scan) == 'N' ? "NaN" : "Infinity");
	if ((!accept(scan, '0') && !scan_digits(scan)) || (accept(scan, '.') && !scan_digits(scan)))
		return false;
	if (!accept(scan, 'e') && !accept(scan, 'E'))
		return true;
	if (!accept(scan, '+'))
		accept(scan, '-');
	return scan_digits(scan);
}

// The four digits after \u.
static bool scan_unit(struct scan *scan, uint16_t *unit)
{
	char number[] = "0x0000";
	if (scan->end - scan->at < 4)
		return false;
	memcpy(number + 2, scan->at, 4);
	scan->at += 4;
	return gale_parse_value(GALE_U16, number, sizeof number - 1, unit);
}

static char *put_utf8(char *to, uint32_t code)
{
	unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	*to++ = (char)((more ? 0xff80 >> more : 0) | code >> 6 * more);
	while (more--)
		*to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	return to;
}

// After a backslash. Half of a surrogate pair becomes U+FFFD. NULL on a fault.
static char *decode_escape(struct scan *scan, char *to)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter = memchr(letters, peek(scan), sizeof letters - 1);
	uint16_t high, low;
	if (letter) {
		scan->at++;
		*to = meanings[letter - letters];
		return to + 1;
	}
	if (!accept(scan, 'u') || !scan_unit(scan, &high))
		return NULL;
	if (high < 0xd800 || high > 0xdfff)
		return put_utf8(to, high);
	const char *after_high = scan->at;
	if (high < 0xdc00 && scan_word(scan, "\\u") && scan_unit(scan, &low) && low >> 10 == 0x37)
		return put_utf8(to, 0x10000 + ((high & 0x3ffU) << 10 | (low & 0x3ffU)));
	scan->at = after_high;
	return put_utf8(to, 0xfffd);
}

// Up to the next quote, backslash or control character.
static inline void skip_plain(struct scan *scan)
{
	const uint64_t ones = 0x0101010101010101;
	const char *at = scan->at;
	for (uint64_t word; scan->end - at >= (ptrdiff_t)sizeof word; at += sizeof word) {
		memcpy(&word, at, sizeof word);
		uint64_t special = ((word - ones * ' ') | ((word ^ ones * '"') - ones) |
				    ((word ^ ones * '\\') - ones)) &
				   ~word & ones * 0x80;
		if (special) {
			scan->at = at + __builtin_ctzll(special) / 8;
			return;
		}
	}
	while (at < scan->end && (uint8_t)*at >= ' ' && *at != '"' && *at != '\\')
		at++;
	scan->at = at;
}

// After the opening quote. The content is where it was, or at `decoded` if it has escapes.
static inline bool scan_string(struct scan *scan, gale_text *content)
{
	const char *start = scan->at;
	skip_plain(scan);
	*content = (gale_text){ start, (size_t)(scan->at - start) };
	if (peek(scan) != '\\')
		return accept(scan, '"');

	char *to = scan->decoded;
	for (;; start = scan->at, skip_plain(scan)) {
		to = mempcpy(to, start, (size_t)(scan->at - start));
		if (!accept(scan, '\\'))
			break;
		to = decode_escape(scan, to);
		if (!to)
			return false;
	}
	*content = (gale_text){ scan->decoded, (size_t)(to - scan->decoded) };
	return accept(scan, '"');
}

static bool scan_array(struct scan *scan)
{
	skip_space(scan);
	if (accept(scan, ']'))
		return true;
	do {
		if (!scan_value(scan, NO_PATH))
			return false;
		skip_space(scan);
	} while (accept(scan, ','));
	return accept(scan, ']');
}

static bool scan_object(struct scan *scan, size_t path_size)
{
	skip_space(scan);
	if (accept(scan, '}'))
		return true;
	if (path_size != NO_PATH && scan->depth > 1)
		scan->path[path_size++] = '.';
	do {
		gale_text key;
		skip_space(scan);
		if (!accept(scan, '"') || !scan_string(scan, &key))
			return false;
		if (path_size != NO_PATH)
			memcpy(scan->path + path_size, key.data, key.size);
		skip_space(scan);
		if (!accept(scan, ':') ||
		    !scan_value(scan, path_size == NO_PATH ? NO_PATH : path_size + key.size))
			return false;
		skip_space(scan);
	} while (accept(scan, ','));
	return accept(scan, '}');
}

static bool scan_other(struct scan *scan, size_t path_size)
{
	switch (peek(scan)) {
	case '{':
	case '[': {
		if (++scan->depth > JSON_PICK_DEPTH_MAX)
			return false;
		bool valid = *scan->at++ == '{' ? scan_object(scan, path_size) : scan_array(scan);
		scan->depth -= valid;
		return valid;
	}
	case 't':
		return scan_word(scan, "true");
	case 'f':
		return scan_word(scan, "false");
	case 'n':
		return scan_word(scan, "null");
	default:
		return scan_number(scan);
	}
}

static bool scan_value(struct scan *scan, size_t path_size)
{
	gale_text value;
	skip_space(scan);
	const char *start = scan->at;
	if (accept(scan, '"')) {
		if (!scan_string(scan, &value))
			return false;
		scan->decoded += value.data == scan->decoded ? value.size : 0;
	} else {
		if (!scan_other(scan, path_size))
			return false;
		value = (gale_text){ *start == 'n' ? NULL : start, (size_t)(scan->at - start) };
	}
	for (struct json_pick *pick = scan->picks; pick < scan->picks + scan->count; pick++)
		if (pick->path.size == path_size &&
		    memcmp(pick->path.data, scan->path, path_size) == 0)
			pick->value = value;
	return true;
}

bool json_pick(gale_text text, struct json_pick *picks, size_t count, char *scratch,
	       gale_buffer *error)
{
	struct scan scan = { text.data, text.data + text.size, picks, count,
			     scratch,   scratch + text.size,   0 };
	for (size_t i = 0; i < count; i++)
		picks[i].value = (gale_text){ 0 };
	skip_space(&scan);
	bool valid = peek(&scan) == '{' && scan_other(&scan, 0);
	if (valid)
		skip_space(&scan);
	if (valid && scan.at == scan.end)
		return true;
	if (scan.depth > JSON_PICK_DEPTH_MAX)
		gale_buffer_printf(error, "JSON nested more than %d deep", JSON_PICK_DEPTH_MAX);
	else if (valid || (!scan.depth && peek(&scan) == '['))
		gale_buffer_add_string(error,
				       "expected one JSON object a line, ended by LF or CRLF");
	else
		gale_buffer_printf(error, "not a JSON object (at byte %td)",
				   scan.at - text.data + 1);
	return false;
}
