// SPDX-License-Identifier: BSD-3-Clause
// Aligned columns, for the print sink's rows and for the tables of the command.
#pragma once

#include <gale/buffer.h>

struct grid_column {
	size_t width;
	bool right_aligned;
};

// A line that is being written. Its spaces are held back until text follows, so none trail.
struct grid_line {
	gale_buffer *out;
	size_t spaces;
};

// Fit every cell's width first, and then add the cells. grid_fit returns whether the column grew.
bool grid_fit(struct grid_column *column, size_t width);
void grid_add_cell(struct grid_line *line, const struct grid_column *column,
		   const gale_buffer *text, size_t width);
void grid_end_line(struct grid_line *line);

// A table of tuples.
struct grid {
	const gale_schema *columns;
	bool human; // rounded units and short times, for a terminal

	struct grid_column
		layout[GALE_MAX_FIELDS + 1]; // the column after the fields holds the marks
	char date[sizeof "2000-01-01"]; // the caption shows it, so times on that day omit it
	gale_buffer cell;
};

// With a `window` field, its value goes into a caption instead of a column. Unless `heading` is
// set, the names of the columns are repeated only when the columns or the date have changed.
void grid_draw(struct grid *grid, gale_buffer *out, void *const *rows, size_t count,
	       const gale_field *window, bool heading);
