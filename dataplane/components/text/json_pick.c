// SPDX-License-Identifier: BSD-3-Clause
// Scans JSON (RFC 8259) in one loop with its own stack, so that the scan stays in registers. After
// a syntax error, `at` points to it.
#include <gale/lanes.h>
#include <gale/value.h>

#include "json_pick.h"

enum { WINDOW = GALE_VIEW_PADDING }; // bytes looked at in one go

struct json_scan {
	const char *at, *end;
	const char *window;
	uint64_t stops; // a bit for each byte of the window at which plain text ends
	struct json_pick *picks;
	size_t count;
	uint64_t sizes; // a bit for the size of each pick's path, modulo 64
	char *path, *decoded; // the keys that lead here; where the next decoded value goes
	unsigned depth;
};

// An object or array that is open.
struct json_level {
	const char *start;
	gale_text path;
	char closer;
	bool leads_on; // some pick's path may continue inside it
};

// The path of a value that no pick can match, such as an item of an array.
#define NO_PATH ((gale_text){ NULL, SIZE_MAX })

static inline char peek(const struct json_scan *scan)
{
	return scan->at < scan->end ? *scan->at : '\0';
}

static inline bool accept(struct json_scan *scan, char wanted)
{
	if (scan->at == scan->end || *scan->at != wanted)
		return false;
	scan->at++;
	return true;
}

static inline void skip_space(struct json_scan *scan)
{
	for (char next; (uint8_t)(next = peek(scan)) <= ' '; scan->at++)
		if (next != ' ' && next != '\t' && next != '\r' && next != '\n')
			break;
}

static bool scan_digits(struct json_scan *scan)
{
	const char *start = scan->at;
	while (peek(scan) >= '0' && peek(scan) <= '9')
		scan->at++;
	return scan->at > start;
}

static bool scan_word(struct json_scan *scan, const char *word)
{
	while (*word && accept(scan, *word))
		word++;
	return !*word;
}

static bool scan_number(struct json_scan *scan)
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
static bool scan_unit(struct json_scan *scan, uint16_t *unit)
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
static char *decode_escape(struct json_scan *scan, char *to)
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

// Finds the quotes, backslashes and control characters from here on, and the end of the text.
static inline void look_ahead(struct json_scan *scan)
{
	const size_t left = (size_t)(scan->end - scan->at);
	scan->window = scan->at;
	scan->stops = left < WINDOW ? UINT64_C(1) << left : 0;
	for (size_t at = 0; at < WINDOW; at += sizeof(gale_lanes)) {
		gale_lanes bytes = gale_lanes_at(scan->at + at);
		scan->stops |= gale_lane_bits((gale_lanes)((bytes < ' ') | (bytes == '"') |
							   (bytes == '\\')))
			       << at;
	}
}

// Moves on to the next quote, backslash or control character, or to the end.
static inline void skip_plain(struct json_scan *scan)
{
	if (scan->at - scan->window >= WINDOW)
		look_ahead(scan);
	uint64_t stops = scan->stops >> (scan->at - scan->window);
	for (; !stops; stops = scan->stops) {
		scan->at = scan->window + WINDOW;
		look_ahead(scan);
	}
	scan->at += (unsigned)__builtin_ctzll(stops);
}

// After the opening quote. The content is where it was, or at `decoded` if it has escapes.
static inline bool scan_string(struct json_scan *scan, gale_text *content)
{
	const char *start = scan->at;
	skip_plain(scan);
	*content = (gale_text){ start, (size_t)(scan->at - start) };
	if (__builtin_expect(accept(scan, '"'), 1))
		return true;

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
	scan->decoded = to;
	return accept(scan, '"');
}

static bool scan_scalar(struct json_scan *scan, gale_text *value)
{
	if (accept(scan, '"'))
		return scan_string(scan, value);
	const char *start = scan->at, first = peek(scan);
	bool valid = first == 't'   ? scan_word(scan, "true")
		     : first == 'f' ? scan_word(scan, "false")
		     : first == 'n' ? scan_word(scan, "null")
				    : scan_number(scan);
	*value = (gale_text){ first == 'n' ? NULL : start, (size_t)(scan->at - start) };
	return valid;
}

