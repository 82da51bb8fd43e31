// SPDX-License-Identifier: BSD-3-Clause
// What the keys of `gale watch` do, and the help and the footer that say so.
#include <sys/param.h>

#include <gale/memory.h>

#include "apps/cli/watch_view.h"

enum { CONTROL_U = 0x15, DELETE = 0x7f };

// The keys of each watch_grouping and of each watch_order.
static const char grouping_keys[] = "cfsdhwpr", order_keys[] = "12345a";

// What an opened row is broken down by.
static const enum watch_grouping finer[WATCH_GROUPINGS] = {
	[BY_CONVERSATION] = BY_FLOW, [BY_FLOW] = BY_FLOW,         [BY_SRC] = BY_DST,
	[BY_DST] = BY_SRC,           [BY_HOST] = BY_CONVERSATION, [BY_NETWORK] = BY_CONVERSATION,
	[BY_PORT] = BY_CONVERSATION, [BY_PROTO] = BY_PORT,
};

void watch_draw_help(struct sheet *sheet)
{
	static const char *const lines[][2] = {
		{ "Group by" },
		{ "c f", "conversation, flow" },
		{ "s d h", "source, destination, host" },
		{ "w p r", "network, port, protocol" },
		{ "Tab", "the next of these" },
		{ "Sort by" },
		{ "1 2 3", "the rate over 2s, 10s, 40s" },
		{ "4 5 a", "total, flows, address or port" },
		{ "Look closer" },
		{ "Up Down", "select a row; also j k PgUp PgDn" },
		{ "Enter", "open it" },
		{ "Esc", "go back; then drop the filter" },
		{ "/", "filter, such as: udp port 53," },
		{ "", "not 10.0.0.0/8, or dport > 1023" },
		{ "Show" },
		{ "b", "bits or packets" },
		{ "t", "each direction, or their sum" },
		{ "n", "host names, which asks DNS" },
		{ "Space", "pause; the counting goes on" },
		{ "q", "quit" },
	};
	for (size_t i = 0; i < GALE_COUNT(lines); i++) {
		sheet_write(sheet, lines[i][1] ? PLAIN : STRONG, lines[i][1] ? " %-8s%s" : "%s%s",
			    lines[i][0], lines[i][1] ?: "");
		sheet_newline(sheet);
	}
}

void watch_draw_footer(const struct watch_view *view, struct sheet *sheet, size_t columns)
{
	const size_t typed = strlen(view->typed), room = MAX(columns, 12) - strlen("filter: _");
	if (view->complaint)
		sheet_write(sheet, ALARM, "%.*s", (int)strcspn(view->complaint, "\n"),
			    view->complaint);
	else if (view->typing)
		sheet_write(sheet, STRONG, "filter: %s_", view->typed + typed - MIN(typed, room));
	else if (view->helping)
		sheet_write(sheet, QUIET, "Up and Down scroll; other keys go back");
	else if (*screen_message())
		sheet_write(sheet, WARNING, "? help  %.400s", screen_message());
	else
		sheet_write(
			sheet, QUIET,
			"? help  q quit  Tab group  1-5 sort  / filter  Enter open  %s  Space %s",
			"Esc back", view->paused ? "go on" : "pause");
}

static bool is_enter(int key)
{
	return key == '\n' || key == '\r' || key == KEY_ENTER;
}

static bool is_backspace(int key)
{
	return key == KEY_BACKSPACE || key == '\b' || key == DELETE;
}

// A filter that is refused stays to be corrected.
static void set_filter(struct watch_view *view, const char *text)
{
	const bool blank = !text[strspn(text, " ")];
	gale_expr *filter = blank ? NULL : watch_compile_filter(text, &view->complaint);
	if (!blank && !filter)
		return;
	gale_expr_free(view->query.filter);
	view->query.filter = filter;
	snprintf(view->filter, sizeof(view->filter), "%s", blank ? "" : text);
	view->typing = false;
	view->stale = true;
}

