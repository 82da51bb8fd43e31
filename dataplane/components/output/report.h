// SPDX-License-Identifier: BSD-3-Clause
// The table format of print: it gathers rows, and draws them when their table is complete.
#pragma once

#include "grid.h"
#include "outbox.h"
#include "ranking.h"

struct report {
	struct outbox *outbox;
	const gale_field *window; // each has a table of its own; or NULL
	bool streaming; // one endless table, drawn as its rows come
	struct grid grid;
	struct ranking current, late;

	gale_time start; // of the current window
	struct holds holds; // of all the rows gathered
	size_t used, reserved; // of the budget
	bool drawn;
};

// The rows of one call are of one window, and windows come in order, but for late rows.
void report_add(struct report *report, const void *rows, size_t count);
void report_draw(struct report *report);
void report_watermark(struct report *report, gale_time time);
void report_free(struct report *report);
