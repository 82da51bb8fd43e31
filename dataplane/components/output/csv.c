// SPDX-License-Identifier: BSD-3-Clause
// Rows as CSV.
#include <gale/columns.h>
#include <gale/value.h>

#include "csv.h"

// A spreadsheet would run these as formulas, even behind spaces.
static bool looks_like_formula(gale_text text)
{
	size_t at = 0;
	while (at < text.size && text.data[at] == ' ')
		at++;
	return at < text.size && text.data[at] && strchr("=+-@\t\r", text.data[at]);
}

// Spreadsheets in many countries split at semicolons.
static bool needs_quotes(gale_text text)
{
	static const bool special[256] = {
		[','] = true,  [';'] = true,  ['"'] = true,
		['\t'] = true, ['\r'] = true, ['\n'] = true,
	};
	bool found = !text.size;
	for (size_t i = 0; i < text.size; i++)
		found |= special[(uint8_t)text.data[i]];
	return found;
}

static void add_text(gale_buffer *out, gale_text text, bool terminal)
{
	bool quoted = needs_quotes(text);
	if (quoted)
		gale_buffer_add_char(out, '"');
	if (looks_like_formula(text))
		gale_buffer_add_char(out, '\'');
	for (size_t at = 0; at < text.size;) {
		const char *part = text.data + at;
		const char *quote = quoted ? memchr(part, '"', text.size - at) : NULL;
		size_t size = quote ? (size_t)(quote - part) + 1 : text.size - at;
		if (terminal)
			gale_format_printable(out, part, size);
		else
			gale_buffer_add(out, part, size);
		if (quote)
			gale_buffer_add_char(out, '"');
		at += size;
	}
	if (quoted)
		gale_buffer_add_char(out, '"');
}

void csv_add_line(gale_buffer *out, const gale_schema *columns, bool terminal, const void *row)
{
	size_t start = out->size;
	bool marks = false;
	for (uint32_t i = 0; i < columns->count; i++) {
		const gale_field *field = &columns->fields[i];
		if (gale_field_is_mark(field)) {
			marks = true;
			continue;
		}
		if (!row)
			add_text(out, (gale_text){ field->name, strlen(field->name) }, terminal);
		else if (field->kind == GALE_TEXT)
			add_text(out, *(const gale_text *)gale_field_in(row, field), terminal);
		else
			gale_format_text(out, field->kind, gale_field_in(row, field));
		gale_buffer_add_char(out, ',');
	}
	if (marks && row)
		gale_format_marks(out, columns, row);
	else if (marks)
		gale_buffer_add_string(out, gale_schema_find(columns, "mark") ? "_mark" : "mark");
	else
		out->size -= out->size > start;
	gale_buffer_add_char(out, '\n');
}
