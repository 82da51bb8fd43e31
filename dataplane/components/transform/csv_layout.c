// SPDX-License-Identifier: BSD-3-Clause
// Finds a table's separator, its header and its column of keys.
#include "csv_layout.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "address_cell.h"

enum { PREAMBLE_ROWS = 32, LONGEST_NAME = 1024 };

static const char separators[] = ",;\t| ";
enum { BLANKS = sizeof(separators) - 2 };

static const struct lookup_format *format_of(const struct csv_layout *layout)
{
	return layout->csv->table->format;
}

// Whether a line that is split at this separator has an address in a cell of its own.
static bool splits_off_address(struct csv_reader *csv, gale_text line, char separator)
{
	if (line.size > CSV_MAX_COLUMNS || !csv_begin_row(csv, line.size))
		return false;
	csv->separator = separator;
	csv_split_plainly(csv, csv_cut_comment(line, separator == ' ' ? "#;" : "#", false));
	csv_end_row(csv);
	for (size_t i = 0; i < csv->cell_count; i++) {
		gale_text *cell = &csv->cells[i];
		if (cell->size > 1 && cell->data[0] == '"' && cell->data[cell->size - 1] == '"')
			*cell = (gale_text){ cell->data + 1, cell->size - 2 };
	}
	return csv_row_has_addresses(csv);
}

// Chooses the separator that sets an address apart in the most lines and, among those, the one that
// the most lines have outside quotes. Blanks come last.
static char guess_separator(struct csv_reader *csv)
{
	unsigned addresses[BLANKS + 1] = { 0 }, lines[BLANKS + 1] = { 0 }, best = 0;
	const bool by_address = csv->table->format->key_kind == GALE_IP;
	bool quoted = false;
	gale_text line;
	for (unsigned rows = 0; rows < 2 * PREAMBLE_ROWS && csv_next_line(csv, &line); rows++) {
		bool has[BLANKS + 1] = { 0 };
		const size_t size = by_address ? csv_cut_comment(line, "#", true).size : line.size;
		for (size_t i = 0; i < size; i++) {
			const char *separator = memchr(separators, line.data[i], BLANKS);
			quoted ^= line.data[i] == '"';
			if (separator != NULL && !quoted)
				has[separator - separators] = true;
		}
		for (unsigned i = 0; i <= BLANKS; i++) {
			lines[i] += has[i];
			addresses[i] += by_address && splits_off_address(csv, line, separators[i]);
		}
	}
	for (unsigned i = 0; i <= BLANKS; i++)
		if (addresses[i] != addresses[best] ? addresses[i] > addresses[best]
						    : lines[i] > lines[best])
			best = i;
	return separators[best];
}

static void choose_separator(struct csv_reader *csv)
{
	// Where there is no separator to follow them, these can start nothing but a comment.
	static const char *const list_comments[] = { "#", ";", "//", "!", NULL };
	static const char *const semicolon_comments[] = { "#", "; ", NULL };
	static const char *const address_comments[] = { "#", ";", NULL };
	static const char *const comments[] = { "#", NULL };
	const struct lookup_format *format = csv->table->format;
	const bool by_address = format->key_kind == GALE_IP;
	const char *first = csv->text.data + csv->next.offset, *given = format->separator;
	char separator = '\0';
	gale_text line;
	csv->comments = by_address ? semicolon_comments : comments;
	// Excel names the separator in a line of its own.
	if (strncmp(first, "sep=", 4) == 0 && strcspn(first, "\r\n") == 5 &&
	    csv_next_line(csv, &line))
		separator = line.data[4];
	if (given != NULL)
		separator = (char)(!strcmp(given, "tab")     ? '\t'
				   : !strcmp(given, "blank") ? ' '
							     : *given);
	const struct csv_position start = csv->next;
	csv->separator = (char)(separator ?: guess_separator(csv));
	csv->next = start;
	if (by_address && csv->separator != ';')
		csv->comments = csv->separator == ' ' ? list_comments : address_comments;
	if (by_address && csv->separator == ' ')
		csv->trailing = "#;";
}

