// SPDX-License-Identifier: BSD-3-Clause
// Decides where one table ends and the next begins, and says what was left out.
#include <inttypes.h>
#include <stdlib.h>

#include <gale/value.h>

#include "report.h"

enum { BUDGET_STEP = 1 << 20 };

static void draw_ranking(struct report *report, struct ranking *ranking, const gale_field *window)
{
	if (!ranking->count)
		return;
	gale_buffer *out = &outbox_parcel(report->outbox)->data;
	if (report->drawn && !report->streaming)
		gale_buffer_add_char(out, '\n');
	ranking_finish(ranking);
	grid_draw(&report->grid, out, ranking->rows, ranking->count, window,
		  !report->drawn || !report->streaming);
	if (ranking->seen > ranking->count)
		gale_buffer_printf(out, "(%s %zu of %" PRIu64 " rows%s%s; json and csv show all)\n",
				   ranking->sort ? "top" : "first", ranking->count, ranking->seen,
				   ranking->sort ? " by " : "",
				   ranking->sort ? ranking->sort->name : "");
	ranking_clear(ranking);
	report->drawn = true;
}

void report_draw(struct report *report)
{
	draw_ranking(report, &report->current, report->window);
	draw_ranking(report, &report->late, NULL);
	if (report->holds.count)
		holds_move(&outbox_parcel(report->outbox)->holds, &report->holds);
	report->used = 0;
}

static bool take_from_budget(struct report *report)
{
	gale_task *task = report->outbox->task;
	for (; report->used > report->reserved; report->reserved += BUDGET_STEP)
		if (!gale_reserve(task, BUDGET_STEP))
			return gale_abort(task, "a table of all the rows does not fit in memory: "
						"limit its rows, or print json or csv");
	return true;
}

void report_add(struct report *report, const void *rows, size_t count)
{
	struct ranking *ranking = &report->current;
	if (report->window) {
		gale_time start = *(const gale_time *)gale_field_in(rows, report->window);
		if (start.ns > report->start.ns) {
			report_draw(report);
			report->start = start;
		} else if (start.ns < report->start.ns) {
			ranking = &report->late;
		}
	}
	for (size_t i = 0; i < count; i++)
		report->used += ranking_add(ranking, (const char *)rows + i * ranking->input->size);
	if (!report->streaming)
		take_from_budget(report);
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
	if (report->reserved)
		gale_unreserve(report->outbox->task, report->reserved);
	ranking_clear(&report->current);
	ranking_clear(&report->late);
	gale_buffer_free(&report->grid.cell);
	free(report->holds.items);
}
