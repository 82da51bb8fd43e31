// SPDX-License-Identifier: BSD-3-Clause
// The state of one task of the `top` bolt, which only that task's callbacks use.
#pragma once

#include <gale/gale.h>

#include "layout.h"
#include "ranking.h"
#include "window_queue.h"

enum { ROWS_A_STEP = 32 }; // between calls of gale_should_yield

struct top_options {
	gale_list by, per;
	int64_t n;
	bool smallest, ties;
	const char *rank, *window, *start, *time_zone;

	struct periods periods;
	const char *meaning; // of its saved rows
};

struct top_window {
	struct ranking all; // without `per`
	gale_table *rankings; // with `per`: a ranking for each key
	gale_arena arena;
	int64_t due;
	bool warned; // that the budget is used up
	gale_hold hold;
};

// Closing is done in small steps, and this is where the next step resumes.
struct top_closing {
	struct top_window *window;
	gale_table_cursor cursor;
	struct ranking *ranking; // NULL once all rows are out, and only memory remains to be freed
	unsigned prefetched; // how many of the rankings after it
	const void *last_row;
	uint64_t emitted, rank; // of this ranking, and of last_row
};

// Saving is resumed in the same way. A saved row follows the period of its window.
struct top_saving {
	size_t window, row;
	gale_table_cursor cursor;
	struct ranking *ranking;
};

struct top {
	struct rank_order order;
	const gale_field *time, *late, *behind, *rank, *start; // or NULL
	struct periods periods; // one nanosecond long if the input has windows of its own
	struct key_layout key;
	struct row_layout input, saved;
	gale_schema saved_schema;
	gale_buffer key_buffer;
	size_t limit;
	bool live, tracked;

	gale_account account;
	struct window_queue open;
	int64_t passed, passed_before; // windows before this one are due; and its previous value
	int64_t flushed; // the window that flushes have brought time to
	struct top_closing closing;
	struct top_saving saving;
	bool loading; // the budget may be overdrawn, so that no row is lost that had room before
	gale_counter *left_out;
};

// Adds up to BURST rows of one period, from row `first` on. Returns false if it aborted the run.
bool top_add_rows(gale_task *task, struct period period, const struct row_layout *from,
		  const char *rows, unsigned first, unsigned count);

// Returns the ranking after `last`, or the first for NULL and a zeroed cursor.
struct ranking *top_next_ranking(struct top_window *window, gale_table_cursor *cursor,
				 const struct ranking *last);

void top_keep_state(gale_task *task); // call it from prepare
