// SPDX-License-Identifier: BSD-3-Clause
// Creates panes and sorts rows into them. The first stage also measures whether pre-aggregating
// reduces the rows, and forwards them directly if it does not.
#include "windows.h"

#include <stdlib.h>
#include <sys/param.h>

#include "times.h"

enum {
	// A first-stage task may use the first size, or the second once it removes an eighth of
	// the rows, since equally likely keys then fit. All its tasks together never use more than
	// an eighth of the budget.
	FIRST_STAGE_BYTES = 32 << 20,
	FIRST_STAGE_MAX_BYTES = 128 << 20,
	// The reduction is measured over at least this many rows. If it is under a third, adding
	// the keys costs more than it saves, so the stage is bypassed for BYPASS_TIMES as many rows
	// and then measured again.
	TRIAL_ROWS = 64 << 10,
	BYPASS_TIMES = 16,
	FIRST_GROWTH_CHECK = 12 << 10, // keys; twice as many still fit a core's own caches
	TABLE_BYTES = 256, // roughly what an empty table takes
	POOL_PART = 32, // of the budget, that a stage's emptied tables may keep
};

static size_t pane_cost(const struct aggregator *self)
{
	return sizeof(struct pane) + self->state_size + WINDOW_QUEUE_ITEM_BYTES +
	       (self->key.count ? TABLE_BYTES : 0);
}

static struct pane *abort_over_budget(struct aggregator *self)
{
	gale_abort_over_budget(self->task, "use longer windows");
	return NULL;
}

struct pane *pane_new(struct aggregator *self, struct period period)
{
	// A live run needs a pane even to count overflow, so it may overdraw for one. That stops at
	// the size of the whole budget, which only a source with scattered times can reach.
	gale_account *account = &self->key_account;
	bool overdraw = account->overdraw;
	account->overdraw |= self->plan->overflow && account->used < gale_budget(self->task);
	bool granted = gale_charge(account, pane_cost(self));
	account->overdraw = overdraw;
	if (!granted)
		return abort_over_budget(self);
	struct pane *pane = gale_alloc(1, sizeof(*pane) + self->state_size);
	pane->period = period;
	pane->groups = groups_new(self, pane->keyless);
	return pane;
}

void pane_free(struct aggregator *self, struct pane *pane)
{
	if (!pane)
		return;
	pane->groups.pool = NULL;
	while (!groups_dismantle(&pane->groups))
		;
	gale_refund(&self->key_account, pane_cost(self));
	free(pane);
}

// Finds or opens the pane for a period. Returns NULL after aborting the run.
static struct pane *pane_for(struct aggregator *self, struct period period)
{
	struct window_queue *open = &self->windows->open;
	struct pane *pane = window_queue_find(open, period);
	if (pane || !(pane = pane_new(self, period)))
		return pane;
	// A late pane has few keys, and would make a pooled table shrink.
	if ((self->plan->windowed || self->first_stage) && !period.late)
		pane->groups.pool = &self->windows->tables;
	if (window_queue_add(open, period, pane))
		return pane;
	pane_free(self, pane);
	return abort_over_budget(self);
}

static size_t cap_to_budget(gale_task *task, size_t bytes)
{
	return MIN(bytes, gale_budget(task) / 8 / gale_task_count(task));
}

static gale_table_pool pool_on(const struct aggregator *self, gale_account *account)
{
	return (gale_table_pool){ account, table_key_size(&self->key), self->state_size,
				  gale_budget(self->task) / POOL_PART /
					  gale_task_count(self->task) };
}

