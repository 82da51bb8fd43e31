// SPDX-License-Identifier: BSD-3-Clause
// Closes the windows that are due, in steps of a few microseconds, so that new input and the
// lcore's other tasks are served meanwhile. A tumbling window or a late pane is emitted directly. A
// sliding window is first merged from the kept panes.
#include <sys/param.h>

#include "times.h"
#include "windows.h"

// Each step returns its cost in rows, and the clock is read only when enough cost has added up.
enum { STEP_COST = 4, BYTES_FREED_PER_ROW = 1024, KEYS_CLEARED_PER_ROW = 32 };

// Whether the table of a pane that is emitted now will serve a later one.
static bool keeps_tables(const struct aggregator *self)
{
	return !self->flushing && !self->windows->evicting;
}

static void retire(struct aggregator *self, struct pane *pane, gale_out *out)
{
	// Rows that point into the pane, or are anchored to its hold, must be sent before it goes.
	if (self->tracked || self->plan->lends_views || self->first_stage)
		gale_out_end(out);
	gale_ack(self->task, pane->hold);
	if (!keeps_tables(self))
		pane->groups.pool = NULL;
	STAILQ_INSERT_TAIL(&self->windows->retired, pane, link);
}

static size_t bytes_in_use(const struct aggregator *self)
{
	return self->key_account.used + self->sketch_account.used +
	       self->windows->merge_account.used;
}

static unsigned free_some(struct aggregator *self)
{
	struct pane_list *retired = &self->windows->retired;
	struct pane *pane = STAILQ_FIRST(retired);
	size_t before = bytes_in_use(self);
	const size_t keys = pane->groups.table ? gale_table_count(pane->groups.table) : 0;
	if (!groups_dismantle(&pane->groups))
		return BURST;
	STAILQ_REMOVE_HEAD(retired, link);
	pane_free(self, pane);
	return keys / KEYS_CLEARED_PER_ROW + (before - bytes_in_use(self)) / BYTES_FREED_PER_ROW;
}

static int64_t last_window_of(const struct windows *windows, const struct pane *pane)
{
	return pane->period.index + windows->span - 1;
}

// Keeps a closed pane if a later sliding window includes it, and otherwise retires it.
static void keep_or_retire(struct aggregator *self, struct pane *pane, gale_out *out)
{
	struct windows *windows = self->windows;
	if (windows->span > 1 && last_window_of(windows, pane) >= pane->period.due)
		STAILQ_INSERT_TAIL(&windows->kept, pane, link);
	else
		retire(self, pane, out);
}

static void finish_sliding_window(struct aggregator *self, gale_out *out)
{
	struct windows *windows = self->windows;
	retire(self, windows->closing.merged, out);
	windows->closing.merged = NULL;
	windows->next_window++;

	struct pane_list all = STAILQ_HEAD_INITIALIZER(all);
	STAILQ_CONCAT(&all, &windows->kept);
	for (struct pane *pane; (pane = STAILQ_FIRST(&all));) {
		STAILQ_REMOVE_HEAD(&all, link);
		pane->period.due = windows->next_window;
		keep_or_retire(self, pane, out);
	}
}

static gale_anchor anchor_of(struct aggregator *self, const struct pane *pane)
{
	struct windows *windows = self->windows;
	if (!self->tracked)
		return GALE_UNANCHORED;
	if (pane != windows->closing.merged)
		return gale_anchor_to(self->task, &pane->hold, 1);
	windows->holds.size = 0;
	STAILQ_FOREACH(pane, &windows->kept, link)
		gale_buffer_add(&windows->holds, &pane->hold, sizeof(pane->hold));
	return gale_anchor_to(self->task, (const gale_hold *)windows->holds.data,
			      windows->holds.size / sizeof(gale_hold));
}

gale_coverage windows_coverage(const struct aggregator *self, int64_t window)
{
	const struct periods *periods = &self->plan->periods;
	if (self->plan->windowed)
		return gale_coverage_of(
			self->task,
			(gale_time){ periods_start(periods, window - self->windows->span + 1) },
			(gale_time){ periods_end(periods, window) });
	const gale_coverage all =
		gale_coverage_of(self->task, (gale_time){ INT64_MIN }, (gale_time){ INT64_MAX });
	return (gale_coverage){ .lossy = all.lossy };
}

