// SPDX-License-Identifier: BSD-3-Clause
// Sorts rows into panes. In the first stage it also decides whether they are worth keeping.
#include "windows.h"

#include <stdlib.h>
#include <sys/param.h>

#include "times.h"

enum {
	// The first stage keeps this much, and up to the most while it saves a quarter of the rows;
	// never, over all its tasks, more than an eighth of the budget.
	FIRST_STAGE_BYTES = 32 << 20,
	FIRST_STAGE_MOST = 128 << 20,
	// It is judged on this many rows. Unless it saved a fifth of them, it is bypassed for a
	// multiple of those and then tried again.
	TRIAL_ROWS = 64 << 10,
	BYPASS_TIMES = 16,
};

static size_t affordable(gale_task *task, size_t bytes)
{
	return MIN(bytes, gale_budget(task) / 8 / gale_task_count(task));
}

static void open_windows(struct aggregator *self)
{
	gale_task *task = self->task;
	struct windows *windows = self->windows = gale_alloc(1, sizeof(*windows));
	*windows = (struct windows){
		.kept = STAILQ_HEAD_INITIALIZER(windows->kept),
		.spent = STAILQ_HEAD_INITIALIZER(windows->spent),
		.span = self->first_stage ? 1 : self->plan->span,
		.passed = INT64_MIN,
		.reported = INT64_MIN,
		.merge_account = { task },
		.bound = affordable(task, FIRST_STAGE_BYTES),
		.bypassed = self->first_stage ? gale_counter_new(task, "bypassed") : NULL,
	};
	self->grain = self->plan->slide;
}

static void close_windows(struct aggregator *self)
{
	struct windows *windows = self->windows;
	for (size_t i = 0; i < windows->open.count; i++)
		pane_free(self, windows->open.heap[i].item);
	STAILQ_CONCAT(&windows->spent, &windows->kept);
	for (struct pane *pane; (pane = STAILQ_FIRST(&windows->spent));) {
		STAILQ_REMOVE_HEAD(&windows->spent, link);
		pane_free(self, pane);
	}
	pane_free(self, windows->closing.emitting ?: windows->closing.merged);
	agenda_free(&windows->open);
	gale_buffer_free(&windows->holds);
	gale_buffer_free(&windows->bypass_states);
	free(windows);
}

static bool advance_windows(struct aggregator *self)
{
	if (!self->plan->window)
		return false;
	int64_t before = self->windows->passed;
	self->windows->passed = period_of(self->watermark, self->plan->slide);
	return self->windows->passed > before;
}

static bool windows_are_behind(const struct aggregator *self)
{
	return self->windows->reported < period_of(self->earlier, self->grain);
}

// Finds the pane of the first row, and returns how many rows in succession belong to it.
static unsigned find_run(const struct aggregator *self, const char *rows, unsigned count,
			 struct period *period)
{
	const struct row_layout *input = &self->input;
	const int64_t slide = self->plan->slide, passed = self->windows->passed;
	if (!slide || self->by_clock) {
		*period = (struct period){ .due = slide ? passed : 0, .index = slide ? passed : 0 };
		return count;
	}
	const size_t stride = input->stride;
	const char *times = rows + input->time;
	const char *behinds = input->behind == ABSENT ? times : rows + input->behind;
	const uint64_t keep_behind = input->behind == ABSENT ? 0 : UINT64_MAX;

	int64_t time = *(const int64_t *)times, index = period_of(time, slide);
	uint64_t behind = *(const uint64_t *)behinds & keep_behind;
	int64_t arrival = behind ? period_of(time_after(time, behind), slide) : index;
	int64_t due = MAX(arrival, passed);
	*period = (struct period){ .due = due, .late = due > index, .index = index };

	// A row is due with the first if it arrived in the same pane, or both did before `passed`.
	const uint64_t start = (uint64_t)index * (uint64_t)slide;
	const uint64_t earliest = due > passed ? (uint64_t)due * (uint64_t)slide : start;
	const uint64_t width = (uint64_t)(due + 1) * (uint64_t)slide - earliest;
	unsigned run = 1;
	for (; run < count; run++) {
		uint64_t next = *(const uint64_t *)(times + run * stride);
		behind = *(const uint64_t *)(behinds + run * stride) & keep_behind;
		if (next - start >= (uint64_t)slide || next + behind - earliest >= width)
			break;
	}
	return run;
}

void windows_label(const struct aggregator *self, struct period period, int64_t window, char *rows,
		   unsigned count)
{
	const struct row_layout *to = &self->output;
	int64_t slide = self->plan->slide;
	int64_t start = period_start(window - self->windows->span + 1, slide);
	uint64_t behind =
		period.late ? (uint64_t)period_start(period.due, slide) - (uint64_t)start : 0;
	write_constant(to, to->time, &start, sizeof(start), rows, count);
	write_constant(to, to->behind, &behind, sizeof(behind), rows, count);
	write_constant(to, to->late, &(bool){ period.late }, sizeof(bool), rows, count);
}

