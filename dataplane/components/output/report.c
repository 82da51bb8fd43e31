// SPDX-License-Identifier: BSD-3-Clause
// Decides where one table ends and the next begins, and says what was left out.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include <gale/gale.h>
#include <gale/value.h>

#include "report.h"

static void clear_table(struct report_table *table)
{
	gale_arena_clear(&table->arena);
	*table = (struct report_table){ 0 };
}

static void draw_table(struct report *report, struct report_table *table, const gale_field *window)
{
	const size_t count = table->ranking.count;
	if (!count)
		return;
	// Late rows are of various windows, and are only a part of each.
	if (table == &report->late)
		table->total = 0;
	const gale_field *sort = report->order.ranked[0];
	while (sort && !ranking_sort_some(&table->ranking))
		continue;
	GALE_AUTO_FREE void **rows = gale_alloc(count, sizeof *rows);
	for (size_t i = 0; i < count; i++)
		rows[i] = (void *)(sort ? ranking_take(&table->ranking)
					: ranking_appended(&table->ranking, i));

	gale_buffer *out = gale_sink_buffer(report->sink);
	if (window && table->seen > 1 && !report->apart) {
		report->apart = true;
		memset(report->grid.layout, 0, sizeof report->grid.layout);
	}
	const bool one_table = report->window && !report->apart;
	const bool continues = report->drawn && (report->streaming || one_table);
	if (one_table)
		grid_reserve(&report->grid);
	if (report->drawn && !continues)
		gale_buffer_add_char(out, '\n');
	report->grid.total = table->total / report->counted;
	grid_draw(&report->grid, out, rows, count, one_table ? NULL : window, !continues);
	if (table->seen > count)
		gale_buffer_printf(out, "(%s %zu of %" PRIu64 " rows%s%s; json and csv show all)\n",
				   sort ? "top" : "first", count, table->seen, sort ? " by " : "",
				   sort ? sort->name : "");
	clear_table(table);
	report->drawn = true;
}

void report_draw(struct report *report)
{
	draw_table(report, &report->current, report->window);
	draw_table(report, &report->late, NULL);
	for (size_t i = 0; i < report->hold_count; i++)
		gale_sink_commit_hold(report->sink, report->holds[i]);
	report->hold_count = 0;
}

double report_share_of(const struct report *report, const void *row)
{
	const gale_field *field = report->grid.share;
	const double part = field ? gale_load_double(field->kind, gale_field_in(row, field)) : 0;
	return isfinite(part) ? part : 0;
}

void report_add(struct report *report, const void *rows, size_t count, gale_hold hold)
{
	struct report_table *table = &report->current;
	if (report->window) {
		const gale_time start = *(const gale_time *)gale_field_in(rows, report->window);
		report_watermark(report, start);
		if (start.ns < report->start.ns)
			table = &report->late;
	}
	if (!table->ranking.order) {
		table->arena = (gale_arena){ &report->account };
		table->ranking = (struct ranking){ &report->order, &table->arena, report->limit };
	}
	for (size_t i = 0; i < count; i++, table->seen++) {
		const void *row = (const char *)rows + i * report->order.schema->size;
		table->total += report_share_of(report, row);
		if (!(report->order.count ? ranking_offer : ranking_append)(&table->ranking, row)) {
			gale_abort(report->account.task,
				   "a table of all the rows does not fit in memory: "
				   "limit its rows, or print json or csv");
			return;
		}
	}
	if (hold.handle)
		GALE_APPEND(report->holds, report->hold_count, hold);
	if (report->streaming)
		report_draw(report);
}

void report_watermark(struct report *report, gale_time time)
{
	if (report->window && time.ns > report->start.ns) {
		report_draw(report);
		report->start = time;
	}
}

void report_free(struct report *report)
{
	clear_table(&report->current);
	clear_table(&report->late);
	gale_buffer_free(&report->grid.cell);
	free(report->holds);
}