static void start_window(struct aggregator *self, int64_t window)
{
	struct closing *closing = &self->windows->closing;
	const bool late = closing->emitting->period.late;
	closing->window = window;
	closing->cursor = (struct groups_cursor){ 0 };
	if (self->first_stage)
		return;
	const struct periods *periods = &self->plan->periods;
	closing->coverage = windows_coverage(self, window);
	self->output.rate_ns = (double)closing->coverage.covered
				       ?: (double)periods->length * (double)periods->span;
	closing->expected_rows =
		self->plan->count_empty && !late ? empty_expected_rows(self, window) : 0;
	if (self->plan->fill && !late)
		fill_begin_window(self, window);
}

static void add_missing_rows(struct aggregator *self, struct groups *groups, void *state)
{
	const uint64_t expected = self->windows->closing.expected_rows;
	const uint64_t rows = *(const uint64_t *)((char *)state + self->plan->row_count->offset);
	if (rows >= expected || (self->key.count && state == groups->keyless))
		return;
	groups->sketches.account->overdraw = true;
	fold_zeros(self->plan, state, expected - rows, &groups->sketches);
	groups->sketches.account->overdraw = false;
}

// Writes up to `room` result rows of the window that is being emitted. Sets *done after the last.
static unsigned write_results(struct aggregator *self, char *rows, unsigned room, bool *done)
{
	struct closing *closing = &self->windows->closing;
	struct groups *groups = &closing->emitting->groups;
	const bool fills = self->windows->fill.active;
	void *states[BURST];
	unsigned count = groups_walk(self, groups, &closing->cursor, states, room);
	*done = !count && !fills;
	if (count) {
		for (unsigned i = 0; closing->expected_rows && i < count; i++)
			add_missing_rows(self, groups, states[i]);
		if (fills)
			fill_note_keys(self, groups, states, count);
		groups_write(self, groups, states, count, &self->output, rows);
	} else if (fills) {
		count = fill_write_some(self, rows, room);
	}
	if (count)
		write_marks(&self->output, closing->coverage.partial, closing->coverage.lossy, rows,
			    count);
	return count;
}

static unsigned emit_some(struct aggregator *self, gale_out *out)
{
	struct closing *closing = &self->windows->closing;
	struct pane *pane = closing->emitting;
	unsigned room, count;
	char *rows = gale_out_rows(out, &room);
	room = MIN(room, aggregator_step(self));
	bool done;
	if (self->first_stage) {
		void *states[BURST];
		count = groups_export_some(self, &pane->groups, &closing->cursor, &self->output,
					   rows, states, room);
		done = !count;
	} else {
		count = write_results(self, rows, room, &done);
	}
	if (count) {
		windows_label(self, pane->period, closing->window, rows, count);
		gale_out_commit(out, anchor_of(self, pane), count);
	}
	if (!done)
		return count ?: room;
	if (self->flushing && !pane->period.late) {
		const int64_t after = window_after_flush(self->task, closing->window,
							 windows_coverage(self, closing->window));
		self->windows->flushed = MAX(self->windows->flushed, after);
	}
	if (closing->window < closing->last_window) {
		start_window(self, closing->window + 1);
		return 0;
	}
	closing->cursor = (struct groups_cursor){ 0 };
	closing->emitting = NULL;
	if (pane == closing->merged)
		finish_sliding_window(self, out);
	else
		keep_or_retire(self, pane, out);
	return 0;
}

static void start_emitting(struct aggregator *self, struct pane *pane, int64_t first, int64_t last)
{
	self->windows->closing.emitting = pane;
	self->windows->closing.last_window = last;
	start_window(self, first);
}

static unsigned merge_some(struct aggregator *self)
{
	struct windows *windows = self->windows;
	struct closing *closing = &windows->closing;
	const struct groups *groups = &closing->merging->groups;
	const unsigned room = aggregator_step(self);
	void *states[BURST];
	char *rows = gale_buffer_room(&self->row_buffer, room * self->partial.stride);
	const unsigned count = groups_export_some(self, groups, &closing->cursor, &self->partial,
						  rows, states, room);
	if (count) {
		groups_add(self, &closing->merged->groups, &self->partial, rows, count);
		return count;
	}
	closing->cursor = (struct groups_cursor){ 0 };
	closing->merging = STAILQ_NEXT(closing->merging, link);
	if (!closing->merging)
		start_emitting(self, closing->merged, windows->next_window, windows->next_window);
	return 0;
}

