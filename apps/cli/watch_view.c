// SPDX-License-Identifier: BSD-3-Clause
// Draws `gale watch`: a title, the rates of all traffic, their history, and the largest groups.
#include "apps/cli/watch_view.h"

#include <math.h>
#include <sys/param.h>

#include <gale/meaning.h>
#include <gale/memory.h>

#include "apps/cli/watch_names.h"

enum {
	FIGURE_WIDTH = 10,
	MARGIN = 2, // for the sign of the selection
	ARROW_WIDTH = 5,
	SHORTEST_BAR = 6,
	LONGEST_BAR = 40,
	LEAST_LABEL = 20,
	LONGEST_IPV4_FLOW = sizeof("sctp ") - 1 + 2 * (sizeof("255.255.255.255:65535") - 1),
	LABEL_MAX = WATCH_NAME_MAX + 32,
	ROOMY_LINES = 14, // a lower screen has no history, and only one line of rates
};

// The columns of figures. Those that can be sorted by have the values of their watch_order.
enum watch_figure { OTHER_UNIT = SORT_FLOWS + 1, FIGURES };

// A group's name. Most have only `near`.
struct watch_label {
	char near[LABEL_MAX], far[LABEL_MAX];
	bool stacked; // the far end stands under the near one, for lack of room beside it
};

struct watch_layout {
	bool two_lines;
	bool shows[FIGURES];
	size_t near, far, stacked, label, bar; // widths
};

static gale_shown show_rate(double amount, enum watch_unit unit)
{
	const double rate = unit == WATCH_BYTES ? 8 * amount : amount;
	gale_shown shown = gale_human(rate, unit == WATCH_BYTES ? "b/s" : "p/s");
	if (rate > 0 && rate < 1)
		snprintf(shown.text, sizeof(shown.text), "%.2f %s", rate,
			 unit == WATCH_BYTES ? "b/s" : "p/s");
	return shown;
}

static gale_shown show_total(const struct watch_amounts *amounts, enum watch_unit unit)
{
	return gale_human((double)amounts->total[unit], unit == WATCH_BYTES ? "B" : "");
}

static void add_figure(struct sheet *sheet, enum sheet_style style, const char *text)
{
	sheet_write(sheet, style, "%*s", FIGURE_WIDTH, text);
}

static void add_address(gale_buffer *out, const struct watch_view *view, const gale_ip *ip,
			bool folded, bool before_port)
{
	char name[WATCH_NAME_MAX];
	if (folded)
		gale_buffer_add_char(out, '*');
	else if (view->names && watch_name_of(ip, name))
		gale_buffer_add_string(out, name);
	else
		gale_buffer_printf(out, before_port && !gale_ip_is4(ip) ? "[%s]" : "%s",
				   gale_show(GALE_IP, ip).text);
}

static void add_port(gale_buffer *out, char separator, uint16_t port, bool folded)
{
	if (folded)
		gale_buffer_printf(out, "%c*", separator);
	else if (port)
		gale_buffer_printf(out, "%c%u", separator, port);
}

static void add_protocol(gale_buffer *out, const struct watch_key *key)
{
	static const gale_field field = { "proto", GALE_U8, .meaning = GALE_PROTOCOL };
	if (key->folded & WATCH_PROTO)
		gale_buffer_add_char(out, '*');
	else if (!gale_format_meaning(out, &field, &key->proto))
		gale_buffer_printf(out, "proto-%u", key->proto);
}

