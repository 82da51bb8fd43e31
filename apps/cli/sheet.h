// SPDX-License-Identifier: BSD-3-Clause
// Styled lines and tables for a terminal. In a sheet's text, a byte below STYLES sets the style
// until the next such byte. All other control characters in what is written or put in a cell are
// escaped.
#pragma once

#include <stdio.h>

#include <jansson.h>

#include <gale/option.h>
#include <gale/value.h>

enum sheet_style { PLAIN = 1, HEADING, STRONG, QUIET, GOOD, WARNING, ALARM, STYLES };

// Zero-initialise one.
struct sheet {
	gale_buffer text;
	struct sheet_cell *cells; // of the table that is being built
	size_t cell_count;
	const char *const *headings;
	size_t columns;
};

void sheet_write(struct sheet *sheet, enum sheet_style style, const char *format, ...)
	GALE_PRINTF(3, 4);
void sheet_newline(struct sheet *sheet);

// A table is its headings (GALE_CHOICES), then its cells, row by row. Columns are right-aligned
// unless their heading starts with '<'.
void sheet_table(struct sheet *sheet, const char *const *headings);
void sheet_cell(struct sheet *sheet, enum sheet_style style, const char *format, ...)
	GALE_PRINTF(3, 4);
void sheet_json_cell(struct sheet *sheet, const json_t *value); // a scalar, or a list of them
bool sheet_end_table(struct sheet *sheet); // a table with no rows is left out, and gives false

void sheet_print(const struct sheet *sheet, FILE *file); // without styles
void sheet_free(struct sheet *sheet);

gale_shown show_uptime(double seconds);
