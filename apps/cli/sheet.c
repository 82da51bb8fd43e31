// SPDX-License-Identifier: BSD-3-Clause
// Gathers styled text and cells. The columns are aligned by the same code as the print sink's.
#include "apps/cli/sheet.h"

#include "dataplane/base/memory.h"
#include "dataplane/components/output/grid.h"

struct sheet_cell {
	gale_buffer text;
	size_t width;
};

// Frees `text`, and returns its width on a terminal.
static size_t add_styled(gale_buffer *out, enum sheet_style style, char *text)
{
	gale_buffer_add_char(out, (char)style);
	const size_t width = gale_format_printable(out, text, strlen(text));
	free(text);
	return width;
}

void sheet_write(struct sheet *sheet, enum sheet_style style, const char *format, ...)
{
	add_styled(&sheet->text, style, FORMAT_ARGUMENTS(format));
}

void sheet_newline(struct sheet *sheet)
{
	gale_buffer_add_char(&sheet->text, '\n');
}

void sheet_cell(struct sheet *sheet, enum sheet_style style, const char *format, ...)
{
	struct sheet_cell cell = { 0 };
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
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	append_value(&text, value);
	sheet_cell(sheet, PLAIN, "%s", text.size ? gale_buffer_string(&text) : "-");
}

void sheet_table(struct sheet *sheet, const char *const *headings)
{
	sheet->headings = headings;
	for (sheet->columns = 0; *headings; headings++, sheet->columns++)
		sheet_cell(sheet, HEADING, "%s", *headings + (**headings == '<'));
}

bool sheet_end_table(struct sheet *sheet)
{
	const bool has_rows = sheet->cell_count > sheet->columns;
	struct grid_column columns[sheet->columns];
	for (size_t i = 0; i < sheet->columns; i++)
		columns[i] = (struct grid_column){ .right_aligned = sheet->headings[i][0] != '<' };
	for (size_t i = 0; i < sheet->cell_count; i++)
		grid_fit(&columns[i % sheet->columns], sheet->cells[i].width);

	struct grid_line line = { &sheet->text };
	for (size_t i = 0; i < sheet->cell_count; i++) {
		struct sheet_cell *cell = &sheet->cells[i];
		if (has_rows)
			grid_add_cell(&line, &columns[i % sheet->columns], &cell->text,
				      cell->width);
		if (has_rows && (i + 1) % sheet->columns == 0)
			grid_end_line(&line);
		gale_buffer_free(&cell->text);
	}
	free(sheet->cells);
	sheet->cells = NULL;
	sheet->cell_count = 0;
	return has_rows;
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