static void open_windows(struct aggregator *self)
{
	gale_task *task = self->task;
	struct windows *windows = self->windows = gale_alloc(1, sizeof(*windows));
	*windows = (struct windows){
		.kept = STAILQ_HEAD_INITIALIZER(windows->kept),
		.retired = STAILQ_HEAD_INITIALIZER(windows->retired),
		.span = self->first_stage ? 1 : self->plan->periods.span,
		.passed = INT64_MIN,
		.reported = INT64_MIN,
		.flushed = INT64_MIN,
		.merge_account = { task },
		.tables = pool_on(self, &self->key_account),
		.merge_tables = pool_on(self, &windows->merge_account),
		.fill = { .next = INT64_MIN,
			  .unfilled = self->plan->fill && !self->first_stage
					      ? gale_counter_new(task, "unfilled")
					      : NULL },
		.extent = { INT64_MAX, INT64_MIN },
		.next_check = FIRST_GROWTH_CHECK,
		.size_limit = cap_to_budget(task, FIRST_STAGE_BYTES),
		.bypassed = self->first_stage ? gale_counter_new(task, "bypassed") : NULL,
	};
	self->resolution = self->plan->periods.length;
	windows_keep(self);
}

static void close_windows(struct aggregator *self)
{
	struct windows *windows = self->windows;
	for (size_t i = 0; i < windows->open.count; i++)
		pane_free(self, windows->open.heap[i].item);
	STAILQ_CONCAT(&windows->retired, &windows->kept);
	for (struct pane *pane; (pane = STAILQ_FIRST(&windows->retired));) {
		STAILQ_REMOVE_HEAD(&windows->retired, link);
		pane_free(self, pane);
	}
	pane_free(self, windows->closing.emitting ?: windows->closing.merged);
	while (!gale_table_pool_dismantle(&windows->tables) ||
	       !gale_table_pool_dismantle(&windows->merge_tables))
		;
	window_queue_free(&windows->open);
	gale_table_free(windows->fill.keys);
	gale_buffer_free(&windows->holds);
	gale_buffer_free(&windows->bypass_states);
	free(windows);
}

static void restart_windows(struct aggregator *self)
{
	self->windows->passed = self->windows->reported = self->windows->flushed = INT64_MIN;
	self->windows->fill.next = INT64_MIN;
	const bool counts_all = self->plan->count_empty && !self->plan->windowed;
	self->windows->extent =
		(struct input_extent){ INT64_MAX, INT64_MIN,
				       counts_all ? empty_expected_rows(self, 0) : 0 };
}

static bool advance_windows(struct aggregator *self)
{
	if (!self->plan->windowed)
		return false;
	int64_t before = self->windows->passed;
	self->windows->passed = periods_find(&self->plan->periods, self->watermark);
	return self->windows->passed > before;
}

static bool windows_are_behind(const struct aggregator *self)
{
	return self->windows->reported <
	       periods_find(&self->plan->periods, self->previous_watermark);
}

// Nearly all rows are on time and in the pane of the row before, which takes few instructions to
// check. Returns how many of the first rows are, in whole groups.
static unsigned count_on_time(const char *times, const char *behinds, uint64_t keep_behind,
			      size_t stride, unsigned count, uint64_t start, uint64_t length)
{
	enum { GROUP = 5 };
	unsigned done = 0;
	for (; done + GROUP <= count; done += GROUP) {
		uint64_t any_behind = 0;
		for (size_t i = 0; i < GROUP; i++) {
			if (__builtin_expect(
				    *(const uint64_t *)(times + i * stride) - start >= length, 0))
				return done;
			any_behind |= *(const uint64_t *)(behinds + i * stride);
		}
		if (any_behind & keep_behind)
			break;
		times += GROUP * stride;
		behinds += GROUP * stride;
	}
	return done;
}

// Finds the period of the first row, and returns how many consecutive rows share it.
static unsigned find_run(const struct aggregator *self, const char *rows, unsigned count,
			 struct period *period)
{
	const struct row_layout *input = &self->input;
	const struct periods *periods = &self->plan->periods;
	const int64_t slide = periods->length, passed = self->windows->passed;
	if (!slide || self->by_clock) {
		*period = (struct period){ .due = slide ? passed : 0, .index = slide ? passed : 0 };
		return count;
	}
	const size_t stride = input->stride;
	const char *times = rows + input->time;
	const char *behinds = input->behind == ABSENT ? times : rows + input->behind;
	const uint64_t keep_behind = input->behind == ABSENT ? 0 : UINT64_MAX;

