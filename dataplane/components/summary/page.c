// SPDX-License-Identifier: BSD-3-Clause
// Writes a summary as a page for people: the span and totals, a chart, tables, and then the other
// facts. It tries ever denser layouts until one fits the screen.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "page.h"

enum { LABEL_WIDTH = 8, SCALE_WIDTH = 10, EIGHTHS = 8, LEAST_COLUMNS = 3, MOST_LIST_LINES = 28 };

size_t page_width_of(const char *text, size_t size)
{
	GALE_AUTO_BUFFER gale_buffer unused = { 0 };
	return gale_format_printable(&unused, text, size);
}

void page_add_label(const struct summary_page *page, const char *label, size_t width)
{
	const size_t own = gale_format_printable(page->out, label, strlen(label));
	gale_buffer_printf(page->out, "%*s", (int)(width - MIN(own, width - 1)), "");
}

static void add_label(const struct summary_page *page, const char *label)
{
	page_add_label(page, label, LABEL_WIDTH);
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

static void add_span(struct summary_page *page, const char *label, const struct timeline_slot *span)
{
	GALE_AUTO_BUFFER gale_buffer length = { 0 };
	add_duration(&length, span->last - span->first);
	const size_t start = page->out->size;
	add_label(page, label);
	gale_buffer_printf(page->out, "%s to ", show_time(page, span->first, 0, true));
	gale_buffer_printf(page->out, "%s,", show_time(page, span->last, 0, false));
	const bool wraps = page->out->size - start + length.size >= page->width;
	gale_buffer_printf(page->out, "%s%*s%s\n", wraps ? "\n" : " ", wraps ? LABEL_WIDTH : 0, "",
			   gale_buffer_string(&length));
}

static double rate_of(const struct timeline_slot *slot, bool bits, int64_t ns)
{
	return (bits ? 8.0 * (double)slot->bytes : (double)slot->packets) * GALE_SECOND /
	       (double)ns;
}

static gale_shown show_rate(double rate, bool bits)
{
	gale_shown shown = gale_human(rate, bits ? "b/s" : "p/s");
	if (rate < 0.01)
		snprintf(shown.text, sizeof shown.text, "<0.01 %s", bits ? "b/s" : "p/s");
	else if (rate < 1)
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
	add_bars(page, true, page->layout == PAGE_FULL ? 3 : 1);
	add_bars(page, false, page->layout == PAGE_FULL ? 2 : 1);
	show_time(page, chart->shown.first, 0, true);
	gale_buffer_printf(page->out, "%*s └ from %s, ", SCALE_WIDTH, "",
			   show_time(page, chart->columns[0].start, chart->step, false));
	add_duration(page->out, chart->step);
	gale_buffer_add_string(page->out, " a column\n");
}

// Counts are exact. Bytes and durations are rounded, and have a unit. With `brief`, the words
// end at their first colon.
static void add_fact(struct summary_page *page, gale_buffer *out, const gale_field *field,
		     const void *row, bool brief)
{
	const char *words = summary_entry(page->summary->options->say, field->name) ?: field->name;
	const char *shown = grid_show(&page->cells, field, row);
	size_t size = brief ? strcspn(words, ":") : strlen(words);
	// One of a plural, as in "1 frames", loses its s.
	if (strcmp(shown, "1") == 0 && !strchr(words, ':') && size > 2 && words[size - 1] == 's' &&
	    !strchr("siu", words[size - 2]))
		size--;
	if (field->kind == GALE_U64 && !field->meaning && !strchr(shown, 'B'))
		grid_add_count(out, *(const uint64_t *)gale_field_in(row, field));
	else
		gale_buffer_add_string(out, shown);
	gale_buffer_add_char(out, ' ');
	gale_format_printable(out, words, size);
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
	const bool explains = odd && page->layout < PAGE_BRIEF; // with a line for each fact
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
			add_fact(page, &fact, field, row, odd && !explains);
			const size_t width = page_width_of(fact.data, fact.size);
			const bool wraps = column && (explains ||
						      column + width + strlen(", ,") > page->width);
			if (wraps)
				gale_buffer_printf(page->out, "%s\n%*s", explains ? "" : ",",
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

static void write_page(struct summary_page *page)
{
	const struct summary *summary = page->summary;
	const struct chart *chart = page->chart;
	if (chart->all.packets)
		add_span(page, "span", &chart->shown);
	if (chart->shown.packets < chart->all.packets) {
		add_label(page, "");
		gale_buffer_printf(page->out,
				   "and %" PRIu64
				   " far from that, which the rate leaves out; in all\n",
				   chart->all.packets - chart->shown.packets);
		add_span(page, "", &chart->all);
	}
	add_section(page, SUMMARY_TOTALS);
	add_rates(page);
	page_add_tables(page);
	for (const struct summary_input *input = summary->inputs;
	     input < summary->inputs + summary->input_count; input++)
		if (summary_begins_section(summary, input) && !summary_is_in(input, SUMMARY_TOTALS))
			add_section(page, input->section);
}

// The terminal breaks a line that is too wide.
static size_t height_of(const char *text, size_t width)
{
	size_t height = 0;
	for (size_t size; *text; text += size + 1) {
		size = strcspn(text, "\n");
		height += howmany(page_width_of(text, size), width) ?: 1;
	}
	return height;
}

void summary_write_page(const struct summary *summary, const struct chart *chart,
			struct summary_screen screen, gale_buffer *out)
{
	GALE_AUTO_BUFFER gale_buffer text = { 0 };
	struct summary_page page = { summary,
				     chart,
				     screen.width,
				     &text,
				     { .human = true, .zone = summary->options->zone },
				     PAGE_FULL,
				     MOST_LIST_LINES };
	for (;;) {
		text.size = 0;
		write_page(&page);
		const size_t height = height_of(gale_buffer_string(&text), screen.width);
		// The last line of the screen is the shell's prompt.
		if (!screen.height || height < screen.height || !page.list_lines)
			break;
		if (page.layout < PAGE_BRIEF)
			page.layout++;
		else
			page.list_lines--;
	}
	gale_buffer_add(out, text.data, text.size);
	gale_buffer_free(&page.cells.cell);
}