// Turns "Customer name" into customer_name. The caller frees the result.
static char *column_name(const char *text, size_t size)
{
	size = MIN(size, (size_t)LONGEST_NAME);
	char *name = gale_alloc(size + 1, 1), *end = name;
	for (size_t i = 0; i < size; i++) {
		unsigned char letter = (unsigned char)text[i];
		if (isalnum(letter) || letter >= 0x80)
			*end++ = (char)tolower(letter);
		else if (end > name && end[-1] != '_')
			*end++ = '_';
	}
	if (end > name && end[-1] == '_')
		end[-1] = '\0';
	return name;
}

void csv_layout_free(struct csv_layout *layout)
{
	while (layout->name_count > 0)
		free(layout->names[--layout->name_count]);
}

static void name_from_row(struct csv_layout *layout)
{
	const struct csv_reader *csv = layout->csv;
	csv_layout_free(layout);
	for (size_t i = 0; i < csv->cell_count; i++)
		layout->names[layout->name_count++] =
			column_name(csv->cells[i].data, csv->cells[i].size);
}

static void name_from_list(struct csv_layout *layout, const char *const *names, size_t count)
{
	csv_layout_free(layout);
	for (size_t i = 0; i < MIN(count, (size_t)CSV_MAX_COLUMNS) && names[i] != NULL; i++)
		layout->names[layout->name_count++] = column_name(names[i], strlen(names[i]));
}

// Returns how many columns have this name. *column gets the last of them.
static size_t count_named(const struct csv_layout *layout, const char *written, size_t *column)
{
	GALE_AUTO_FREE char *name = column_name(written, strlen(written));
	size_t count = 0;
	for (size_t i = 0; i < layout->name_count; i++) {
		if (strcmp(layout->names[i], name) == 0) {
			*column = i;
			count++;
		}
	}
	return count;
}

bool csv_layout_column(const struct csv_layout *layout, const char *name, size_t *column)
{
	struct lookup_table *table = layout->csv->table;
	const size_t count = count_named(layout, name, column), skipped = strlen("column_");
	if (count > 0)
		return count == 1 ||
		       lookup_refuse(table, "%zu columns are named \"%s\"", count, name);
	uint16_t number;
	if (strncmp(name, "column_", skipped) == 0 &&
	    gale_parse_value(GALE_U16, name + skipped, strlen(name + skipped), &number) &&
	    number > 0 && number <= layout->name_count) {
		*column = number - 1;
		return true;
	}
	if (layout->name_count > 0 && strcmp(layout->names[0], "column_1") == 0)
		return lookup_refuse(
			table,
			"expected a header that names the column \"%s\", found data; "
			"name the columns in the option columns, or ask for column_1 to "
			"column_%zu",
			name, layout->name_count);
	gale_speller speller = { .typed = name };
	for (size_t i = 0; i < layout->name_count; i++)
		gale_speller_offer(&speller, layout->names[i]);
	return lookup_refuse(table, "no column \"%s\"%s", name, gale_speller_advice(&speller));
}

static size_t filled_cells(const struct csv_reader *csv)
{
	size_t filled = 0;
	for (size_t i = 0; i < csv->cell_count; i++)
		filled += csv->cells[i].size > 0;
	return filled;
}

// Returns how many of the names that the options ask for are in the current row, out of *wanted.
static size_t wanted_names(struct csv_layout *layout, size_t *wanted)
{
	const struct lookup_format *format = format_of(layout);
	size_t present = 0, column;
	name_from_row(layout);
	*wanted = format->wanted.count + (format->column != NULL);
	for (size_t i = 0; i < *wanted; i++)
		present += count_named(layout,
				       i < format->wanted.count ? format->wanted.items[i]
								: format->column,
				       &column) > 0;
	return present;
}

static bool has_mistyped_address(const struct csv_reader *csv)
{
	for (size_t i = 0; i < csv->cell_count; i++)
		if (address_cell_resembles(csv_bare_cell(csv, i)))
			return true;
	return false;
}