static void label_group(const struct watch_view *view, enum watch_grouping grouping,
			const struct watch_key *key, struct watch_label *label)
{
	GALE_AUTO_BUFFER gale_buffer near = { 0 }, far = { 0 };
	if (grouping == BY_FLOW || grouping == BY_PORT || grouping == BY_PROTO)
		add_protocol(&near, key);
	if (grouping == BY_FLOW)
		gale_buffer_add_char(&near, ' ');
	if (grouping == BY_PORT)
		add_port(&near, ' ', key->dport, key->folded & WATCH_DPORT);
	else if (grouping == BY_NETWORK && !key->folded)
		gale_buffer_printf(&near, "%s/%d", gale_show(GALE_IP, &key->src).text,
				   gale_ip_is4(&key->src) ? WATCH_NETWORK4 : WATCH_NETWORK6);
	else if (grouping != BY_PROTO)
		add_address(&near, view, &key->src, key->folded & WATCH_SRC,
			    key->sport || key->folded & WATCH_SPORT);
	if (grouping == BY_FLOW || grouping == BY_CONVERSATION) {
		add_port(&near, ':', key->sport, key->folded & WATCH_SPORT);
		add_address(&far, view, &key->dst, key->folded & WATCH_DST,
			    key->dport || key->folded & WATCH_DPORT);
		add_port(&far, ':', key->dport, key->folded & WATCH_DPORT);
	}
	snprintf(label->near, LABEL_MAX, "%s", gale_buffer_string(&near));
	snprintf(label->far, LABEL_MAX, "%s", gale_buffer_string(&far));
}

// Writes ASCII in exactly `width` columns. Addresses differ at both ends, so a cut is in the
// middle.
static void add_fitted(struct sheet *sheet, enum sheet_style style, const char *text, size_t width)
{
	const size_t size = strlen(text), head = width / 3;
	if (size <= width || width == 0)
		sheet_write(sheet, style, "%-*.*s", (int)width, (int)width, text);
	else
		sheet_write(sheet, style, "%.*s~%s", (int)head, text,
			    text + size - (width - head - 1));
}

// Loss comes first, so that no terminal is too narrow for it.
static void draw_title(const struct watch_view *view, struct sheet *sheet)
{
	const struct watch_input *input = &view->input;
	sheet_write(sheet,
		    view->paused     ? WARNING
		    : input->failure ? ALARM
				     : GOOD,
		    "%s", view->paused ? "paused" : input->state);
	sheet_write(sheet, input->lost ? ALARM : PLAIN, "  lost %s",
		    gale_human((double)input->lost, "").text);
	if (input->missed)
		sheet_write(sheet, ALARM, "  missed %s",
			    gale_human((double)input->missed, "").text);
	if (input->not_ip)
		sheet_write(sheet, PLAIN, "  not IP %s",
			    gale_human((double)input->not_ip, "").text);
	if (view->counts.time.ns) {
		const gale_shown time = gale_show(GALE_TIME, &view->counts.time);
		sheet_write(sheet, PLAIN, "  %.10s %.8s UTC  %s", time.text, time.text + 11,
			    show_uptime(view->counts.seconds).text);
	}
	sheet_write(sheet, STRONG, "  %.*s", LABEL_MAX, input->name);
	sheet_newline(sheet);
	if (input->failure) {
		sheet_write(sheet, ALARM, "%.*s", LABEL_MAX, input->failure);
		sheet_newline(sheet);
	}
}

// A narrow terminal loses the peak first, and then the longer periods.
static void draw_rates(struct sheet *sheet, const char *name, const struct watch_amounts *amounts,
		       enum watch_unit unit, const double *peak, size_t columns)
{
	static const char *const headings[] = { "2s", "10s", "40s" };
	const size_t room = MAX(columns / FIGURE_WIDTH, 3) - 2;
	const enum sheet_style style = amounts ? PLAIN : QUIET;
	sheet_write(sheet, QUIET, "%-8s", name);
	for (size_t i = 0; i < MIN(room, WATCH_PERIODS); i++)
		add_figure(sheet, style,
			   amounts ? show_rate(amounts->rate[i][unit], unit).text : headings[i]);
	if (room > WATCH_PERIODS)
		add_figure(sheet, style,
			   !amounts ? "peak"
			   : peak   ? show_rate(*peak, unit).text
				    : "");
	add_figure(sheet, style, amounts ? show_total(amounts, unit).text : "total");
	sheet_newline(sheet);
}

