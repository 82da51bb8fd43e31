// SPDX-License-Identifier: BSD-3-Clause
// Works out how a text table is laid out, from its first rows and the bolt's options. Where the
// rows can be read in two ways, it refuses the file and names the option that settles it.
#pragma once

#include "csv_reader.h"

enum { CSV_SAMPLE_ROWS = 256 };

struct csv_layout {
	struct csv_reader *csv;
	char *names[CSV_MAX_COLUMNS]; // "Customer name" becomes customer_name
	size_t name_count;
	bool has_header, has_rows;
	struct csv_position first_row;

	size_t key, second; // columns; they are the same unless a range takes two cells
	enum lookup_layout kind;
	bool decimal_keys; // an address in the key's cell may be one number
};

// Sets the reader up, and leaves it at the first row. `layout` must be zeroed. Free it even if this
// fails.
bool csv_layout_find(struct csv_layout *layout, struct csv_reader *csv);
void csv_layout_free(struct csv_layout *layout);

// Finds a column by its name, or as column_N. It is an error unless there is exactly one.
bool csv_layout_column(const struct csv_layout *layout, const char *name, size_t *column);

// Returns a cell of the current row, which is empty if the row is too short.
static inline gale_text csv_cell(const struct csv_reader *csv, size_t column)
{
	return column < csv->cell_count ? csv->cells[column] : (gale_text){ csv->row.data, 0 };
}

// Returns a cell that should hold an address or a number, without a comment after that.
static inline gale_text csv_bare_cell(const struct csv_reader *csv, size_t column)
{
	const gale_text cell = csv_cell(csv, column), bare = csv_cut_comment(cell, "#;", false);
	return bare.size > 0 ? csv_trim(bare) : cell; // a spreadsheet's #N/A is no comment
}

// The rest are the steps of csv_layout_find.

// csv_dialect.c: if the file has a form of its own, such as a router's prefix list, this sets the
// reader up for it and returns its columns' names. The first holds the keys. Otherwise NULL.
const char *const *csv_dialect_find(struct csv_reader *csv);

// csv_json.c: replaces the reader's text, which is JSON, with CSV that has a header.
bool csv_from_json(struct csv_reader *csv);

// csv_addresses.c: whether the current row holds addresses, and in which columns the table does.
bool csv_row_has_addresses(const struct csv_reader *csv);
bool csv_find_addresses(struct csv_layout *layout);
