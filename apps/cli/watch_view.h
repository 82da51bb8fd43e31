// SPDX-License-Identifier: BSD-3-Clause
// The state of `gale watch`'s view, which belongs to the view's thread. watch_view.c draws it, and
// watch_keys.c changes it.
#pragma once

#include "apps/cli/screen.h"
#include "apps/cli/watch_groups.h"

enum { WATCH_LISTED = 500, WATCH_FILTER_MAX = 200 };

// What the run says about its input.
struct watch_input {
	const char *name;
	const char *state; // such as "live" or "ended"
	const char *failure; // or NULL
	uint64_t lost, not_ip; // packets
	uint64_t missed; // flow records or datagrams, by the exporters' sequence numbers
};

struct watch_view {
	struct watch_input input;
	struct watch_counts counts;
	struct watch_query query;
	struct watch_ranking ranking;
	bool stale; // the ranking is not that of these counts and this query

	bool unicode, names, one_line, paused, helping;
	struct screen_corner corner; // only the help scrolls in this way

	// The selection follows its group through the ranking.
	bool has_selection;
	struct watch_key selected;
	size_t first, page; // the index of the first group on the screen, and how many fit

	char filter[WATCH_FILTER_MAX], typed[WATCH_FILTER_MAX];
	bool typing;
	char *complaint; // about what was typed, or NULL
};

// Lists as many groups as fit in `lines`, or with 0 all that are ranked.
void watch_draw(struct watch_view *view, struct sheet *sheet, size_t columns, size_t lines);

size_t watch_selected_index(const struct watch_view *view); // the ranking's count if there is none

bool watch_press(struct watch_view *view, int key); // false to quit
void watch_draw_help(struct sheet *sheet);
void watch_draw_footer(const struct watch_view *view, struct sheet *sheet, size_t columns);
