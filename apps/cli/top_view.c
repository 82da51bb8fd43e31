// SPDX-License-Identifier: BSD-3-Clause
// The tables of `gale top`, each of which fits 80 columns unless names are long.
#include "apps/cli/top_view.h"

#include <ctype.h>
#include <math.h>

#include "control/observe/fields.h"

enum { METER_WIDTH = 10, STALLS_SHOWN = 5 };

struct view {
	struct sheet *sheet;
	const json_t *stats;
	const char *period;
};

static const char *const quantiles[] = { "p50", "p99", "p999", "max" };

static void add_sentence(struct sheet *sheet, enum style style, const char *text, size_t indent,
			 size_t width)
{
	for (size_t used = indent; *text;) {
		size_t word = strcspn(text, " ");
		if (isdigit((unsigned char)*text) && text[word]) // a number keeps its unit
			word += 1 + strcspn(text + word + 1, " ");
		if (used + 1 + word > width && used > indent) {
			sheet_newline(sheet);
			sheet_write(sheet, PLAIN, "%*s", (int)indent, "");
			used = indent;
		}
		sheet_write(sheet, style, " %.*s", (int)word, text);
		used += 1 + word;
		text += word + (text[word] == ' ');
	}
	sheet_newline(sheet);
}

static void add_header(const struct view *view, size_t width)
{
	const json_t *stats = view->stats, *figures = period_of(stats, view->period);
	const json_t *bottleneck = member(stats, "bottleneck");
	struct sheet *sheet = view->sheet;
	sheet_write(sheet, STRONG, "%s  ", text_at(stats, "name"));
	sheet_write(sheet, text_is(stats, "state", "active") ? GOOD : WARNING, "%s",
		    text_at(stats, "state"));
	sheet_write(sheet, PLAIN, "  %s  %s", show_uptime(number_at(stats, "uptime")).text,
		    gale_human(number_at(figures, "rate"), " tuples/s").text);
	static const char *const latencies[][2] = { { "arrival_to_sink_ns", "to sink" },
						    { "complete_ns", "complete" } };
	for (size_t i = 0; i < GALE_COUNT(latencies); i++) {
		const json_t *histogram = member(figures, latencies[i][0]);
		if (integer_at(histogram, "count"))
			sheet_write(sheet, PLAIN, "  %s p99 %s", latencies[i][1],
				    gale_human_duration(number_at(histogram, "p99")).text);
	}
	sheet_newline(sheet);

	const bool none = text_is(bottleneck, "kind", "none");
	const char *label = none ? "No bottleneck:" : "Bottleneck:";
	sheet_write(sheet, none ? GOOD : WARNING, "%s", label);
	add_sentence(sheet, STRONG, text_at(bottleneck, "summary"), strlen(label), width);
	sheet_write(sheet, PLAIN, "%*s", (int)strlen(label), "");
	add_sentence(sheet, QUIET, text_at(bottleneck, "advice"), strlen(label), width);
}

static void add_share(struct sheet *sheet, double share, double alarming)
{
	sheet_cell(sheet, share >= alarming ? WARNING : PLAIN, "%.0f%%", 100 * share);
}

static void add_amount(struct sheet *sheet, double amount, bool is_loss)
{
	sheet_cell(sheet, is_loss && amount ? ALARM : PLAIN, "%s", gale_human(amount, "").text);
}

static void add_quantile(struct sheet *sheet, const json_t *histogram, const char *key)
{
	if (integer_at(histogram, "count"))
		sheet_cell(sheet, PLAIN, "%s", gale_human_duration(number_at(histogram, key)).text);
	else
		sheet_cell(sheet, QUIET, "-");
}

static void add_place(struct sheet *sheet, const json_t *item)
{
	sheet_cell(sheet, PLAIN, "%s%s%lld", text_at(item, "host"), member(item, "host") ? ":" : "",
		   integer_at(item, "cpu"));
}

static void lcore_row(const struct view *view, const json_t *lcore, const json_t *figures)
{
	struct sheet *sheet = view->sheet;
	const double busy = number_at(figures, "busy");
	add_place(sheet, lcore);
	sheet_cell(sheet, busy >= 0.9 ? WARNING : GOOD, "[%-*.*s] %3.0f%%", METER_WIDTH,
		   (int)lround(busy * METER_WIDTH), "||||||||||", 100 * busy);
	add_share(sheet, number_at(figures, "preempted"), 0.1);
	sheet_cell(sheet, PLAIN, "%.0f", number_at(figures, "cycles_per_tuple"));
	sheet_cell(sheet, PLAIN, "%.0f", number_at(member(figures, "batch_size"), "mean"));
	for (size_t i = 0; i < GALE_COUNT(quantiles); i++)
		add_quantile(sheet, member(figures, "latency_ns"), quantiles[i]);
}