// One column for each second, with the latest on the right. A second that lost packets is red.
static void draw_history(const struct watch_view *view, struct sheet *sheet, size_t columns)
{
	static const char *const blocks[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const ascii[] = { " ", "_", ".", "-", ":", "=", "+", "*", "#" };
	const enum watch_unit unit = view->query.unit;
	const struct watch_second *history = view->counts.history;
	const size_t around = 8 + 5 + FIGURE_WIDTH, room = MAX(columns, around + 1) - around;
	const size_t count = MIN(MIN(room, WATCH_HISTORY / 2), (size_t)ceil(view->counts.seconds));
	uint64_t most = 0;
	for (size_t i = 0; i < count; i++)
		most = MAX(most, history[i].amount[unit]);
	sheet_write(sheet, QUIET, "history ");
	for (size_t i = count; i--;) {
		const size_t level =
			most ? (size_t)ceil(8 * (double)history[i].amount[unit] / (double)most) : 0;
		sheet_write(sheet, history[i].lossy ? ALARM : GOOD, "%s",
			    (view->unicode ? blocks : ascii)[level]);
	}
	if (count)
		sheet_write(sheet, QUIET, " max %s", show_rate((double)most, unit).text);
	sheet_newline(sheet);
}

static void draw_question(const struct watch_view *view, struct sheet *sheet, size_t columns)
{
	const struct watch_query *query = &view->query;
	if (!query->depth && !query->filter)
		return;
	draw_rates(sheet, "shown", &view->ranking.matched, query->unit, NULL, columns);
	sheet_write(sheet, QUIET, "only   ");
	for (size_t i = 0; i < query->depth; i++) {
		struct watch_label label;
		label_group(view, query->opened[i].grouping, &query->opened[i].key, &label);
		sheet_write(sheet, WARNING, "%s %s %.50s%s%.50s", i ? "," : "",
			    watch_grouping_names[query->opened[i].grouping], label.near,
			    label.far[0] ? " <=> " : "", label.far);
	}
	if (query->filter)
		sheet_write(sheet, WARNING, "%s %s", query->depth ? "," : "", view->filter);
	sheet_newline(sheet);
}

static void draw_header(const struct watch_view *view, struct sheet *sheet, size_t columns,
			bool roomy)
{
	static const char *const names[] = { "bits", "packets" };
	const struct watch_counts *counts = &view->counts;
	draw_title(view, sheet);
	if (roomy)
		draw_rates(sheet, "", NULL, WATCH_BYTES, NULL, columns);
	for (enum watch_unit unit = 0; unit < WATCH_UNITS; unit++)
		if (roomy || unit == view->query.unit)
			draw_rates(sheet, names[unit], &counts->all, unit, &counts->peak[unit],
				   columns);
	if (roomy)
		draw_history(view, sheet, columns);
	draw_question(view, sheet, columns);
	if (view->ranking.folded_share > 0 && roomy) {
		sheet_write(sheet, WARNING,
			    "Too many flows: %.2g%% of packets are in rows with *, and in no other",
			    MIN(99, 100 * view->ranking.folded_share));
		sheet_newline(sheet);
	}
	if (roomy)
		sheet_newline(sheet);
}

// Names get their room first, then as many figures as fit, and a bar takes what is left.
static struct watch_layout lay_out(const struct watch_view *view, struct watch_label *labels,
				   size_t count, size_t columns, bool two_lines)
{
	const enum watch_order order = view->query.order;
	const unsigned wanted[] = { order == SORT_KEY ? SORT_10S : order,
				    SORT_2S,
				    SORT_TOTAL,
				    SORT_10S,
				    OTHER_UNIT,
				    SORT_40S,
				    view->query.grouping == BY_FLOW ? SORT_40S : SORT_FLOWS };
	struct watch_layout layout = { two_lines };
	size_t room = MAX(columns, MARGIN + FIGURE_WIDTH + 1) - MARGIN;
	for (struct watch_label *label = labels; label < labels + count; label++) {
		const size_t near = strlen(label->near), far = strlen(label->far);
		const size_t figures = near + far > LONGEST_IPV4_FLOW ? FIGURES : 2;
		label->stacked = two_lines && far &&
				 near + ARROW_WIDTH + far + figures * FIGURE_WIDTH > room;
		if (label->stacked) {
			layout.stacked = MAX(layout.stacked, MAX(near, far));
		} else {
			layout.near = MAX(layout.near, near);
			layout.far = MAX(layout.far, far);
		}
	}
	const size_t arrow = two_lines || layout.far ? ARROW_WIDTH : 0;
	const size_t needed =
		MAX(MAX(layout.near + layout.far, layout.stacked) + arrow, LEAST_LABEL);
	for (size_t i = 0; i < GALE_COUNT(wanted); i++) {
		if (layout.shows[wanted[i]] || (i > 0 && room < needed + FIGURE_WIDTH))
			continue;
		layout.shows[wanted[i]] = true;
		room -= FIGURE_WIDTH;
	}
	layout.bar = room > needed + SHORTEST_BAR ? MIN(room - needed, LONGEST_BAR) : 0;
	layout.label = MIN(room - layout.bar, MAX(needed, LABEL_MAX / 2));
	const size_t names = MAX(layout.label, arrow) - arrow;
	if (layout.near + layout.far > names) {
		layout.far = MIN(layout.far, MAX(names / 2, names - MIN(layout.near, names)));
		layout.near = names - layout.far;
	}
	layout.stacked = MIN(layout.stacked, names);
	return layout;
}

static void draw_headings(const struct watch_view *view, struct sheet *sheet,
			  const struct watch_layout *layout)
{
	const struct watch_query *query = &view->query;
	GALE_AUTO_FREE char *title =
		gale_sprintf("%s%s (%s)", watch_grouping_names[query->grouping],
			     query->order == SORT_KEY ? " v" : "",
			     gale_human((double)view->ranking.all_groups, "").text);
	const int width = (int)(layout->label + layout->bar);
	sheet_write(sheet, HEADING, "%*s%-*.*s", MARGIN, "", width, width, title);
	for (unsigned figure = 0; figure < FIGURES; figure++) {
		const char *name = figure != OTHER_UNIT         ? watch_order_names[figure]
				   : query->unit == WATCH_BYTES ? "packets"
				   : query->order < SORT_TOTAL  ? "bits"
								: "bytes";
		const bool sorts = figure != OTHER_UNIT && figure == query->order;
		if (layout->shows[figure])
			sheet_write(sheet, HEADING, "%*s%s", FIGURE_WIDTH - (int)strlen(name),
				    sorts ? "v " : "", name);
	}
	sheet_newline(sheet);
}

// One line of a group: all of its traffic, or one direction.
struct watch_line {
	const char *near, *arrow, *far;
	struct watch_group group;
	bool stacked, first, selected;
};

static void draw_bar(const struct watch_view *view, struct sheet *sheet, size_t width, double share)
{
	const size_t filled = width ? (size_t)lround(MIN(share, 1) * (double)(width - 1)) : 0;
	for (size_t i = 0; i < width; i++)
		sheet_write(sheet, GOOD, "%s",
			    i == 0 || i > filled ? " "
			    : view->unicode      ? "■"
						 : "#");
}

static void draw_line(const struct watch_view *view, struct sheet *sheet,
		      const struct watch_layout *layout, const struct watch_line *line, double most)
{
	const struct watch_query *query = &view->query;
	const enum sheet_style style = line->selected ? STRONG : PLAIN;
	const size_t near = line->stacked ? layout->stacked : layout->near;
	const size_t arrow = MIN(strlen(line->arrow), layout->label - near);
	sheet_write(sheet, style, "%-*s", MARGIN, line->selected && line->first ? ">" : "");
	add_fitted(sheet, style, line->near, near);
	sheet_write(sheet, QUIET, "%.*s", (int)arrow, line->arrow);
	add_fitted(sheet, style, line->far, layout->label - near - arrow);
	draw_bar(view, sheet, layout->bar,
		 most > 0 ? watch_sorted_value(query, &line->group) / most : 0);

	const struct watch_amounts *amounts = &line->group.both;
	const enum watch_unit unit = query->unit, other = WATCH_UNITS - 1 - unit;
	for (unsigned figure = 0; figure < FIGURES; figure++) {
		gale_shown shown = { "" };
		if (figure < SORT_TOTAL)
			shown = show_rate(amounts->rate[figure][unit], unit);
		else if (figure == SORT_TOTAL)
			shown = show_total(amounts, unit);
		else if (figure == OTHER_UNIT)
			shown = query->order < SORT_TOTAL
					? show_rate(amounts->rate[query->order][other], other)
					: show_total(amounts, other);
		else if (line->first)
			shown = gale_human(line->group.flows, "");
		if (layout->shows[figure])
			add_figure(sheet, style, shown.text);
	}
	sheet_newline(sheet);
}

static void draw_group(const struct watch_view *view, struct sheet *sheet,
		       const struct watch_layout *layout, const struct watch_label *label,
		       size_t index, double most)
{
	const struct watch_group *group = &view->ranking.groups[index];
	const bool pair = label->far[0];
	struct watch_line line = {
		.near = label->near,
		.arrow = pair ? " <=> " : "",
		.far = label->stacked ? "" : label->far,
		.group = *group,
		.stacked = label->stacked,
		.first = true,
		.selected = index == watch_selected_index(view),
	};
	if (layout->two_lines) {
		line.arrow = pair ? "  => " : "  out";
		for (size_t unit = 0; unit < WATCH_UNITS; unit++) {
			line.group.both.total[unit] -= group->back.total[unit];
			for (size_t i = 0; i < WATCH_PERIODS; i++)
				line.group.both.rate[i][unit] -= group->back.rate[i][unit];
		}
		draw_line(view, sheet, layout, &line, most);
		line.near = label->stacked ? label->far : "";
		line.arrow = !pair ? "  in " : label->stacked ? "  => " : "  <= ";
		line.far = "";
		line.group = (struct watch_group){ .both = group->back };
		line.first = false;
	}
	draw_line(view, sheet, layout, &line, most);
}

size_t watch_selected_index(const struct watch_view *view)
{
	size_t index = view->has_selection ? 0 : view->ranking.count;
	while (index < view->ranking.count && memcmp(&view->ranking.groups[index].key,
						     &view->selected, sizeof(view->selected)) != 0)
		index++;
	return index;
}

static void scroll_to_selection(struct watch_view *view)
{
	const size_t count = view->ranking.count, index = watch_selected_index(view);
	if (index == count)
		view->first = 0;
	else if (index < view->first)
		view->first = index;
	else if (index >= view->first + view->page)
		view->first = index + 1 - view->page;
	view->first = MIN(view->first, count - MIN(count, view->page));
}

void watch_draw(struct watch_view *view, struct sheet *sheet, size_t columns, size_t lines)
{
	const struct watch_ranking *ranking = &view->ranking;
	draw_header(view, sheet, columns, lines == 0 || lines >= ROOMY_LINES);
	size_t used = 1; // the headings
	for (size_t i = 0; i < sheet->text.size; i++)
		used += sheet->text.data[i] == '\n';
	const bool two_lines = watch_has_directions(view->query.grouping) && !view->one_line;
	view->page =
		MAX(lines ? (MAX(lines, used) - used) / (two_lines ? 2 : 1) : ranking->count, 1);
	scroll_to_selection(view);

	const size_t count = MIN(ranking->count - view->first, view->page);
	GALE_AUTO_FREE struct watch_label *labels = gale_alloc(count + 1, sizeof(*labels));
	double most = 0;
	for (size_t i = 0; i < count; i++)
		label_group(view, view->query.grouping, &ranking->groups[view->first + i].key,
			    &labels[i]);
	for (size_t i = 0; i < ranking->count; i++)
		most = MAX(most, watch_sorted_value(&view->query, &ranking->groups[i]));
	const struct watch_layout layout = lay_out(view, labels, count, columns, two_lines);
	draw_headings(view, sheet, &layout);
	for (size_t i = 0; i < count; i++)
		draw_group(view, sheet, &layout, &labels[i], view->first + i, most);
}
