// SPDX-License-Identifier: BSD-3-Clause
// Aligns cells in columns, and formats the fields of tuples as cells.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/columns.h>
#include <gale/meaning.h>
#include <gale/time.h>
#include <gale/value.h>

#include "grid.h"

#define DAY (86400 * GALE_SECOND)

enum {
	GAP = 2,
	PADDED_MAX =
		64, // a wider cell shifts the rest of its own row, and does not widen the column
	DATE_SIZE = sizeof "2000-01-01" - 1,
	SECONDS_SIZE = sizeof "00:00:00" - 1,
	CLOCK_SIZE = sizeof "00:00:00.000000" - 1,
};

bool grid_fit(struct grid_column *column, size_t width)
{
	const bool grows = width > column->width && width <= PADDED_MAX;
	column->width = grows ? width : column->width;
	return grows;
}

void grid_add_cell(struct grid_line *line, const struct grid_column *column,
		   const gale_buffer *text, size_t width)
{
	const size_t padding = column->width > width ? column->width - width : 0;
	line->spaces += column->right_aligned ? padding : 0;
	if (text->size) {
		memset(gale_buffer_room(line->out, line->spaces), ' ', line->spaces);
		line->out->size += line->spaces;
		line->spaces = 0;
		gale_buffer_add(line->out, text->data, text->size);
	}
	line->spaces += GAP + (column->right_aligned ? 0 : padding);
}

void grid_end_line(struct grid_line *line)
{
	gale_buffer_add_char(line->out, '\n');
	line->spaces = 0;
}

void grid_add_count(gale_buffer *out, uint64_t count)
{
	const gale_shown digits = gale_show(GALE_U64, &count);
	for (size_t i = 0, size = strlen(digits.text); i < size; i++) {
		if (i > 0 && (size - i) % 3 == 0)
			gale_buffer_add_char(out, ',');
		gale_buffer_add_char(out, digits.text[i]);
	}
}

// Returns NULL for a number that may be an identifier, such as a port, and so must not be rounded.
static const char *unit_of(const gale_field *field)
{
	static const char *const units[][2] = {
		{ "bytes", "B" },  { "bits", "b" }, { "bps", "b/s" },
		{ "packets", "" }, { "pps", "" },   { "count", "" },
	};
	for (size_t i = 0; i < GALE_COUNT(units); i++) {
		const char *word = strstr(field->name, units[i][0]);
		const char *after = word ? word + strlen(units[i][0]) : NULL;
		if (word && (word == field->name || word[-1] == '_') && (!*after || *after == '_'))
			return units[i][1];
	}
	return field->kind == GALE_DOUBLE ? "" : NULL;
}

// A time on the clocks of the grid's zone.
struct grid_time {
	gale_shown shown; // as if it were in UTC
	char offset[sizeof "+00:00:00"]; // Z for UTC
	struct grid_day day;
};

