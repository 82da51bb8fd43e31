// SPDX-License-Identifier: BSD-3-Clause
// Escapes untrusted text for JSON, for a terminal and for a Prometheus label. UTF-8 is decoded here
// because mbrtowc depends on the program's locale.
#include <locale.h>
#include <pthread.h>
#include <sys/param.h>
#include <wchar.h>

#include <gale/value.h>

#include "dataplane/value/plain.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

unsigned gale_utf8_decode(const char *text, size_t size, uint32_t *code_point)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	*code_point = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	unsigned length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size < length)
		return 0;
	uint32_t code = bytes[0] & (0x7fU >> length);
	for (unsigned i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*code_point = code;
	return length;
}

// How many bytes at the start are plain.
static size_t plain_prefix(const char *text, size_t size)
{
	size_t at = 0;
	for (uint64_t word; at + sizeof word <= size; at += sizeof word) {
		memcpy(&word, text + at, sizeof word);
		if (!is_plain(word))
			break;
	}
	while (at < size && text[at] >= ' ' && text[at] <= '~' && text[at] != '"' &&
	       text[at] != '\\')
		at++;
	return at;
}

static char short_escape(uint32_t code)
{
	switch (code) {
	case '\n':
		return 'n';
	case '\r':
		return 'r';
	case '\t':
		return 't';
	case '"':
	case '\\':
		return (char)code;
	default:
		return 0;
	}
}

static bool is_control(uint32_t code)
{
	return code < ' ' || (code >= 0x7f && code < 0xa0);
}

static void add_quoted(gale_buffer *out, const char *text, size_t size, bool json)
{
	for (size_t at = 0; at < size;) {
		size_t plain = plain_prefix(text + at, size - at);
		gale_buffer_add(out, text + at, plain);
		at += plain;
		if (at == size)
			break;

		uint32_t code;
		unsigned length = gale_utf8_decode(text + at, size - at, &code);
		char letter = short_escape(code);
		if (!length)
			gale_buffer_add_string(out, REPLACEMENT_CHARACTER);
		else if (letter && (json || (letter != 'r' && letter != 't')))
			gale_buffer_add(out, (char[]){ '\\', letter }, 2);
		else if (json && is_control(code))
			gale_buffer_printf(out, "\\u%04x", code);
		else
			gale_buffer_add(out, text + at, length);
		at += length ? length : 1;
	}
}

void gale_format_json_string(gale_buffer *out, const char *text, size_t size)
{
	if (quote_if_plain(gale_buffer_room(out, size + 2), text, size)) {
		out->size += size + 2;
		return;
	}
	gale_buffer_add_char(out, '"');
	add_quoted(out, text, size, true);
	gale_buffer_add_char(out, '"');
}

void gale_format_prometheus(gale_buffer *out, const char *text, size_t size)
{
	add_quoted(out, text, size, false);
}

static locale_t utf8;

static void load_utf8(void)
{
	utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

// A character's width on a terminal. It is negative for one that cannot be printed, or that would
// change the direction of the text around it.
static int columns_of(uint32_t code)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (is_control(code) || (code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x2066 && code <= 0x2069))
		return -1;
	if (code < 0x80)
		return 1;
	pthread_once(&once, load_utf8);
	locale_t previous = uselocale(utf8);
	int columns = wcwidth((wchar_t)code);
	uselocale(previous);
	return columns;
}

size_t gale_format_printable(gale_buffer *out, const char *text, size_t size)
{
	size_t columns = 0;
	for (size_t at = 0; at < size;) {
		uint32_t code;
		unsigned length = gale_utf8_decode(text + at, size - at, &code);
		int width = length ? columns_of(code) : -1;
		size_t before = out->size;
		if (width >= 0)
			gale_buffer_add(out, text + at, length);
		else if (short_escape(code))
			gale_buffer_printf(out, "\\%c", short_escape(code));
		else
			gale_buffer_printf(out, length > 1 ? "\\u%04x" : "\\x%02x", code);
		columns += width >= 0 ? (size_t)width : out->size - before;
		at += length ? length : 1;
	}
	return columns;
}
