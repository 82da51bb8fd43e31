// SPDX-License-Identifier: BSD-3-Clause
// Writes the tables of a summary's page: side by side or, where lines are scarce, as lists.
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "page.h"

// A text is shortened until it leaves this many columns for the numbers beside it.
enum { TABLE_GAP = 4, NUMBERS_WIDTH = 34 };

#define ELLIPSIS "…"

// The rows of an input that the page shows. They are copies, whose texts may have been shortened.
struct page_table {
	const struct summary_input *input;
	void **rows;
	size_t count;
	gale_field fields[GALE_MAX_FIELDS];
	gale_schema columns;
	const gale_field *key_end, *number; // the last number, or NULL
	struct grid grid;
	gale_arena arena;
};

// Whether the totals have a number of that name.
static bool find_total(const struct summary *summary, const char *name, double *value)
{
	for (unsigned i = 0; i < summary->input_count; i++) {
		const struct summary_input *input = &summary->inputs[i];
		const gale_field *total = gale_schema_find(&input->columns, name);
		if (!summary_is_in(input, SUMMARY_TOTALS) || !total ||
		    !gale_kind_is_number(total->kind))
			continue;
		*value = gale_load_double(total->kind,
					  gale_field_in(ranking_appended(&input->rows, 0), total));
		return true;
	}
	return false;
}

// The key ends at the first column that has a total, or else at the last number. A table has shares
// if that number has a total.
static void classify_columns(const struct summary *summary, struct page_table *table)
{
	table->key_end = table->fields + table->columns.count;
	for (uint32_t i = table->columns.count; i--;) {
		const gale_field *field = &table->fields[i];
		double total;
		if (!gale_kind_is_number(field->kind))
			continue;
		const bool has_total = find_total(summary, field->name, &total);
		if (has_total || !table->number)
			table->key_end = field;
		if (has_total && !table->number) {
			table->grid.share = field;
			table->grid.total = total;
		}
		table->number = table->number ?: field;
	}
}

// The end of a host name says whose it is, so that is what is kept.
static void shorten(gale_text *text, size_t width, gale_arena *arena)
{
	gale_text end = *text;
	if (page_width_of(end.data, end.size) <= width)
		return;
	// No character is cut in two, and none takes more than four bytes for a column.
	while (end.size > 4 * width || page_width_of(end.data, end.size) >= width ||
	       (end.size && (*end.data & 0xc0) == 0x80))
		end = (gale_text){ end.data + 1, end.size - 1 };
	char *copy = gale_arena_alloc(arena, strlen(ELLIPSIS) + end.size);
	memcpy(mempcpy(copy, ELLIPSIS, strlen(ELLIPSIS)), end.data, end.size);
	*text = (gale_text){ copy, strlen(ELLIPSIS) + end.size };
}

static void open_table(const struct summary_page *page, const struct summary_input *input,
		       struct page_table *table)
{
	const struct summary *summary = page->summary;
	*table = (struct page_table){
		input,
		.count = MIN(input->rows.count, (size_t)summary->options->rows),
		.columns = { table->fields, input->columns.count },
		.grid = { &table->columns, .human = true, .zone = summary->options->zone },
		.arena = { summary->arena.account },
	};
	memcpy(table->fields, input->columns.fields, input->columns.count * sizeof(gale_field));
	classify_columns(summary, table);
	table->rows = gale_alloc(table->count, sizeof *table->rows);
	for (size_t i = 0; i < table->count; i++) {
		char *row = table->rows[i] = gale_arena_alloc(&table->arena, input->columns.size);
		memcpy(row, ranking_appended(&input->rows, i), input->columns.size);
		for (uint32_t j = 0; j < table->columns.count; j++)
			if (table->fields[j].kind == GALE_TEXT)
				shorten((gale_text *)(row + table->fields[j].offset),
					page->width - NUMBERS_WIDTH, &table->arena);
	}
}

static void close_table(struct page_table *table)
{
	gale_buffer_free(&table->grid.cell);
	gale_arena_clear(&table->arena);
	free(table->rows);
}

static void draw_table(struct page_table *table, gale_buffer *out)
{
	// The table's name is the heading of its first column, which saves a line.
	if (!gale_kind_is_number(table->fields[0].kind) || table->fields[0].meaning)
		table->fields[0].name = table->input->name;
	grid_draw(&table->grid, out, table->rows, table->count, NULL, true);
	if (table->count < table->input->rows.count)
		gale_buffer_printf(out, "(and %zu more)\n",
				   table->input->rows.count - table->count);
}

static size_t widest_line(const char *text)
{
	size_t widest = 0;
	for (size_t size; *text; text += size + 1)
		widest = MAX(widest, page_width_of(text, size = strcspn(text, "\n")));
	return widest;
}

