// SPDX-License-Identifier: BSD-3-Clause
// Reads the rows of a text table as spreadsheets and other programs save it: UTF-8 or UTF-16, plain
// or gzip, with any line ends. Empty rows and comments are skipped. The file passes through a
// window, so its size does not count against the budget. Errors are recorded in the table.
#pragma once

#include <csv.h>
#include <iconv.h>
#include <zlib.h>

#include "lookup_table.h"

enum { CSV_MAX_BYTES = 512 << 20, CSV_MAX_COLUMNS = 1024, CSV_READ_BYTES = 8 << 10 };

struct csv_position {
	size_t offset, line;
};

struct csv_reader {
	struct lookup_table *table;

	// How lines become rows. These may change between rows.
	char separator; // a space stands for any run of blanks
	size_t most_cells; // between blanks, the last of so many cells has the rest of the line
	const char *const *comments; // lines that start with one of these are skipped
	void (*on_comment)(void *context, gale_text line); // sees those lines; or NULL
	void *context;
	const char *trailing; // each of these characters starts a comment after a row; or NULL
	bool trailing_spaced; // but only where it stands between blanks
	// If set, this makes the cells of a line with csv_add_cell.
	void (*split)(struct csv_reader *csv, gale_text line);
	char section[128]; // for `split`: the name of the list that the lines belong to
	bool unnumbered; // the text was made from the file, so its lines mean nothing to the user

	// The current row. Its cells are trimmed, and padded as views are.
	gale_text cells[CSV_MAX_COLUMNS];
	size_t cell_count;

	// Until `streaming` is set, all text is kept, and `next` may be set to an earlier value.
	struct csv_position next;
	bool streaming;
	struct mapped_array text; // in UTF-8, with a NUL after it

	gzFile file;
	size_t bytes_read;
	bool ended, is_utf16;
	iconv_t converter;
	char raw[CSV_READ_BYTES];
	size_t raw_size;
	struct csv_parser parser;
	gale_buffer row;
	size_t row_charge;
	bool row_ended;
};

// `csv` must be zeroed. Close it even if this fails.
bool csv_open(struct csv_reader *csv, struct lookup_table *table);
void csv_close(struct csv_reader *csv);

// These return false at the end, or after an error.
bool csv_next_row(struct csv_reader *csv);
bool csv_next_line(struct csv_reader *csv, gale_text *line); // that is not empty or a comment
bool csv_read_more(struct csv_reader *csv); // adds to `text`

// Splits a line at the separator, without regard to quotes, except between blanks.
void csv_split_plainly(struct csv_reader *csv, gale_text line);
void csv_add_cell(struct csv_reader *csv, gale_text cell);

// Starts a row, and completes its cells once they have been added.
bool csv_begin_row(struct csv_reader *csv, size_t bytes);
void csv_end_row(struct csv_reader *csv);

gale_text csv_trim(gale_text text);

// Cuts off a comment that starts at one of the `marks`, outside quotes.
gale_text csv_cut_comment(gale_text text, const char *marks, bool spaced);
