// SPDX-License-Identifier: BSD-3-Clause
// Reads a CSV file as spreadsheets save it: UTF-8 or UTF-16, any line ends, and commas, semicolons,
// tabs or bars between cells. Empty rows, and anything above the header, are skipped.
#pragma once

#include <csv.h>

#include <gale/buffer.h>
#include <gale/option.h>

enum { CSV_READER_MAX_BYTES = 512 << 20, CSV_READER_MAX_COLUMNS = 1024 };

struct csv_reader {
	const char *path;
	char *error; // the first one, with its file and line
	const char *comment; // lines that start with this are skipped

	char *names[CSV_READER_MAX_COLUMNS]; // of the columns: "Customer name" becomes
					     // customer_name
	size_t name_count;

	// The current row, which at first is the header. Its cells are trimmed.
	gale_text cells[CSV_READER_MAX_COLUMNS];
	size_t cell_count;
	size_t line;

	gale_buffer text, row;
	struct csv_position {
		size_t offset, line;
	} next, header; // set `next` to `header` to read the header again as a row
	struct csv_parser parser;
	bool row_ended;
};

// Reads the file and finds its header, which is the first row that has all the `wanted` names. It
// returns a reader even if that fails, with `error` set.
struct csv_reader *csv_reader_open(const char *path, gale_list wanted);
void csv_reader_close(struct csv_reader *csv);

bool csv_reader_next(struct csv_reader *csv); // false at the end, or after an error

// Records an error in the current row. Returns false.
bool csv_reader_refuse(struct csv_reader *csv, const char *format, ...) GALE_PRINTF(2, 3);

// Finds a column by its name. It is an error unless exactly one has that name.
bool csv_reader_column(struct csv_reader *csv, const char *name, size_t *column);
