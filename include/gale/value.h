// SPDX-License-Identifier: BSD-3-Clause
// Fields whose kind is known only at run time: as text, from text, and as numbers. `value` points
// at a field of that kind. Any thread may call these functions.
#pragma once

#include <gale/buffer.h>

static inline const void *gale_field_in(const void *row, const gale_field *field)
{
	return (const char *)row + field->offset;
}

// The reverse of gale_kind_name. Returns false if no kind has this name.
GALE_API bool gale_kind_named(const char *name, gale_kind *kind);

static inline bool gale_kind_is_unsigned(gale_kind kind)
{
	return kind >= GALE_U8 && kind <= GALE_U64;
}

static inline bool gale_kind_is_integer(gale_kind kind)
{
	return kind >= GALE_U8 && kind <= GALE_I64;
}

static inline bool gale_kind_is_number(gale_kind kind)
{
	return kind >= GALE_U8 && kind <= GALE_DOUBLE;
}

// Reads an integer, bool or time. For a u64, cast the result back to uint64_t.
static inline int64_t gale_load_integer(gale_kind kind, const void *value)
{
	switch (kind) {
	case GALE_U8:
	case GALE_BOOL:
		return *(const uint8_t *)value;
	case GALE_U16:
		return *(const uint16_t *)value;
	case GALE_U32:
		return *(const uint32_t *)value;
	case GALE_I32:
		return *(const int32_t *)value;
	default:
		return *(const int64_t *)value;
	}
}

// Reads a number, a bool, or a time in nanoseconds.
static inline double gale_load_double(gale_kind kind, const void *value)
{
	if (kind == GALE_DOUBLE)
		return *(const double *)value;
	if (kind == GALE_U64)
		return (double)*(const uint64_t *)value;
	return (double)gale_load_integer(kind, value);
}

// Writes an integer or bool. Returns false, with nothing stored, if it is out of the kind's range.
GALE_API bool gale_store_integer(gale_kind kind, bool negative, uint64_t magnitude, void *value);

// Compares as strcmp does. IPv4 sorts before IPv6, NaN before numbers, and text byte by byte.
GALE_API int gale_compare(gale_kind kind, const void *left, const void *right);

// Writes times as RFC 3339 in UTC with nine decimals, addresses as RFC 5952, and bytes as hex. A
// double gets the fewest digits that read back as the same value. Text is copied as it is.
GALE_API void gale_format_text(gale_buffer *out, gale_kind kind, const void *value);

// The same as a C string, for any kind but text and bytes: gale_show(GALE_IP, &ip).text
enum { GALE_SHOWN_MAX = 64 };
typedef struct {
	char text[GALE_SHOWN_MAX];
} gale_shown;

GALE_API gale_shown gale_show(gale_kind kind, const void *value);

// Always valid JSON: a byte that is not UTF-8 becomes U+FFFD, and NaN or infinity null.
GALE_API void gale_format_json(gale_buffer *out, gale_kind kind, const void *value);
GALE_API void gale_format_json_string(gale_buffer *out, const char *text, size_t size);

// Text that is safe on a terminal: controls and broken UTF-8 are spelt as \x1b or \u202e.
// Returns how many columns it takes.
GALE_API size_t gale_format_printable(gale_buffer *out, const char *text, size_t size);

// Escapes text for use between the quotes of a Prometheus label value.
GALE_API void gale_format_prometheus(gale_buffer *out, const char *text, size_t size);

// The length of the UTF-8 sequence at the start of a text that is not empty; 0 if it is invalid.
GALE_API unsigned gale_utf8_decode(const char *text, size_t size, uint32_t *code_point);

// Writes rows as JSON objects, each followed by a newline.
typedef struct gale_json_writer gale_json_writer;

GALE_API gale_json_writer *gale_json_writer_new(const gale_schema *schema); // free() it
GALE_API void gale_json_write(const gale_json_writer *writer, gale_buffer *out, const void *rows,
			      size_t count);

// Whether the field's role is a mark, which is written only where it is true.
GALE_API bool gale_field_is_mark(const gale_field *field);

// False unless the whole text is one value of that kind and in its range. Beyond what
// gale_format_text writes, it reads 0x integers; times with an offset, without a zone (UTC), as a
// date alone, as web servers log them or as seconds since the epoch; yes, no, 1 and 0; and MACs
// with hyphens. Text and bytes become views of the text itself.
GALE_API bool gale_parse_value(gale_kind kind, const char *text, size_t size, void *value);

// What gale_parse_value wants, for a message: "an integer from 0 to 255".
GALE_API const char *gale_kind_expects(gale_kind kind);

// Three significant digits: "1.23 M", "45.6 kB", "789 Mb/s", "12.0 ms". Prefixes are decimal.
GALE_API gale_shown gale_human(double amount, const char *unit);
GALE_API gale_shown gale_human_duration(double ns);