// Keys are short, and a call to memcmp would spill the scan.
static bool same_bytes(const char *left, const char *right, size_t size)
{
	for (; size >= sizeof(uint32_t); size -= sizeof(uint32_t))
		if (memcmp(left + size - sizeof(uint32_t), right + size - sizeof(uint32_t),
			   sizeof(uint32_t)) != 0)
			return false;
	while (size && left[size - 1] == right[size - 1])
		size--;
	return !size;
}

static void offer(const struct json_scan *scan, gale_text path, gale_text value)
{
	if (!path.data || !(scan->sizes >> path.size % 64 & 1))
		return;
	for (struct json_pick *pick = scan->picks; pick < scan->picks + scan->count; pick++)
		if (pick->path.size == path.size &&
		    same_bytes(pick->path.data, path.data, path.size))
			pick->value = value;
}

static bool may_lead_on(const struct json_scan *scan, gale_text path)
{
	for (const struct json_pick *pick = scan->picks; pick < scan->picks + scan->count; pick++)
		if (pick->path.size > path.size && pick->path.data[path.size] == '.')
			return true;
	return false;
}

// Scans what comes before a value inside a level, and gives that value's path.
static bool scan_key(struct json_scan *scan, const struct json_level *level, gale_text *path)
{
	gale_text key;
	*path = NO_PATH;
	if (level->closer == ']')
		return true;
	if (!accept(scan, '"') || !scan_string(scan, &key))
		return false;
	if (scan->depth == 1) {
		*path = key;
	} else if (level->leads_on) {
		memmove(scan->path, level->path.data, level->path.size);
		scan->path[level->path.size] = '.';
		memcpy(scan->path + level->path.size + 1, key.data, key.size);
		*path = (gale_text){ scan->path, level->path.size + 1 + key.size };
	}
	skip_space(scan);
	if (!accept(scan, ':'))
		return false;
	skip_space(scan);
	return true;
}

// Scans the closing brackets that follow a value.
static void close_levels(struct json_scan *scan, const struct json_level *levels)
{
	for (skip_space(scan); scan->depth && peek(scan) != ','; skip_space(scan)) {
		const struct json_level *level = &levels[scan->depth - 1];
		if (!accept(scan, level->closer))
			return;
		offer(scan, level->path,
		      (gale_text){ level->start, (size_t)(scan->at - level->start) });
		scan->depth--;
	}
}

// One value, and the space after it.
static bool scan_document(struct json_scan *scan)
{
	struct json_level levels[JSON_PICK_DEPTH_MAX];
	gale_text path = NO_PATH, value;
	for (;;) {
		const char first = peek(scan);
		bool ended = true;
		if (first == '{' || first == '[') {
			if (++scan->depth > JSON_PICK_DEPTH_MAX)
				return false;
			levels[scan->depth - 1] =
				(struct json_level){ scan->at++, path, first == '{' ? '}' : ']',
						     may_lead_on(scan, path) };
			skip_space(scan);
			ended = peek(scan) == '}' || peek(scan) == ']';
		} else if (scan_scalar(scan, &value)) {
			offer(scan, path, value);
		} else {
			return false;
		}
		if (ended) {
			close_levels(scan, levels);
			if (!scan->depth || !accept(scan, ','))
				return !scan->depth;
			skip_space(scan);
		}
		if (!scan_key(scan, &levels[scan->depth - 1], &path))
			return false;
	}
}

__attribute__((flatten)) bool json_pick(gale_text text, struct json_pick *picks, size_t count,
					char *scratch, gale_buffer *error)
{
	struct json_scan scan = {
		.at = text.data,
		.end = text.data + text.size,
		.picks = picks,
		.count = count,
		.path = scratch,
		.decoded = scratch + text.size,
	};
	for (size_t i = 0; i < count; i++) {
		picks[i].value = (gale_text){ 0 };
		scan.sizes |= UINT64_C(1) << picks[i].path.size % 64;
	}
	look_ahead(&scan);
	skip_space(&scan);
	bool valid = peek(&scan) == '{' && scan_document(&scan);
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
