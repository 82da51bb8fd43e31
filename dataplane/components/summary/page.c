// SPDX-License-Identifier: BSD-3-Clause
// Writes a summary as a page for people: the span and totals, a chart, tables side by side, and
// then the other facts.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "../output/grid.h"
#include "summary.h"

enum { LABEL_WIDTH = 8, SCALE_WIDTH = 10, TABLE_GAP = 4, EIGHTHS = 8, LEAST_COLUMNS = 3 };

struct summary_page {
	const struct summary *summary;
	const struct chart *chart;
	size_t width;
	gale_buffer *out;
	struct grid cells; // formats single values
};

// Text that has been through gale_format_printable can still have wide characters.
static size_t width_of(const char *text, size_t size)
{
	GALE_AUTO_BUFFER gale_buffer unused = { 0 };
	return gale_format_printable(&unused, text, size);
}

static void add_label(const struct summary_page *page, const char *label)
{
	const size_t width = gale_format_printable(page->out, label, strlen(label));
	gale_buffer_printf(page->out, "%*s", (int)(LABEL_WIDTH - MIN(width, LABEL_WIDTH - 1)), "");
}

// The date and the zone are left out if they are those of the last time that had `whole`.
static const char *show_time(struct summary_page *page, int64_t time, int64_t period, bool whole)
{
	const gale_field field = { "time", GALE_TIME, .period = period };
	if (whole)
		page->cells.day = (struct grid_day){ 0 };
	const char *text = grid_show(&page->cells, &field, &time);
	grid_choose_day(&page->cells, (gale_time){ time });
	return text;
}

static void add_duration(gale_buffer *out, int64_t ns)
{
	const int64_t seconds = ns / GALE_SECOND, minutes = seconds / 60, hours = minutes / 60;
	if (hours >= 48)
		gale_buffer_printf(out, "%" PRId64 " days %" PRId64 " h", hours / 24, hours % 24);
	else if (hours)
		gale_buffer_printf(out, "%" PRId64 " h %" PRId64 " min", hours, minutes % 60);
	else if (minutes)
		gale_buffer_printf(out, "%" PRId64 " min %" PRId64 " s", minutes, seconds % 60);
	else
		gale_buffer_add_string(out, gale_human_duration((double)ns).text);
}

static void add_span(struct summary_page *page, const struct timeline_slot *span)
{
	gale_buffer_printf(page->out, "%s to ", show_time(page, span->first, 0, true));
	gale_buffer_printf(page->out, "%s, ", show_time(page, span->last, 0, false));
	add_duration(page->out, span->last - span->first);
	gale_buffer_add_char(page->out, '\n');
}

static double rate_of(const struct timeline_slot *slot, bool bits, int64_t ns)
{
	return (bits ? 8.0 * (double)slot->bytes : (double)slot->packets) * GALE_SECOND /
	       (double)ns;
}

static gale_shown show_rate(double rate, bool bits)
{
	gale_shown shown = gale_human(rate, bits ? "b/s" : "p/s");
	if (rate < 1)
		snprintf(shown.text, sizeof shown.text, "%.2g %s", rate, bits ? "b/s" : "p/s");
	return shown;
}

// The top of the bars is the greatest rate. Any traffic at all shows as at least one eighth.
static void add_bars(const struct summary_page *page, bool bits, int height)
{
	static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	const struct chart *chart = page->chart;
	double peak = 0;
	for (size_t i = 0; i < chart->count; i++)
		peak = MAX(peak, rate_of(&chart->columns[i], bits, chart->step));
	for (int line = height - 1; peak > 0 && line >= 0; line--) {
		gale_buffer_printf(page->out, "%*s %s", SCALE_WIDTH,
				   line == height - 1 ? show_rate(peak, bits).text : "",
				   line == height - 1 ? "┤" : "│");
		for (size_t i = 0; i < chart->count; i++) {
			const double share = rate_of(&chart->columns[i], bits, chart->step) / peak;
			const long eighths = MAX(lround(share * height * EIGHTHS), share > 0) -
					     (long)line * EIGHTHS;
			gale_buffer_add_string(page->out, blocks[MIN(MAX(eighths, 0), EIGHTHS)]);
		}
		while (page->out->data[page->out->size - 1] == ' ')
			page->out->size--;
		gale_buffer_add_char(page->out, '\n');
	}
}