// Whether the current row is surely no header, because it holds a key.
static bool is_data(const struct csv_reader *csv)
{
	const gale_kind kind = csv->table->format->key_kind;
	gale_ip_number number;
	if (kind == GALE_IP)
		return csv_row_has_addresses(csv) || has_mistyped_address(csv) ||
		       (csv->table->format->layout != LAYOUT_AUTO &&
			address_cell_decimal(csv->cells[0], &number));
	if (gale_kind_is_view(kind))
		return csv->table->format->columns.count > 0;
	return gale_parse_value(kind, csv->cells[0].data, csv->cells[0].size, &(gale_text){ 0 });
}

// The header is the first row with the most of the wanted names. Without any, it is the first row
// with the most cells above the data, since a title has fewer. Text keys do not show where the data
// begins, so there it is the first row with several cells. Returns false if there is no row at all.
static bool find_header(struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	const bool text_keys = gale_kind_is_view(format_of(layout)->key_kind);
	struct csv_position header = { 0 }, below_title = { 0 }, data = { 0 }, position = csv->next;
	size_t best_present = 0, best_filled = 0, data_cells = 0, wanted = 0;
	for (unsigned i = 0; i < PREAMBLE_ROWS && csv_next_row(csv); i++, position = csv->next) {
		const size_t present = wanted_names(layout, &wanted);
		const size_t filled = text_keys ? MIN(filled_cells(csv), 2) : filled_cells(csv);
		if (is_data(csv) && (present < wanted || wanted == 0 || data.line > 0)) {
			if (data.line == 0) {
				data = position;
				data_cells = filled_cells(csv);
			}
		} else if (present > best_present ||
			   (present == best_present && data.line == 0 && filled > best_filled)) {
			header = position;
			best_present = present;
			best_filled = filled;
		} else if (!text_keys && data.line == 0 && best_present == 0 && best_filled == 1) {
			below_title = position;
		}
		if (best_present == wanted && (data.line > 0 || (text_keys && best_filled == 2)))
			break;
	}
	// The header of a single column differs from a title only in that the data comes next.
	if (data.line > 0 && below_title.line > header.line)
		header = below_title;
	// Between blanks, a title has more words than a row.
	layout->has_header =
		best_present > 0 ||
		(header.line > 0 && best_filled >= MIN(data_cells, 2) &&
		 (csv->separator != ' ' || data.line == 0 || best_filled <= data_cells));
	if (layout->has_header) {
		csv->next = header;
		csv_next_row(csv);
		name_from_row(layout);
	}
	layout->first_row = layout->has_header || data.line == 0 ? csv->next : data;
	return layout->has_header || data.line > 0;
}

// Returns how many cells of the current row there are up to the first word that follows an address.
// Numbers and short codes, such as AS64500 and DE, are no words.
static size_t cells_to_first_word(const struct csv_reader *csv)
{
	bool after_address = false;
	for (size_t i = 0; i < csv->cell_count; i++) {
		const gale_text cell = csv->cells[i];
		bool word = cell.size > 2;
		for (size_t j = 0; j < cell.size; j++)
			word &= !isdigit((unsigned char)cell.data[j]);
		if (word && after_address)
			return i + 1;
		after_address |= address_cell_is(cell);
	}
	return csv->cell_count;
}

// Without a header, there are as many columns as the longest row has. But between blanks it is the
// shortest with more than a key, since a name at the end may have any number of words. Rows
// of several lengths show that there is such a name, and then it starts at the first word.
static void number_columns(struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	size_t count = 1, longest = 0, to_name = SIZE_MAX;
	csv->next = layout->first_row;
	for (unsigned i = 0; i < CSV_SAMPLE_ROWS && csv_next_row(csv); i++) {
		longest = MAX(longest, csv->cell_count);
		if (csv->separator == ' ' && csv->cell_count > 1)
			to_name = MIN(to_name, cells_to_first_word(csv));
		if (csv->separator != ' ' || count == 1)
			count = MAX(count, csv->cell_count);
		else if (csv->cell_count > 1)
			count = MIN(count, csv->cell_count);
	}
	if (longest > count)
		count = MIN(count, to_name);
	csv_layout_free(layout);
	for (size_t i = 0; i < count; i++)
		layout->names[layout->name_count++] = gale_sprintf("column_%zu", i + 1);
}

