// SPDX-License-Identifier: BSD-3-Clause
// Time is cut into panes, each a slide long and numbered from the epoch. A window is `span` panes,
// and is known here by its last. Without a window, all input is in one pane that only a flush ends.
//
// A pane is due when the watermark has passed it. Rows that come after that go to a late pane for
// the same time, which is due with the one that the watermark is then in. So a late row is
// reported once, at a point that depends on the input alone.
#pragma once

#include <sys/queue.h>

#include "agenda.h"
#include "aggregator.h"

struct pane {
	struct period period;
	struct groups groups;
	gale_hold hold;
	STAILQ_ENTRY(pane) link;
	uint64_t lone[];
};

STAILQ_HEAD(pane_list, pane);

// The open pane for a period, or a new one outside the agenda; NULL after an abort.
struct pane *pane_for(struct aggregator *self, struct period period);
struct pane *pane_new(struct aggregator *self, struct period period);
void pane_free(struct aggregator *self, struct pane *pane);

// What closing.c is in the middle of.
struct closing {
	struct pane *emitting; // as each window from `window` to `last_window`
	int64_t window, last_window;
	struct pane *merging; // one of `kept`, into `merged`
	struct pane *merged;
	struct groups_cursor cursor;
};

struct windows {
	struct agenda open; // the panes that still take rows
	struct pane_list kept; // due already, and part of sliding windows that are not
	struct pane_list spent; // to be freed
	struct closing closing;
	int64_t span; // 1 in the first stage, which passes on the panes themselves
	int64_t passed; // the watermark's pane: those before it are due
	int64_t next_window; // while there are kept panes
	int64_t reported; // the windows before this one are out
	gale_account merge_account;
	gale_buffer holds;

	// The first stage.
	size_t bound;
	bool emptying; // all panes are to go, due or not
	uint64_t taken, made; // rows, since it was last judged
	uint64_t bypass; // rows still to be passed on one for one
	gale_buffer bypass_states;
	gale_counter *bypassed;
};

// Writes which window or pane the output rows are of.
void windows_label(const struct aggregator *self, struct period period, int64_t window, char *rows,
		   unsigned count);

bool windows_close_due(struct aggregator *self);