static void task_row(const struct view *view, const json_t *task, const json_t *figures)
{
	struct sheet *sheet = view->sheet;
	const bool named =
		text_is(member(view->stats, "bottleneck"), "task", text_at(task, "name"));
	sheet_cell(sheet, named ? WARNING : PLAIN, "%s", text_at(task, "name"));
	add_place(sheet, task);
	add_amount(sheet, number_at(figures, "rate"), false);
	add_share(sheet, number_at(figures, "busy"), 0.9);
	add_share(sheet, number_at(figures, "backpressured"), INFINITY);
	add_share(sheet, number_at(task, "ring_fill"), 0.9);
	add_quantile(sheet, member(figures, "queue_wait_ns"), "p99");
	add_quantile(sheet, member(figures, "service_ns"), "p99");
	add_quantile(sheet, member(figures, "service_ns"), "max");
}

static void port_row(const struct view *view, const json_t *port, const json_t *figures)
{
	sheet_cell(view->sheet, PLAIN, "%s", text_at(port, "name"));
	add_amount(view->sheet, number_at(figures, "rate"), false);
	add_amount(view->sheet, number_at(figures, "dropped"), true);
	add_amount(view->sheet, number_at(port, "received"), false);
	add_amount(view->sheet, number_at(port, "dropped"), true);
}

static void edge_row(const struct view *view, const json_t *edge, const json_t *figures)
{
	if (integer_at(edge, "shed") == 0)
		return;
	sheet_cell(view->sheet, PLAIN, "%s -> %s", text_at(edge, "from"), text_at(edge, "to"));
	add_amount(view->sheet, number_at(figures, "shed"), true);
	add_amount(view->sheet, number_at(edge, "shed"), true);
}

static void stall_row(const struct view *view, const json_t *stall, const json_t *figures)
{
	(void)figures;
	struct sheet *sheet = view->sheet;
	if (sheet->cell_count > STALLS_SHOWN * sheet->columns)
		return;
	sheet_cell(sheet, PLAIN, "%.19sZ", text_at(stall, "time"));
	sheet_cell(sheet, PLAIN, "%s", text_at(stall, "task"));
	add_place(sheet, stall);
	sheet_cell(sheet, PLAIN, "%s", gale_human_duration(number_at(stall, "duration_ns")).text);
	sheet_cell(sheet, PLAIN, "%s", text_at(stall, "cause"));
}

static void worker_row(const struct view *view, const json_t *worker, const json_t *figures)
{
	(void)figures;
	sheet_cell(view->sheet, PLAIN, "%lld", integer_at(worker, "worker"));
	sheet_cell(view->sheet, PLAIN, "%s", text_at(worker, "machine"));
	sheet_cell(view->sheet, PLAIN, "%s", text_at(worker, "state"));
	add_amount(view->sheet, number_at(worker, "restarts"), true);
	sheet_cell(view->sheet, PLAIN, "%s", text_at(worker, "last_error"));
}

static void add_table(const struct view *view, const char *key, const char *const *headings,
		      void (*row)(const struct view *, const json_t *item, const json_t *figures))
{
	struct sheet *sheet = view->sheet;
	const size_t start = sheet->text.size;
	json_t *item;
	size_t i;
	sheet_table(sheet, headings);
	json_array_foreach(member(view->stats, key), i, item)
		row(view, item, period_of(item, view->period));
	const bool empty = sheet->cell_count == sheet->columns;
	sheet_end_table(sheet);
	sheet_newline(sheet);
	if (empty)
		sheet->text.size = start;
}

void top_view(struct sheet *sheet, const json_t *stats, const char *period, size_t width)
{
	const struct view view = { sheet, stats, period };
	add_header(&view, width);
	sheet_newline(sheet);
	add_table(&view, "lcores",
		  GALE_CHOICES("CPU", "<BUSY", "TAKEN", "CYCLES", "BATCH", "    p50", "    p99",
			       "  p99.9", "    MAX"),
		  lcore_row);
	add_table(&view, "tasks",
		  GALE_CHOICES("<TASK", "CPU", "TUPLES/S", "BUSY", "HELD", "RING", "WAIT p99",
			       "SERVICE p99", "    MAX"),
		  task_row);
	add_table(&view, "ports",
		  GALE_CHOICES("<PORT", "PACKETS/S", "DROPPED", "ALL RECEIVED", "ALL DROPPED"),
		  port_row);
	add_table(&view, "edges", GALE_CHOICES("<EDGE", "SHED", "ALL SHED"), edge_row);
	add_table(&view, "workers",
		  GALE_CHOICES("WORKER", "<MACHINE", "<STATE", "RESTARTS", "<LAST ERROR"),
		  worker_row);
	add_table(&view, "stalls",
		  GALE_CHOICES("<WORST STALLS", "<TASK", "CPU", "LENGTH", "<CAUSE"), stall_row);
}