static bool start_merging(struct aggregator *self)
{
	struct windows *windows = self->windows;
	struct pane *merged = pane_new(self, (struct period){ 0 });
	if (!merged)
		return false;
	merged->groups.key_account = merged->groups.sketches.account = &windows->merge_account;
	merged->groups.pool = &windows->merge_tables;
	windows->closing.merged = merged;
	windows->closing.merging = STAILQ_FIRST(&windows->kept);
	if (!windows->closing.merging) // the window has only the zeros of `fill`
		start_emitting(self, merged, windows->next_window, windows->next_window);
	return true;
}

static void send_watermark(struct aggregator *self, gale_out *out)
{
	struct windows *windows = self->windows;
	gale_out_end(out);
	if (self->plan->windowed && windows->reported != INT64_MIN)
		gale_advance(self->task,
			     (gale_time){ periods_start(&self->plan->periods,
							windows->reported - windows->span + 1) });
}

// Starts to close the next pane or window. Returns false if none is due.
static bool start_next(struct aggregator *self, gale_out *out)
{
	struct windows *windows = self->windows;
	int64_t first_due = window_queue_first_due(&windows->open);
	int64_t next = STAILQ_EMPTY(&windows->kept) ? first_due : windows->next_window;
	if (windows->fill.keys)
		next = MIN(next, fill_next_window(self, next));
	const bool early = self->flushing || windows->evicting || windows->shedding;
	bool due = next < (early ? INT64_MAX : windows->passed);
	windows->shedding -= due ? windows->shedding > 0 : windows->shedding;
	// After a flush that only frees trees, more input may come, so it does not advance time.
	bool at_end = self->flushing && gale_flush_reason(self->task) != GALE_FLUSH_TREES;
	int64_t reached = at_end ? MAX(windows->passed, windows->flushed) : windows->passed;
	windows->reported = MAX(windows->reported, MIN(next, reached));
	if (!due)
		return windows->evicting = false;

	windows->next_window = next;
	if (first_due > next)
		return start_merging(self);
	struct pane *pane = window_queue_take_first(&windows->open);
	if (pane->period.late && !self->first_stage) {
		// The watermark goes first, so that an aggregate downstream sees the rows as late.
		send_watermark(self, out);
		start_emitting(self, pane, pane->period.index,
			       MIN(pane->period.due - 1, last_window_of(windows, pane)));
	} else if (windows->span == 1) {
		start_emitting(self, pane, pane->period.index, pane->period.index);
	} else {
		keep_or_retire(self, pane, out);
	}
	return true;
}

// The second stage grows as the first one's table is emitted, and so can use that memory again.
// No row that points into the table may be waiting to be sent.
static void release_emitted(struct aggregator *self)
{
	struct closing *closing = &self->windows->closing;
	struct pane *pane = closing->emitting;
	if (!self->first_stage || !pane || !pane->groups.table || keeps_tables(self))
		return;
	pane->groups.pool = NULL;
	gale_table_release_walked(pane->groups.table, closing->cursor.table);
}

bool windows_close_due(struct aggregator *self)
{
	struct windows *windows = self->windows;
	release_emitted(self);
	gale_out out = gale_out_begin(self->task, 0);
	bool more = true;
	for (unsigned cost = 0; more && !gale_out_blocked(&out); cost += STEP_COST) {
		if (cost >= aggregator_step(self)) {
			if (gale_should_yield(self->task))
				break;
			cost = 0;
		}
		if (!STAILQ_EMPTY(&windows->retired)) {
			cost += free_some(self);
		} else if (windows->closing.emitting) {
			cost += emit_some(self, &out);
		} else if (windows->closing.merging) {
			cost += merge_some(self);
		} else {
			more = start_next(self, &out);
		}
	}
	send_watermark(self, &out);
	return !more;
}
