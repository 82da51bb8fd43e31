// SPDX-License-Identifier: BSD-3-Clause
// Lays cells out in columns.
#include "apps/cli/sheet.h"

#include <sys/param.h>

#include "dataplane/base/memory.h"

struct cell {
	gale_buffer text;
	size_t width;
};

// Takes `text`, and returns its width.
static size_t add_styled(gale_buffer *out, enum style style, char *text)
{
	gale_buffer_add_char(out, (char)style);
	const size_t width = gale_format_printable(out, text, strlen(text));
	free(text);
	return width;
}

void sheet_write(struct sheet *sheet, enum style style, const char *format, ...)
{
	add_styled(&sheet->text, style, FORMAT_ARGUMENTS(format));
}

void sheet_newline(struct sheet *sheet)
{
	gale_buffer_add_char(&sheet->text, '\n');
}

void sheet_cell(struct sheet *sheet, enum style style, const char *format, ...)
{
	struct cell cell = { 0 };
	cell.width = add_styled(&cell.text, style, FORMAT_ARGUMENTS(format));
	GALE_APPEND(sheet->cells, sheet->cell_count, cell);
}

static void append_value(gale_buffer *out, const json_t *value)
{
	json_t *element;
	size_t i;
	if (json_is_string(value))
		gale_buffer_add_string(out, json_string_value(value));
	else if (json_is_number(value))
		gale_buffer_printf(out, "%.0f", json_number_value(value));
	else if (json_is_boolean(value))
		gale_buffer_add_string(out, json_is_true(value) ? "yes" : "no");
	json_array_foreach(value, i, element) {
		gale_buffer_add_string(out, i ? "," : "");
		append_value(out, element);
	}
}

void sheet_json_cell(struct sheet *sheet, const json_t *value)
{
	gale_buffer text = { 0 };
	append_value(&text, value);
	sheet_cell(sheet, PLAIN, "%s", text.size ? gale_buffer_string(&text) : "-");
	gale_buffer_free(&text);
}

void sheet_table(struct sheet *sheet, const char *const *headings)
{
	sheet->headings = headings;
	for (sheet->columns = 0; *headings; headings++, sheet->columns++)
		sheet_cell(sheet, HEADING, "%s", *headings + (**headings == '<'));
}

void sheet_end_table(struct sheet *sheet)
{
	size_t widths[sheet->columns];
	memset(widths, 0, sizeof(widths));
	for (size_t i = 0; i < sheet->cell_count; i++)
		widths[i % sheet->columns] = MAX(widths[i % sheet->columns], sheet->cells[i].width);

	for (size_t i = 0; i < sheet->cell_count; i++) {
		struct cell *cell = &sheet->cells[i];
		const size_t column = i % sheet->columns;
		const bool left = sheet->headings[column][0] == '<';
		const int padding = (int)(widths[column] - cell->width);
		gale_buffer_printf(&sheet->text, "%*s", (column ? 2 : 0) + (left ? 0 : padding),
				   "");
		gale_buffer_add(&sheet->text, cell->text.data, cell->text.size);
		gale_buffer_free(&cell->text);
		if (column == sheet->columns - 1)
			sheet_newline(sheet);
		else if (left)
			gale_buffer_printf(&sheet->text, "%*s", padding, "");
	}
	free(sheet->cells);
	sheet->cells = NULL;
	sheet->cell_count = 0;
}

void sheet_print(const struct sheet *sheet, FILE *file)
{
	for (size_t i = 0; i < sheet->text.size; i++)
		if ((unsigned char)sheet->text.data[i] >= STYLES)
			putc(sheet->text.data[i], file);
}

void sheet_free(struct sheet *sheet)
{
	gale_buffer_free(&sheet->text);
}

gale_shown show_uptime(double seconds)
{
	const unsigned whole = (unsigned)seconds;
	gale_shown shown;
	snprintf(shown.text, sizeof(shown.text), "%u:%02u:%02u", whole / 3600, whole / 60 % 60,
		 whole % 60);
	return shown;
}
