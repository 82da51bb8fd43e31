// SPDX-License-Identifier: BSD-3-Clause
// The table format of print: it gathers rows, and draws them when their table is complete.
#pragma once

#include <gale/sink.h>

#include "../aggregate/ranking.h"
#include "grid.h"

struct report_table {
	struct ranking ranking;
	gale_arena arena;
	uint64_t seen; // rows, including those that the ranking left out
	double total; // of the grid's `share` field, in all of those
};

struct report {
	gale_sink *sink;
	const gale_field *window; // or NULL
	bool streaming; // one endless table, drawn as its rows come
	struct grid grid;
	struct rank_order order; // without a ranked field, rows keep their order of arrival
	size_t limit; // the most rows in a table
	unsigned counted; // the rows add up to this many times the whole that shares are of
	gale_account account;
	gale_time start; // of the current window

	struct report_table current, late;
	gale_hold *holds; // of all the rows gathered
	size_t hold_count;
	bool drawn;
	// Some window has had more than one row. From then on each has a table of its own, and
	// until then they share one.
	bool apart;
};

// The rows of one call are of one window, and windows come in order, but for late rows. The report
// takes over the hold.
void report_add(struct report *report, const void *rows, size_t count, gale_hold hold);
double report_share_of(const struct report *report, const void *row); // its part of a total
void report_draw(struct report *report);
void report_watermark(struct report *report, gale_time time);
void report_free(struct report *report);