	int64_t time = *(const int64_t *)times, index = periods_find(periods, time);
	uint64_t behind = *(const uint64_t *)behinds & keep_behind;
	int64_t arrival = behind ? periods_find(periods, time_after(time, behind)) : index;
	int64_t due = MAX(arrival, passed);
	*period = (struct period){ .due = due, .late = due > index, .index = index };

	// A row joins the run if its time is in the same pane as the first row's, and it arrived in
	// the same pane too or both arrived before the watermark's pane.
	const uint64_t start = (uint64_t)periods_start(periods, index);
	const uint64_t length = (uint64_t)periods_end(periods, index) - start;
	const uint64_t earliest = due > passed ? (uint64_t)periods_start(periods, due) : start;
	const uint64_t width = (uint64_t)periods_end(periods, due) - earliest;
	unsigned run = period->late
			       ? 1
			       : 1 + count_on_time(times + stride, behinds + stride, keep_behind,
						   stride, count - 1, start, length);
	for (; run < count; run++) {
		uint64_t next = *(const uint64_t *)(times + run * stride);
		behind = *(const uint64_t *)(behinds + run * stride) & keep_behind;
		if (next - start >= length || next + behind - earliest >= width)
			break;
	}
	return run;
}

void windows_label(const struct aggregator *self, struct period period, int64_t window, char *rows,
		   unsigned count)
{
	const struct row_layout *to = &self->output;
	const struct periods *periods = &self->plan->periods;
	int64_t start = periods_start(periods, window - self->windows->span + 1);
	int64_t arrival = periods_start(periods, period.due - self->windows->span + 1);
	uint64_t behind = period.late ? (uint64_t)arrival - (uint64_t)start : 0;
	write_constant(to, to->time, &start, sizeof(start), rows, count);
	write_constant(to, to->behind, &behind, sizeof(behind), rows, count);
	write_constant(to, to->late, &(bool){ period.late }, sizeof(bool), rows, count);
}

// Turns each input row into one partial row. Only a pick with views allocates memory for one row.
static void bypass_rows(struct aggregator *self, struct period period, const char *rows,
			unsigned first, unsigned count)
{
	const struct row_layout *from = &self->input, *to = &self->output;
	char *memory =
		gale_buffer_room(&self->windows->bypass_states, (size_t)count * self->state_size);
	memset(memory, 0, (size_t)count * self->state_size);
	struct groups none = groups_new(self, NULL);
	gale_out out = gale_out_begin(self->task, 0);
	for (unsigned burst, end = first + count; first < end; first += burst) {
		char *partials = gale_out_rows(&out, &burst);
		burst = MIN(MIN(burst, BURST), end - first);
		const char *source = rows + first * from->stride;
		void *states[BURST];
		for (unsigned i = 0; i < burst; i++, memory += self->state_size) {
			states[i] = memory;
			gale_out_commit(&out, first + i, 1);
		}
		groups_fold(self, &none, from, source, burst, states);
		keys_copy(&self->key, from, source, burst, to, partials);
		write_values(self->plan, states, burst, to, partials);
		windows_label(self, period, period.index, partials, burst);
		for (unsigned i = 0; to->overflow != ABSENT && i < burst; i++)
			partials[i * to->stride + to->overflow] =
				(char)(from->overflow != ABSENT &&
				       source[i * from->stride + from->overflow]);
	}
	gale_out_end(&out);
	gale_arena_clear(&none.sketches);
	self->windows->bypass -= MIN(self->windows->bypass, count);
	gale_count(self->windows->bypassed, count);
}

static size_t key_count(const struct groups *groups)
{
	return groups->keyless_in_use + (groups->table ? gale_table_count(groups->table) : 0);
}

