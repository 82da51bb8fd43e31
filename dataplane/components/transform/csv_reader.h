// SPDX-License-Identifier: BSD-3-Clause
// Reads a CSV file as spreadsheets save it: UTF-8 or UTF-16, any line ends, and commas, semicolons,
// tabs or bars between cells. Empty rows and whatever precedes the header are passed over.
#pragma once

#include <gale/buffer.h>
#include <gale/option.h>

enum { SHEET_MAX_BYTES = 512 << 20, SHEET_MAX_COLUMNS = 1024 };

struct sheet {
	const char *path;
	char *error; // the first fault, with its place
	const char *comment; // lines that start with this are passed over

	char **names; // of the columns: "Customer name" is customer_name
	size_t name_count;

	// The row in hand, which at first is the header. Cells are trimmed.
	gale_text cells[SHEET_MAX_COLUMNS];
	size_t cell_count;
	size_t line;

	gale_buffer text, row;
	struct sheet_mark {
		size_t offset, line;
	} next, header;
	struct csv_parser *parser;
	bool row_ended;
};

// The header is the first row that has all the `wanted` names. A sheet that failed to open has
// `error` set. sheet_of takes over the text.
struct sheet *sheet_open(const char *path, gale_list wanted);
struct sheet *sheet_of(const char *path, gale_buffer text, gale_list wanted);
void sheet_close(struct sheet *sheet);

bool sheet_next(struct sheet *sheet); // false at the end, or after a fault
void sheet_unread_header(struct sheet *sheet); // for a file that turns out to have none

// Notes a fault in the row in hand. Returns false.
bool sheet_refuse(struct sheet *sheet, const char *format, ...) GALE_PRINTF(2, 3);

// False, with a fault, unless exactly one column has this name.
bool sheet_column(struct sheet *sheet, const char *name, size_t *column);