static void type_key(struct watch_view *view, int key)
{
	const size_t size = strlen(view->typed);
	if (is_enter(key)) {
		set_filter(view, view->typed);
	} else if (key == SCREEN_ESCAPE) {
		view->typing = false;
	} else if (key == CONTROL_U) {
		view->typed[0] = '\0';
	} else if (is_backspace(key)) {
		view->typed[size - (size > 0)] = '\0';
	} else if (key >= ' ' && key < DELETE && size + 1 < sizeof(view->typed)) {
		view->typed[size] = (char)key;
		view->typed[size + 1] = '\0';
	}
}

// How many rows a key moves down, or 0.
static long rows_moved(int key, long page)
{
	return (key == KEY_DOWN || key == 'j') - (key == KEY_UP || key == 'k') +
	       ((key == KEY_NPAGE) - (key == KEY_PPAGE)) * page +
	       ((key == KEY_END) - (key == KEY_HOME)) * (long)WATCH_LISTED;
}

// Above the first row there is no selection, so that the view stays at the top of the ranking.
static void move_selection(struct watch_view *view, long rows)
{
	const long count = (long)view->ranking.count, index = (long)watch_selected_index(view);
	const long to = MIN((index == count ? -1 : index) + rows, count - 1);
	view->has_selection = to >= 0;
	if (view->has_selection)
		view->selected = view->ranking.groups[to].key;
}

static void regroup(struct watch_view *view, enum watch_grouping grouping)
{
	view->query.grouping = grouping;
	view->has_selection = false;
	view->stale = true;
}

// Without a selection, this opens the first row.
static void open_row(struct watch_view *view)
{
	struct watch_query *query = &view->query;
	const size_t count = view->ranking.count, index = watch_selected_index(view);
	if (count == 0 || query->depth == WATCH_DEEPEST ||
	    (query->depth && query->opened[query->depth - 1].grouping == query->grouping &&
	     count == 1))
		return;
	query->opened[query->depth++] =
		(struct watch_scope){ query->grouping, view->ranking.groups[index % count].key };
	regroup(view, finer[query->grouping]);
}

static void go_back(struct watch_view *view)
{
	struct watch_query *query = &view->query;
	if (query->depth == 0) {
		view->has_selection = false;
		set_filter(view, "");
		return;
	}
	const struct watch_scope *scope = &query->opened[--query->depth];
	regroup(view, scope->grouping);
	view->selected = scope->key;
	view->has_selection = true;
}

static void press_letter(struct watch_view *view, char key)
{
	struct watch_query *query = &view->query;
	if (strchr(grouping_keys, key)) {
		regroup(view, (enum watch_grouping)(strchr(grouping_keys, key) - grouping_keys));
	} else if (strchr(order_keys, key)) {
		query->order = (enum watch_order)(strchr(order_keys, key) - order_keys);
		view->stale = true;
	} else if (key == 'b') {
		query->unit = WATCH_UNITS - 1 - query->unit;
		view->stale = true;
	} else if (key == '/' || key == 'l') {
		memcpy(view->typed, view->filter, sizeof(view->typed));
		view->typing = true;
	}
	view->one_line ^= key == 't';
	view->names ^= key == 'n';
	view->paused ^= key == ' ' || key == 'P';
}

bool watch_press(struct watch_view *view, int key)
{
	if (key == KEY_RESIZE)
		return true;
	free(view->complaint);
	view->complaint = NULL;
	const long rows = rows_moved(key, (long)view->page);
	if (view->typing) {
		type_key(view, key);
	} else if (view->helping) {
		view->helping = rows != 0;
		view->corner.row = rows ? view->corner.row + (int)rows : 0;
	} else if (key == 'q') {
		return false;
	} else if (rows) {
		move_selection(view, rows);
	} else if (key == '?' || key == KEY_F(1)) {
		view->helping = true;
	} else if (key == '\t' || key == KEY_BTAB) {
		regroup(view, (view->query.grouping + (key == '\t' ? 1 : WATCH_GROUPINGS - 1)) %
				      WATCH_GROUPINGS);
	} else if (is_enter(key) || key == KEY_RIGHT) {
		open_row(view);
	} else if (key == SCREEN_ESCAPE || key == KEY_LEFT || is_backspace(key)) {
		go_back(view);
	} else if (key >= ' ' && key < DELETE) {
		press_letter(view, (char)key);
	}
	return true;
}