// Puts the lines of `right` beside those of `left`, from a column on.
static void put_beside(gale_buffer *left, const char *right, size_t column)
{
	gale_buffer both = { 0 };
	for (const char *line = gale_buffer_string(left); *line || *right;) {
		const size_t size = strcspn(line, "\n"), other = strcspn(right, "\n");
		gale_buffer_printf(&both, "%.*s%*s%.*s\n", (int)size, line,
				   other ? (int)(column - page_width_of(line, size)) : 0, "",
				   (int)other, right);
		line += size + (line[size] != '\0');
		right += other + (right[other] != '\0');
	}
	gale_buffer_free(left);
	*left = both;
}

// A table goes into the first band of lines that has room for it.
static void add_to_band(const struct summary_page *page, struct page_table *table,
			gale_buffer *band)
{
	GALE_AUTO_BUFFER gale_buffer lines = { 0 };
	draw_table(table, &lines);
	const size_t width = widest_line(gale_buffer_string(&lines));
	while (band->size &&
	       widest_line(gale_buffer_string(band)) + TABLE_GAP + width > page->width)
		band++;
	put_beside(band, lines.data, band->size ? widest_line(band->data) + TABLE_GAP : 0);
}

static void add_word(gale_buffer *item, const char *before, const char *word)
{
	if (!*word)
		return;
	gale_buffer_add_string(item, item->size ? " " : "");
	gale_format_printable(item, before, strlen(before));
	gale_buffer_add_string(item, word);
}

// An item has a row's key, its last number and that number's share.
static void write_item(const struct summary_page *page, struct page_table *table, const void *row,
		       gale_buffer *item)
{
	item->size = 0;
	for (const gale_field *field = table->fields; field < table->key_end; field++)
		if (!gale_field_is_mark(field))
			add_word(item,
				 summary_entry(page->summary->options->say, field->name) ?: "",
				 grid_show(&table->grid, field, row));
	if (table->number && (page->layout < PAGE_BRIEF || !table->grid.share))
		add_word(item, "", grid_show(&table->grid, table->number, row));
	if (table->grid.share)
		add_word(item, "", grid_show_extra(&table->grid, GRID_SHARE, row));
	add_word(item, "", grid_show_extra(&table->grid, GRID_MARKS, row));
}

static void add_list(const struct summary_page *page, struct page_table *table, size_t indent,
		     unsigned lines)
{
	GALE_AUTO_BUFFER gale_buffer item = { 0 };
	size_t shown = 0;
	page_add_label(page, table->input->name, indent);
	for (size_t column = indent; shown < table->count; shown++) {
		write_item(page, table, table->rows[shown], &item);
		const size_t width = page_width_of(item.data, item.size);
		const size_t after = shown + 1 < table->input->rows.count ? strlen(", .") : 0;
		if (shown && column + strlen(", ") + width + after <= page->width) {
			gale_buffer_add_string(page->out, ", ");
			column += strlen(", ");
		} else if (shown) {
			if (--lines == 0)
				break;
			gale_buffer_printf(page->out, ",\n%*s", (int)indent, "");
			column = indent;
		}
		gale_buffer_add(page->out, item.data, item.size);
		column += width;
	}
	gale_buffer_add_string(page->out,
			       shown < table->input->rows.count ? ", " ELLIPSIS "\n" : "\n");
}

void page_add_tables(struct summary_page *page)
{
	const struct summary *summary = page->summary;
	GALE_AUTO_FREE unsigned *shown = gale_alloc(summary->input_count, sizeof *shown);
	unsigned count = 0;
	size_t indent = 0;
	for (unsigned i = 0; i < summary->input_count; i++) {
		const struct summary_input *input = &summary->inputs[i];
		if (!summary_is_table(summary, input) || !input->rows.count ||
		    !input->columns.count)
			continue;
		shown[count++] = i;
		indent = MAX(indent, strlen(input->name) + 1);
	}
	GALE_AUTO_FREE gale_buffer *bands = gale_alloc(count + 1, sizeof *bands);
	for (unsigned i = 0; i < count; i++) {
		struct page_table table;
		open_table(page, &summary->inputs[shown[i]], &table);
		const unsigned lines = page->list_lines / count + (i < page->list_lines % count);
		if (page->layout < PAGE_LISTS)
			add_to_band(page, &table, bands);
		else
			add_list(page, &table, indent, lines ?: 1);
		close_table(&table);
	}
	const char *gap = page->layout == PAGE_FULL ? "\n" : "";
	for (gale_buffer *band = bands; band->size; band++) {
		gale_buffer_printf(page->out, "%s%s", gap, gale_buffer_string(band));
		gale_buffer_free(band);
	}
	gale_buffer_add_string(page->out, gap);
}