static void add_rates(struct summary_page *page)
{
	const struct chart *chart = page->chart;
	const int64_t span = chart->shown.last - chart->shown.first;
	if (span == 0)
		return;
	add_label(page, "rate");
	gale_buffer_printf(page->out, "%s and %s on average\n",
			   show_rate(rate_of(&chart->shown, true, span), true).text,
			   show_rate(rate_of(&chart->shown, false, span), false).text);
	if (chart->count < LEAST_COLUMNS)
		return;
	add_bars(page, true, 3);
	add_bars(page, false, 2);
	show_time(page, chart->shown.first, 0, true);
	gale_buffer_printf(page->out, "%*s └ from %s, ", SCALE_WIDTH, "",
			   show_time(page, chart->columns[0].start, chart->step, false));
	add_duration(page->out, chart->step);
	gale_buffer_add_string(page->out, " a column\n");
}

// Counts are exact. Bytes and durations are rounded, and have a unit.
static void add_fact(struct summary_page *page, gale_buffer *out, const gale_field *field,
		     const void *row)
{
	const char *words = summary_entry(page->summary->options->say, field->name) ?: field->name;
	const char *shown = grid_show(&page->cells, field, row);
	if (field->kind == GALE_U64 && !field->meaning && !strchr(shown, 'B'))
		grid_add_count(out, *(const uint64_t *)gale_field_in(row, field));
	else
		gale_buffer_add_string(out, shown);
	gale_buffer_add_char(out, ' ');
	gale_format_printable(out, words, strlen(words));
}

static bool is_zero(const gale_field *field, const void *row)
{
	return gale_kind_is_number(field->kind) &&
	       gale_load_double(field->kind, gale_field_in(row, field)) == 0;
}

// A duration of zero was not measured, and a section whose facts are all zero is left out.
static void add_section(struct summary_page *page, const char *section)
{
	const struct summary *summary = page->summary;
	const bool odd = strcmp(section, SUMMARY_ODD) == 0;
	const size_t start = page->out->size;
	GALE_AUTO_BUFFER gale_buffer fact = { 0 };
	size_t column = 0;
	bool any = strcmp(section, SUMMARY_TOTALS) == 0;
	add_label(page, section);
	for (const struct summary_input *input = summary->inputs;
	     input < summary->inputs + summary->input_count; input++) {
		for (uint32_t i = 0; summary_is_in(input, section) && i < input->columns.count;
		     i++) {
			const gale_field *field = &input->columns.fields[i];
			const void *row = ranking_appended(&input->rows, 0);
			if (is_zero(field, row) && (odd || field->meaning == GALE_DURATION))
				continue;
			any |= !is_zero(field, row);
			fact.size = 0;
			add_fact(page, &fact, field, row);
			const size_t width = width_of(fact.data, fact.size);
			const bool wraps =
				column && (odd || column + width + strlen(", ,") > page->width);
			if (wraps)
				gale_buffer_printf(page->out, "%s\n%*s", odd ? "" : ",",
						   LABEL_WIDTH, "");
			else if (column)
				gale_buffer_add_string(page->out, ", ");
			column = (column && !wraps ? column + strlen(", ") : LABEL_WIDTH) + width;
			gale_buffer_add(page->out, fact.data, fact.size);
		}
	}
	gale_buffer_add_string(page->out, any ? "\n" : "nothing\n");
	if (!any && !odd)
		page->out->size = start;
}

// A table's share is of its last column, if the totals have a fact of that name.
static void find_share(const struct summary *summary, struct grid *grid)
{
	const gale_field *last = NULL;
	for (uint32_t i = 0; i < grid->columns->count; i++)
		if (gale_kind_is_number(grid->columns->fields[i].kind))
			last = &grid->columns->fields[i];
	for (unsigned i = 0; last && i < summary->input_count; i++) {
		const struct summary_input *input = &summary->inputs[i];
		const gale_field *total = gale_schema_find(&input->columns, last->name);
		if (!summary_is_in(input, SUMMARY_TOTALS) || !total ||
		    !gale_kind_is_number(total->kind))
			continue;
		grid->share = last;
		grid->total = gale_load_double(
			total->kind, gale_field_in(ranking_appended(&input->rows, 0), total));
	}
}

