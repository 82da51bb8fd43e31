// SPDX-License-Identifier: BSD-3-Clause
// Aligned columns, for the print sink's rows and for the tables of the command.
#pragma once

#include <gale/buffer.h>
#include <gale/calendar.h>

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

// These columns follow those of the fields.
enum { GRID_BITS, GRID_SHARE, GRID_MARKS, GRID_EXTRA_COLUMNS };

// A table of tuples. Set the members up to `total`, and free `cell` at the end.
struct grid {
	const gale_schema *columns;
	bool human; // rounded units and short times, for a terminal
	bool numeric; // protocols and the like are not named
	const gale_calendar *zone; // of the times shown, or NULL for UTC

	// If `bytes` is set, there is a column of bits a second. The rate is over the time from
	// `first` to `last` or, without `last`, over the window that starts at `first`.
	struct grid_rate {
		const gale_field *bytes, *first, *last;
		const gale_calendar *windows; // if they follow one
		const gale_task *task; // which knows how much of a window was covered
	} rate;
	const gale_field *share; // if it is set, there is a column of its share of `total`
	double total;

	struct grid_column layout[GALE_MAX_FIELDS + GRID_EXTRA_COLUMNS];
	struct grid_day {
		char date[sizeof "2000-01-01"], zone[sizeof "+00:00:00"];
	} day; // the caption shows it, so times on that day omit it
	gale_buffer cell;
};

// With a `window` field, its value goes into a caption instead of a column. Unless `heading` is
// set, the names of the columns are repeated only when the columns or the date have changed.
void grid_draw(struct grid *grid, gale_buffer *out, void *const *rows, size_t count,
	       const gale_field *window, bool heading);

// For a table that is drawn a row at a time: widens the columns for the usual values to come.
void grid_reserve(struct grid *grid);

// Makes a time's day the one that later times leave out. Returns whether it changed.
bool grid_choose_day(struct grid *grid, gale_time time);

// Writes a count in full, as in 1,234,567.
void grid_add_count(gale_buffer *out, uint64_t count);

// Returns one value as a cell would show it. It lasts until the next call.
const char *grid_show(struct grid *grid, const gale_field *field, const void *row);
// The same for one of the columns that follow the fields, such as GRID_SHARE.
const char *grid_show_extra(struct grid *grid, unsigned extra, const void *row);