static void restart_measuring(struct windows *windows)
{
	windows->rows_in = windows->keys_out = windows->rows_at_check = 0;
	windows->next_check = FIRST_GROWTH_CHECK;
}

// Most flows are short. Where twice the keys have taken hardly more than twice the rows, the older
// keys get no more rows, so a small table that is emitted often reduces as well as a large one.
// Equally likely keys look the same at first, but only while a key has under 1.25 rows.
static void check_growth(struct aggregator *self)
{
	struct windows *windows = self->windows;
	if (windows->keys_out < windows->next_check)
		return;
	const bool levelled = 4 * windows->rows_in < 9 * windows->rows_at_check;
	windows->rows_at_check = windows->rows_in;
	windows->next_check *= 2;
	if (!levelled || 3 * windows->rows_in < 4 * windows->keys_out)
		return;
	windows->shedding = windows->open.count;
	restart_measuring(windows);
	gale_wake(self->task);
}

// A pane's first rows nearly all have new keys, so the reduction is only meaningful once memory is
// full or the pane is over.
static void check_reduction(struct aggregator *self, bool pane_is_over)
{
	struct windows *windows = self->windows;
	const size_t used =
		self->key_account.used + self->sketch_account.used - windows->tables.bytes;
	if (used > windows->size_limit && 8 * windows->keys_out < 7 * windows->rows_in)
		windows->size_limit = cap_to_budget(self->task, FIRST_STAGE_MAX_BYTES);
	const bool full = used > windows->size_limit || gale_is_overdrawn(&self->key_account) ||
			  gale_is_overdrawn(&self->sketch_account);
	if (full) {
		windows->evicting = true;
		gale_wake(self->task);
	}
	if (!full && !(pane_is_over && windows->rows_in >= TRIAL_ROWS))
		return;
	if (3 * windows->keys_out > 2 * windows->rows_in)
		windows->bypass = BYPASS_TIMES * MIN(windows->rows_in, 4 * TRIAL_ROWS);
	restart_measuring(windows);
}

bool windows_add_to_pane(struct aggregator *self, struct period period,
			 const struct row_layout *from, const char *rows, unsigned first,
			 unsigned count)
{
	struct windows *windows = self->windows;
	size_t open_before = windows->open.count;
	struct pane *pane = pane_for(self, period);
	if (!pane)
		return false;
	if (self->tracked) {
		gale_hold_rows(self->task, &pane->hold, first, count);
		gale_hold_patiently(self->task, pane->hold);
	}
	if (self->first_stage && windows->open.count > open_before)
		check_reduction(self, true);
	size_t before = self->first_stage ? key_count(&pane->groups) : 0;
	if (!groups_add(self, &pane->groups, from, rows + first * from->stride, count))
		return false;
	if (self->first_stage) {
		windows->rows_in += count;
		windows->keys_out += key_count(&pane->groups) - before;
		check_reduction(self, false);
		check_growth(self);
	}
	return true;
}

static bool add_to_windows(struct aggregator *self, const char *rows, unsigned count)
{
	if (self->plan->count_empty)
		empty_note_rows(self, rows, count);
	for (unsigned run, first = 0; first < count; first += run) {
		struct period period;
		run = find_run(self, rows + first * self->input.stride, count - first, &period);
		if (period.late && self->input.form == USER_ROWS)
			gale_count(self->late_rows, run);
		if (self->windows->bypass || self->windows->evicting)
			bypass_rows(self, period, rows, first, run);
		else if (!windows_add_to_pane(self, period, &self->input, rows, first, run))
			return false;
	}
	return true;
}

const struct aggregate_mode windows_mode = {
	.open = open_windows,
	.close = close_windows,
	.add = add_to_windows,
	.advance = advance_windows,
	.work = windows_close_due,
	.is_behind = windows_are_behind,
	.restart = restart_windows,
};