// Makes a partial row of each input row. A sketch of one value needs no arena.
static void pass_on(struct aggregator *self, struct period period, const char *rows, unsigned first,
		    unsigned count)
{
	const struct row_layout *from = &self->input, *to = &self->output;
	char *memory =
		gale_buffer_room(&self->windows->bypass_states, (size_t)count * self->state_size);
	memset(memory, 0, (size_t)count * self->state_size);
	struct groups none = groups_new(self, NULL);
	gale_out out = gale_out_begin(self->task, 0);
	for (unsigned strip, end = first + count; first < end; first += strip) {
		char *made = gale_out_rows(&out, &strip);
		strip = MIN(MIN(strip, STRIP), end - first);
		const char *source = rows + first * from->stride;
		void *states[STRIP];
		for (unsigned i = 0; i < strip; i++, memory += self->state_size) {
			states[i] = memory;
			gale_out_commit(&out, first + i, 1);
		}
		groups_fold(self, &none, from, source, strip, states);
		keys_copy(&self->key, from, source, strip, to, made);
		write_values(self->plan, states, strip, to, made);
		windows_label(self, period, period.index, made, strip);
		for (unsigned i = 0; to->overflow != ABSENT && i < strip; i++)
			made[i * to->stride + to->overflow] =
				(char)(from->overflow != ABSENT &&
				       source[i * from->stride + from->overflow]);
	}
	gale_out_end(&out);
	self->windows->bypass -= MIN(self->windows->bypass, count);
	gale_count(self->windows->bypassed, count);
}

static size_t rows_for(const struct groups *groups)
{
	return groups->lone_in_use + (groups->table ? gale_table_count(groups->table) : 0);
}

// A pane's later rows are the ones that reduce, so the verdict waits until memory is full or the
// pane is over.
static void judge_first_stage(struct aggregator *self, bool pane_is_over)
{
	struct windows *windows = self->windows;
	const size_t used = self->key_account.used + self->sketch_account.used;
	if (used > windows->bound && 4 * windows->made < 3 * windows->taken)
		windows->bound = affordable(self->task, FIRST_STAGE_MOST);
	bool full = used > windows->bound;
	if (full) {
		windows->emptying = true;
		gale_wake(self->task);
	}
	if (!full && !(pane_is_over && windows->taken >= TRIAL_ROWS))
		return;
	if (5 * windows->made > 4 * windows->taken)
		windows->bypass = BYPASS_TIMES * MIN(windows->taken, 4 * TRIAL_ROWS);
	windows->taken = windows->made = 0;
}

static bool keep(struct aggregator *self, struct period period, const char *rows, unsigned first,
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
		judge_first_stage(self, true);
	size_t before = self->first_stage ? rows_for(&pane->groups) : 0;
	if (!groups_add(self, &pane->groups, &self->input, rows + first * self->input.stride,
			count))
		return false;
	if (self->first_stage) {
		windows->taken += count;
		windows->made += rows_for(&pane->groups) - before;
		judge_first_stage(self, false);
	}
	return true;
}

static bool add_to_windows(struct aggregator *self, const char *rows, unsigned count)
{
	for (unsigned run, first = 0; first < count; first += run) {
		struct period period;
		run = find_run(self, rows + first * self->input.stride, count - first, &period);
		if (period.late && self->input.form == USER_ROWS)
			gale_count(self->late_rows, run);
		if (self->windows->bypass || self->windows->emptying)
			pass_on(self, period, rows, first, run);
		else if (!keep(self, period, rows, first, run))
			return false;
	}
	return true;
}

static void bequeath_pane(struct aggregator *self, const struct pane *pane, struct period period)
{
	// The heirs that have a part of the pane. There are few, and each must get its hold once.
	struct pane **heirs = gale_alloc(gale_heir_count(self->task), sizeof(struct pane *));
	struct groups_cursor cursor = { 0 };
	for (void *state; groups_walk(self, &pane->groups, &cursor, &state, 1);) {
		struct aggregator *heir = groups_heir(self, &pane->groups, state);
		struct pane **into = &heirs[gale_task_index(heir->task)];
		if (!*into && (*into = pane_for(heir, period)) && pane->hold.handle) {
			gale_bequeath(self->task, pane->hold, heir->task, &(*into)->hold);
			gale_hold_patiently(heir->task, (*into)->hold);
		}
		if (*into)
			groups_add(heir, &(*into)->groups, &heir->partial,
				   groups_export(self, &pane->groups, &state, 1), 1);
	}
	free(heirs);
}

// No window is closing: a rebalance waits for that.
static void migrate_windows(struct aggregator *self)
{
	struct windows *windows = self->windows;
	for (size_t i = 0; i < windows->open.count; i++)
		bequeath_pane(self, windows->open.heap[i].item, windows->open.heap[i].period);
	// A kept pane counts from the next window on, and has nothing late to report.
	struct pane *pane;
	STAILQ_FOREACH(pane, &windows->kept, link)
		bequeath_pane(self, pane,
			      (struct period){ .due = windows->next_window,
					       .index = pane->period.index });

	// What is late for these tasks is late for their heirs.
	for (unsigned i = 0; i < gale_heir_count(self->task); i++) {
		struct aggregator *heir = gale_state(gale_heir(self->task, i));
		heir->watermark = MAX(heir->watermark, self->watermark);
		heir->windows->passed = MAX(heir->windows->passed, windows->passed);
		gale_wake(heir->task);
	}
}

const struct mode windows_mode = {
	.open = open_windows,
	.close = close_windows,
	.add = add_to_windows,
	.advance = advance_windows,
	.work = windows_close_due,
	.is_behind = windows_are_behind,
	.migrate = migrate_windows,
};