static bool is_wanted(const struct csv_layout *layout, size_t column)
{
	const gale_list wanted = format_of(layout)->wanted;
	size_t found = 0;
	for (size_t i = 0; i < wanted.count; i++)
		if (count_named(layout, wanted.items[i], &found) > 0 && found == column)
			return true;
	return false;
}

// The keys are in the first column with a name. But they are in the column that is named as the
// input's field unless `add` could make use of that choice, and in another column if only that
// holds values of their kind.
static bool find_exact_keys(struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	const struct lookup_format *format = format_of(layout);
	if (format->column != NULL)
		return csv_layout_column(layout, format->column, &layout->key);
	size_t first = 0, fitting = 0, named = 0;
	while (first + 1 < layout->name_count && layout->names[first][0] == '\0')
		first++;
	layout->key = first;
	const bool has_named = count_named(layout, format->key, &named) == 1;
	if (has_named && (format->wanted.count == 0 || is_wanted(layout, first))) {
		layout->key = named;
		return true;
	}
	if (!csv_next_row(csv))
		return true;
	for (size_t i = first; i < MIN(csv->cell_count, layout->name_count); i++) {
		if (!gale_parse_value(format->key_kind, csv->cells[i].data, csv->cells[i].size,
				      &(gale_text){ 0 }))
			continue;
		layout->key = i;
		if (i == first || (has_named && i == named))
			return true;
		fitting++;
	}
	return fitting < 2 ||
	       lookup_refuse(csv->table,
			     "%zu columns could hold the keys; name one in the option column",
			     fitting);
}

static bool find_columns(struct csv_layout *layout)
{
	struct csv_reader *csv = layout->csv;
	const struct lookup_format *format = format_of(layout);
	const struct csv_position start = csv->next;
	choose_separator(csv);
	if (format->comment != NULL)
		csv->trailing = format->comment;
	// A list that has only its comments left is a table without rows.
	if (!find_header(layout) &&
	    (format->key_kind != GALE_IP ||
	     !csv_trim((gale_text){ csv->text.data + start.offset, csv->text.size - start.offset })
		      .size)) {
		csv->table->line = 0;
		return lookup_refuse(csv->table, "the file is empty");
	}
	if (!layout->has_header && csv->trailing == NULL) {
		csv->trailing = "#";
		csv->trailing_spaced = true;
	}
	if (format->columns.count > 0)
		name_from_list(layout, format->columns.items, format->columns.count);
	else if (!layout->has_header)
		number_columns(layout);
	csv->most_cells = layout->name_count;
	csv->next = layout->first_row;
	layout->has_rows = csv_next_row(csv);
	csv->next = layout->first_row;
	csv->table->line = csv->unnumbered ? 0 : csv->next.line - layout->has_header;
	if (csv->table->error != NULL)
		return false;
	if (format->key_kind == GALE_IP)
		return csv_find_addresses(layout);
	const bool found = find_exact_keys(layout);
	layout->second = layout->key;
	return found;
}

bool csv_layout_find(struct csv_layout *layout, struct csv_reader *csv)
{
	struct lookup_table *table = csv->table;
	layout->csv = csv;
	layout->kind = LAYOUT_PREFIX;
	const char *const *names = csv_dialect_find(csv);
	layout->first_row = csv->next;
	if (names != NULL)
		name_from_list(layout, names, SIZE_MAX);
	else if (table->error != NULL || !find_columns(layout))
		return false;
	csv->next = layout->first_row;
	table->line = csv->unnumbered ? 0 : csv->next.line - layout->has_header;
	snprintf(table->keys_from, sizeof(table->keys_from), ", whose keys are in \"%.60s\"",
		 layout->names[layout->key]);
	return table->error == NULL;
}