static void draw_table(const struct summary *summary, const struct summary_input *input,
		       gale_buffer *out)
{
	const size_t count = MIN(input->rows.count, (size_t)summary->options->rows);
	GALE_AUTO_FREE void **rows = gale_alloc(count, sizeof *rows);
	for (size_t i = 0; i < count; i++)
		rows[i] = (void *)ranking_appended(&input->rows, i);
	// The table's name is the heading of its first column, which saves a line.
	gale_field fields[GALE_MAX_FIELDS];
	memcpy(fields, input->columns.fields, input->columns.count * sizeof *fields);
	if (!gale_kind_is_number(fields[0].kind) || fields[0].meaning)
		fields[0].name = input->name;
	const gale_schema columns = { fields, input->columns.count };
	struct grid grid = { &columns, .human = true, .zone = summary->options->zone };
	find_share(summary, &grid);
	grid_draw(&grid, out, rows, count, NULL, true);
	if (count < input->rows.count)
		gale_buffer_printf(out, "(and %zu more)\n", input->rows.count - count);
	gale_buffer_free(&grid.cell);
}

static size_t widest_line(const char *text)
{
	size_t widest = 0;
	for (size_t size; *text; text += size + 1)
		widest = MAX(widest, width_of(text, size = strcspn(text, "\n")));
	return widest;
}

// Puts the lines of `right` beside those of `left`, from a column on.
static void put_beside(gale_buffer *left, const char *right, size_t column)
{
	gale_buffer both = { 0 };
	for (const char *line = gale_buffer_string(left); *line || *right;) {
		const size_t size = strcspn(line, "\n"), other = strcspn(right, "\n");
		gale_buffer_printf(&both, "%.*s%*s%.*s\n", (int)size, line,
				   other ? (int)(column - width_of(line, size)) : 0, "", (int)other,
				   right);
		line += size + (line[size] != '\0');
		right += other + (right[other] != '\0');
	}
	gale_buffer_free(left);
	*left = both;
}

// Each table goes into the first band of lines that has room for it.
static void add_tables(const struct summary_page *page)
{
	const struct summary *summary = page->summary;
	GALE_AUTO_FREE gale_buffer *bands = gale_alloc(summary->input_count, sizeof *bands);
	GALE_AUTO_BUFFER gale_buffer table = { 0 };
	for (const struct summary_input *input = summary->inputs;
	     input < summary->inputs + summary->input_count; input++) {
		if (!summary_is_table(summary, input) || !input->rows.count ||
		    !input->columns.count)
			continue;
		table.size = 0;
		draw_table(summary, input, &table);
		const size_t width = widest_line(gale_buffer_string(&table));
		gale_buffer *band = bands;
		while (band->size &&
		       widest_line(gale_buffer_string(band)) + TABLE_GAP + width > page->width)
			band++;
		put_beside(band, table.data, band->size ? widest_line(band->data) + TABLE_GAP : 0);
	}
	for (unsigned i = 0; i < summary->input_count && bands[i].size; i++) {
		gale_buffer_printf(page->out, "\n%s", gale_buffer_string(&bands[i]));
		gale_buffer_free(&bands[i]);
	}
	gale_buffer_add_char(page->out, '\n');
}

void summary_write_page(const struct summary *summary, const struct chart *chart, size_t width,
			gale_buffer *out)
{
	struct summary_page page = {
		summary, chart, width, out, { .human = true, .zone = summary->options->zone }
	};
	if (chart->all.packets) {
		add_label(&page, "span");
		add_span(&page, &chart->shown);
	}
	if (chart->shown.packets < chart->all.packets) {
		add_label(&page, "");
		gale_buffer_printf(
			out, "and %" PRIu64 " far from that, which the rate leaves out; in all\n",
			chart->all.packets - chart->shown.packets);
		add_label(&page, "");
		add_span(&page, &chart->all);
	}
	add_section(&page, SUMMARY_TOTALS);
	add_rates(&page);
	add_tables(&page);
	for (const struct summary_input *input = summary->inputs;
	     input < summary->inputs + summary->input_count; input++)
		if (summary_begins_section(summary, input) && !summary_is_in(input, SUMMARY_TOTALS))
			add_section(&page, input->section);
	gale_buffer_free(&page.cells.cell);
}