static struct grid_time localise(const struct grid *grid, const void *value)
{
	gale_time time = *(const gale_time *)value;
	gale_local_time local = { 0, "UTC" };
	if (grid->zone && time.ns > INT64_MIN + DAY && time.ns < INT64_MAX - DAY)
		local = gale_calendar_local(grid->zone, time);
	time.ns += local.offset * GALE_SECOND;
	struct grid_time result = { gale_show(GALE_TIME, &time), "Z" };
	const uint16_t minutes = abs(local.offset) / 60;
	if (strcmp(local.name, "UTC") != 0)
		snprintf(result.offset, sizeof result.offset, "%c%02d:%02d",
			 local.offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
	memcpy(result.day.date, result.shown.text, DATE_SIZE);
	snprintf(result.day.zone, sizeof result.day.zone, "%s",
		 local.name[0] ? local.name : result.offset);
	return result;
}

static void add_exact_time(gale_buffer *out, const struct grid_time *time)
{
	gale_buffer_add(out, time->shown.text, strlen(time->shown.text) - 1);
	gale_buffer_add_string(out, time->offset);
}

static void add_time(struct grid *grid, const gale_field *field, const void *value)
{
	const struct grid_time time = localise(grid, value);
	if (!grid->human) {
		add_exact_time(&grid->cell, &time);
		return;
	}
	const bool whole = field->period && field->period % GALE_SECOND == 0;
	if (strcmp(time.day.date, grid->day.date) != 0)
		gale_buffer_printf(&grid->cell, "%s ", time.day.date);
	gale_buffer_add(&grid->cell, time.shown.text + DATE_SIZE + 1,
			whole ? SECONDS_SIZE : CLOCK_SIZE);
	if (strcmp(time.day.zone, grid->day.zone) != 0)
		gale_buffer_printf(&grid->cell, " %s", time.day.zone);
}

static void add_human(struct grid *grid, const gale_field *field, const void *value)
{
	const char *unit = unit_of(field);
	const double number = gale_load_double(field->kind, value);
	if (field->meaning == GALE_DURATION && number > 0)
		gale_buffer_add_string(&grid->cell, gale_human_duration(number).text);
	else if (!unit)
		gale_format_text(&grid->cell, field->kind, value);
	else if (number != 0 && fabs(number) < 1)
		gale_buffer_printf(&grid->cell, "%.3g%s%s", number, *unit ? " " : "", unit);
	else
		gale_buffer_add_string(&grid->cell, gale_human(number, unit).text);
}

// Returns the width of the cell.
static size_t add_value(struct grid *grid, const gale_field *field, const void *row)
{
	const void *value = gale_field_in(row, field);
	const gale_text *text = value;
	if (field->kind == GALE_TEXT)
		return gale_format_printable(&grid->cell, text->data, text->size);
	if (!grid->numeric && gale_format_meaning(&grid->cell, field, value))
		return grid->cell.size;
	if (field->kind == GALE_TIME)
		add_time(grid, field, value);
	else if (field->kind == GALE_DOUBLE && isnan(*(const double *)value))
		gale_buffer_add_char(&grid->cell, '-');
	else if (grid->human && gale_kind_is_number(field->kind))
		add_human(grid, field, value);
	else
		gale_format_text(&grid->cell, field->kind, value);
	return grid->cell.size;
}

const char *grid_show(struct grid *grid, const gale_field *field, const void *row)
{
	grid->cell.size = 0;
	add_value(grid, field, row);
	return gale_buffer_string(&grid->cell);
}

static double number_in(const void *row, const gale_field *field)
{
	return gale_load_double(field->kind, gale_field_in(row, field));
}

static double nanoseconds_covered(const struct grid_rate *rate, const void *row)
{
	const gale_time first = *(const gale_time *)gale_field_in(row, rate->first);
	if (rate->last)
		return (double)((__int128)((const gale_time *)gale_field_in(row, rate->last))->ns -
				first.ns);
	gale_time end;
	if (rate->windows)
		end = gale_calendar_start(rate->windows,
					  gale_calendar_period(rate->windows, first) + 1);
	else if (__builtin_add_overflow(first.ns, rate->first->period, &end.ns))
		return 0;
	return (double)gale_coverage_of(rate->task, first, end).covered;
}

static void add_extra(struct grid *grid, unsigned extra, const void *row)
{
	if (extra == GRID_MARKS) {
		gale_format_marks(&grid->cell, grid->columns, row);
		return;
	}
	const double part = extra == GRID_SHARE
				    ? 100 * number_in(row, grid->share)
				    : 8.0 * GALE_SECOND * number_in(row, grid->rate.bytes);
	const double whole =
		extra == GRID_SHARE ? grid->total : nanoseconds_covered(&grid->rate, row);
	if (!(whole > 0) || !isfinite(part))
		gale_buffer_add_char(&grid->cell, '-');
	else if (extra == GRID_SHARE)
		gale_buffer_printf(&grid->cell, "%.1f%%", part / whole);
	else if (grid->human)
		gale_buffer_add_string(&grid->cell, gale_human(part / whole, "b/s").text);
	else
		gale_buffer_printf(&grid->cell, "%.0f", part / whole);
}

const char *grid_show_extra(struct grid *grid, unsigned extra, const void *row)
{
	grid->cell.size = 0;
	add_extra(grid, extra, row);
	return gale_buffer_string(&grid->cell);
}

// Fills grid->cell, from the heading if `row` is NULL, and returns its width.
static size_t render(struct grid *grid, uint32_t column, const void *row)
{
	static const char *const headings[] = {
		[GRID_BITS] = "bits/s", [GRID_SHARE] = "share", [GRID_MARKS] = ""
	};
	const uint32_t fields = grid->columns->count;
	grid->cell.size = 0;
	if (!row) {
		const char *name = column < fields ? grid->columns->fields[column].name
						   : headings[column - fields];
		return gale_format_printable(&grid->cell, name, strlen(name));
	}
	if (column < fields)
		return add_value(grid, &grid->columns->fields[column], row);
	add_extra(grid, column - fields, row);
	return grid->cell.size;
}

static bool is_shown(const struct grid *grid, uint32_t column, const gale_field *window)
{
	const uint32_t fields = grid->columns->count;
	if (column >= fields)
		return column - fields == GRID_BITS    ? grid->rate.bytes != NULL
		       : column - fields == GRID_SHARE ? grid->share != NULL
						       : true;
	const gale_field *field = &grid->columns->fields[column];
	return field != window && !gale_field_is_mark(field) && !field->unused;
}

static bool is_numeric(const struct grid *grid, uint32_t column)
{
	const uint32_t fields = grid->columns->count;
	return column < fields ? gale_kind_is_number(grid->columns->fields[column].kind)
			       : column - fields != GRID_MARKS;
}

void grid_reserve(struct grid *grid)
{
	const uint32_t fields = grid->columns->count;
	for (uint32_t i = 0; i < fields + GRID_MARKS; i++) {
		const gale_kind kind = i < fields ? grid->columns->fields[i].kind : GALE_U64;
		if (kind == GALE_IP)
			grid_fit(&grid->layout[i], strlen("255.255.255.255"));
		else if (gale_kind_is_number(kind) && kind > GALE_U16)
			grid_fit(&grid->layout[i],
				 strlen(grid->human ? "1.23 Gb/s" : "100000000000"));
	}
}

// Widens the columns to fit the row. Returns whether that moved any heading.
static bool measure(struct grid *grid, const void *row, const gale_field *window)
{
	const uint32_t fields = grid->columns->count;
	const uint32_t count = fields + (grid->share || grid->rate.bytes ? GRID_MARKS : 0);
	bool moved = false;
	for (uint32_t i = 0; i < count; i++)
		if (is_shown(grid, i, window) && grid_fit(&grid->layout[i], render(grid, i, row)))
			moved |= i + 1 < count || grid->layout[i].right_aligned;
	return moved;
}

static void draw_line(struct grid *grid, gale_buffer *out, const void *row,
		      const gale_field *window)
{
	struct grid_line line = { out };
	for (uint32_t i = 0; i < grid->columns->count + GRID_EXTRA_COLUMNS; i++)
		if (is_shown(grid, i, window))
			grid_add_cell(&line, &grid->layout[i], &grid->cell, render(grid, i, row));
	grid_end_line(&line);
}

bool grid_choose_day(struct grid *grid, gale_time time)
{
	const struct grid_day before = grid->day;
	grid->day = localise(grid, &time).day;
	return memcmp(&before, &grid->day, sizeof before) != 0;
}

// Takes the day from the row's first time. Returns whether it changed.
static bool choose_day(struct grid *grid, const void *row)
{
	for (uint32_t i = 0; grid->human && i < grid->columns->count; i++) {
		const gale_field *field = &grid->columns->fields[i];
		if (field->kind == GALE_TIME && !field->unused)
			return grid_choose_day(grid, *(const gale_time *)gale_field_in(row, field));
	}
	return false;
}

static void draw_caption(struct grid *grid, gale_buffer *out, const void *row,
			 const gale_field *window)
{
	if (!window) {
		if (grid->day.date[0])
			gale_buffer_printf(out, "%s, %s\n", grid->day.date, grid->day.zone);
		return;
	}
	struct grid_time start = localise(grid, gale_field_in(row, window));
	gale_buffer_add_string(out, "window ");
	if (!grid->human) {
		add_exact_time(out, &start);
		gale_buffer_add_char(out, '\n');
		return;
	}
	char *text = start.shown.text;
	size_t size = strlen(text) - 1;
	while (text[size - 1] == '0')
		size--;
	size -= text[size - 1] == '.';
	text[DATE_SIZE] = ' ';
	gale_buffer_printf(out, "%.*s %s\n", (int)size, text, start.day.zone);
}

void grid_draw(struct grid *grid, gale_buffer *out, void *const *rows, size_t count,
	       const gale_field *window, bool heading)
{
	for (uint32_t i = 0; i < grid->columns->count + GRID_EXTRA_COLUMNS; i++)
		grid->layout[i].right_aligned = is_numeric(grid, i);
	heading |= choose_day(grid, rows[0]);
	measure(grid, NULL, window);
	for (size_t i = 0; i < count; i++)
		heading |= measure(grid, rows[i], window);
	if (heading) {
		draw_caption(grid, out, rows[0], window);
		draw_line(grid, out, NULL, window);
	}
	for (size_t i = 0; i < count; i++)
		draw_line(grid, out, rows[i], window);
}
