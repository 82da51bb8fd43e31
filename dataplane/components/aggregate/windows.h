// SPDX-License-Identifier: BSD-3-Clause
// Time is cut into panes, each one slide long and numbered from the epoch. A window is `span`
// panes, and is numbered by its last. Without a window, one pane holds all input until a flush.
//
// A pane is due to close once the watermark has passed it. Rows that arrive after that go to a
// separate late pane, which closes with the pane that the watermark is in when they arrive. So each
// late row is reported once, at a point that depends only on the input.
#pragma once

#include <sys/queue.h>

#include "aggregator.h"
#include "window_queue.h"

struct pane {
	struct period period;
	struct groups groups;
	gale_hold hold;
	STAILQ_ENTRY(pane) link;
	uint64_t keyless[];
};

STAILQ_HEAD(pane_list, pane);

// Returns a new, empty pane that is in no list, or NULL after aborting the run.
struct pane *pane_new(struct aggregator *self, struct period period);
void pane_free(struct aggregator *self, struct pane *pane);

// Closing is done in small steps, and this is where the next step resumes.
struct closing {
	struct pane *emitting; // is emitted once for each window from `window` to `last_window`
	int64_t window, last_window;
	struct pane *merging; // the pane in `kept` that is being merged into `merged`
	struct pane *merged;
	struct groups_cursor cursor;
	gale_coverage coverage; // of `window`; the first stage does not set it
	uint64_t expected_rows; // with count_empty: how many rows each key has if none is missing
};

// For the option `fill`. Time is counted here in the slides that have been emitted, so that neither
// a step back nor an outage makes keys expire.
struct window_fill {
	gale_table *keys; // `elapsed` as of each key's last window with rows; NULL at first
	uint64_t elapsed, elapsed_before; // with and without the window that is being emitted
	int64_t next; // the first window that is not filled yet; INT64_MIN if it is not known
	bool active; // the window that is being emitted is still to be filled
	gale_table_cursor cursor;
	gale_counter *unfilled;
};

// For the option `count_empty`: the time that the input's rows have spanned.
struct input_extent {
	int64_t from, to;
	uint64_t earlier; // for a total: the input's windows before time last stepped back
};

// The pane that is being saved: this open one or, after those, the one after `last_kept`.
struct windows_saving {
	size_t index;
	struct pane *last_kept;
};

struct windows {
	struct window_queue open; // the panes that still take rows
	struct pane_list kept; // closed panes that later sliding windows still need
	struct pane_list retired; // panes that wait to be freed
	struct closing closing;
	struct windows_saving saving;
	int64_t span; // panes in a window; 1 in the first stage, which emits single panes
	int64_t passed; // the pane that the watermark is in; earlier ones are due
	int64_t next_window; // the next window to emit; valid while there are kept panes
	int64_t reported; // all windows before this one have been emitted
	int64_t flushed; // the window that flushes have brought time to
	gale_account merge_account;
	gale_table_pool tables, merge_tables; // of closed panes and sliding windows, for the next
	gale_buffer holds;
	struct window_fill fill;
	struct input_extent extent;

	// Only the first stage uses these.
	size_t size_limit;
	bool evicting; // the limit was reached, so all panes are emitted, due or not
	uint64_t rows_in, keys_out; // input rows and resulting keys, since the last check_reduction
	uint64_t next_check, rows_at_check; // see check_growth
	size_t shedding; // how many more panes to emit, due or not, while new ones take the input
	uint64_t bypass; // how many more rows to forward without aggregating them
	gale_buffer bypass_states;
	gale_counter *bypassed;
};

// Adds `count` rows, from row `first` on, to the pane of a period. False if it aborted the run.
bool windows_add_to_pane(struct aggregator *self, struct period period,
			 const struct row_layout *from, const char *rows, unsigned first,
			 unsigned count);

void windows_keep(struct aggregator *self);

// Writes the window's start, and whether and by how much it is late, into output rows.
void windows_label(const struct aggregator *self, struct period period, int64_t window, char *rows,
		   unsigned count);

// Emits due windows until the task should yield. Returns true once none is left.
bool windows_close_due(struct aggregator *self);

gale_coverage windows_coverage(const struct aggregator *self, int64_t window);

// While a window is emitted, call these in turn: the second for all its states, and the third for
// as long as `fill.active` is set. That one writes keys and results, and may return 0 rows.
void fill_begin_window(struct aggregator *self, int64_t window);
void fill_note_keys(struct aggregator *self, const struct groups *groups, void *const *states,
		    unsigned count);
unsigned fill_write_some(struct aggregator *self, char *rows, unsigned room);

// Records when a key, in the table's format, last had rows. False if it aborted the run.
bool fill_note_key(struct aggregator *self, const void *key, uint64_t elapsed);

// Returns the next window to fill, or INT64_MAX if there is none that time has come to.
int64_t fill_next_window(struct aggregator *self, int64_t next_with_rows);

// For count_empty. The second returns how many windows of the input lie in one of this aggregate's.
void empty_note_rows(struct aggregator *self, const char *rows, unsigned count);
uint64_t empty_expected_rows(const struct aggregator *self, int64_t window);
