// SPDX-License-Identifier: BSD-3-Clause
// Aligns cells in columns, and formats the fields of tuples as cells.
#include <math.h>
#include <netinet/in.h>

#include <gale/columns.h>
#include <gale/value.h>

#include "grid.h"

enum {
	GAP = 2,
	PADDED_MAX =
		64, // a wider cell shifts the rest of its own row, and does not widen the column
	DATE_SIZE = sizeof "2000-01-01" - 1,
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

static const char *protocol_name(uint8_t protocol)
{
	static const char *const names[256] = {
		[IPPROTO_ICMP] = "icmp", [IPPROTO_IGMP] = "igmp",     [IPPROTO_TCP] = "tcp",
		[IPPROTO_UDP] = "udp",   [IPPROTO_GRE] = "gre",       [IPPROTO_ESP] = "esp",
		[IPPROTO_AH] = "ah",     [IPPROTO_ICMPV6] = "icmpv6", [IPPROTO_SCTP] = "sctp",
	};
	return names[protocol];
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

static void add_human(struct grid *grid, const gale_field *field, const void *value)
{
	const char *unit = gale_kind_is_number(field->kind) ? unit_of(field) : NULL;
	double number = unit ? gale_load_double(field->kind, value) : 0;
	gale_shown shown = gale_show(field->kind, value);
	if (field->kind == GALE_TIME) {
		if (memcmp(shown.text, grid->date, DATE_SIZE) != 0)
			gale_buffer_printf(&grid->cell, "%.*s ", DATE_SIZE, shown.text);
		gale_buffer_add(&grid->cell, shown.text + DATE_SIZE + 1, CLOCK_SIZE);
	} else if (field->kind == GALE_U8 && strcmp(field->name, "proto") == 0 &&
		   protocol_name(*(const uint8_t *)value)) {
		gale_buffer_add_string(&grid->cell, protocol_name(*(const uint8_t *)value));
	} else if (field->nanoseconds && gale_kind_is_number(field->kind) &&
		   gale_load_double(field->kind, value) > 0) {
		gale_buffer_add_string(
			&grid->cell,
			gale_human_duration(gale_load_double(field->kind, value)).text);
	} else if (unit && number != 0 && fabs(number) < 1) {
		gale_buffer_printf(&grid->cell, "%.3g%s%s", number, *unit ? " " : "", unit);
	} else {
		gale_buffer_add_string(&grid->cell,
				       unit ? gale_human(number, unit).text : shown.text);
	}
}

// Fills grid->cell, from the heading if `row` is NULL, and returns its width.
static size_t render(struct grid *grid, uint32_t column, const void *row)
{
	grid->cell.size = 0;
	if (column == grid->columns->count) {
		if (row)
			gale_format_marks(&grid->cell, grid->columns, row);
		return grid->cell.size;
	}
	const gale_field *field = &grid->columns->fields[column];
	if (!row)
		return gale_format_printable(&grid->cell, field->name, strlen(field->name));
	const void *value = gale_field_in(row, field);
	if (field->kind == GALE_TEXT) {
		const gale_text *text = value;
		return gale_format_printable(&grid->cell, text->data, text->size);
	}
	if (grid->human && field->kind != GALE_BYTES)
		add_human(grid, field, value);
	else
		gale_format_text(&grid->cell, field->kind, value);
	return grid->cell.size;
}

static bool is_shown(const struct grid *grid, uint32_t column, const gale_field *window)
{
	const gale_field *field = &grid->columns->fields[column];
	return column == grid->columns->count || (field != window && !gale_field_is_mark(field));
}

// Widens the columns to fit the row. Returns whether that moved any heading.
static bool measure(struct grid *grid, const void *row, const gale_field *window)
{
	bool moved = false;
	for (uint32_t i = 0; i < grid->columns->count; i++)
		if (is_shown(grid, i, window) && grid_fit(&grid->layout[i], render(grid, i, row)))
			moved |= i + 1 < grid->columns->count || grid->layout[i].right_aligned;
	return moved;
}

static void draw_line(struct grid *grid, gale_buffer *out, const void *row,
		      const gale_field *window)
{
	struct grid_line line = { out };
	for (uint32_t i = 0; i <= grid->columns->count; i++)
		if (is_shown(grid, i, window))
			grid_add_cell(&line, &grid->layout[i], &grid->cell, render(grid, i, row));
	grid_end_line(&line);
}

// Takes the date from the row's first time. Returns whether it changed.
static bool choose_date(struct grid *grid, const void *row)
{
	for (uint32_t i = 0; grid->human && i < grid->columns->count; i++) {
		const gale_field *field = &grid->columns->fields[i];
		if (field->kind != GALE_TIME)
			continue;
		gale_shown shown = gale_show(GALE_TIME, gale_field_in(row, field));
		bool changed = memcmp(grid->date, shown.text, DATE_SIZE) != 0;
		memcpy(grid->date, shown.text, DATE_SIZE);
		return changed;
	}
	return false;
}

static void draw_caption(struct grid *grid, gale_buffer *out, const void *row,
			 const gale_field *window)
{
	if (!window) {
		if (grid->date[0])
			gale_buffer_printf(out, "%s, UTC\n", grid->date);
		return;
	}
	gale_shown start = gale_show(GALE_TIME, gale_field_in(row, window));
	if (!grid->human) {
		gale_buffer_printf(out, "window %s\n", start.text);
		return;
	}
	size_t size = strlen(start.text) - 1;
	while (start.text[size - 1] == '0')
		size--;
	size -= start.text[size - 1] == '.';
	start.text[DATE_SIZE] = ' ';
	gale_buffer_printf(out, "window %.*s UTC\n", (int)size, start.text);
}

void grid_draw(struct grid *grid, gale_buffer *out, void *const *rows, size_t count,
	       const gale_field *window, bool heading)
{
	for (uint32_t i = 0; i < grid->columns->count; i++)
		grid->layout[i].right_aligned = gale_kind_is_number(grid->columns->fields[i].kind);
	heading |= choose_date(grid, rows[0]);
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
