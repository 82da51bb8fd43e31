// SPDX-License-Identifier: BSD-3-Clause
// Two options give a meaning to the windows in which a key has no rows. `fill` emits a row of zeros
// for them. `count_empty` is for an aggregate whose input is windows, and adds the zeros that such
// rows would have brought. Both need to know how far the whole input reaches, and not only one
// task's keys, so such an aggregate has one task.
#include <sys/param.h>

#include "windows.h"

// Without `by`, the table of known keys has one entry under this key.
static const char no_key;

bool fill_note_key(struct aggregator *self, const void *key, uint64_t elapsed)
{
	struct window_fill *fill = &self->windows->fill;
	if (!fill->keys)
		fill->keys = gale_table_new_on(
			&self->key_account,
			self->key.views ? GALE_TEXT_KEY : MAX(self->key.size, 1), sizeof(elapsed));
	void *value;
	if (gale_table_add(fill->keys, self->key.count ? key : &no_key, 0, 1, &value))
		*(uint64_t *)value = elapsed;
	else if (self->plan->live)
		gale_count(fill->unfilled, 1);
	else
		return gale_abort_over_budget(self->task, "fill for a shorter time");
	return true;
}

void fill_note_keys(struct aggregator *self, const struct groups *groups, void *const *states,
		    unsigned count)
{
	const uint64_t elapsed = self->windows->fill.elapsed;
	if (!self->key.count)
		fill_note_key(self, NULL, elapsed);
	for (unsigned i = 0; i < count && states[i] != groups->keyless; i++) {
		const gale_text text = self->key.views ? gale_table_text(groups->table, states[i])
						       : (gale_text){ 0 };
		if (!fill_note_key(self,
				   self->key.views ? &text
						   : gale_table_key(groups->table, states[i]),
				   elapsed))
			return;
	}
}

// While one source is away, its keys would all seem to have fallen silent.
static bool may_be_empty(gale_coverage window)
{
	return window.whole && time_came_to(window);
}

void fill_begin_window(struct aggregator *self, int64_t window)
{
	struct window_fill *fill = &self->windows->fill;
	const struct periods *periods = &self->plan->periods;
	fill->active = window >= fill->next && may_be_empty(self->windows->closing.coverage);
	if (!fill->active)
		return;
	fill->next = window + 1;
	fill->cursor = (gale_table_cursor){ 0 };
	fill->elapsed_before = fill->elapsed;
	fill->elapsed +=
		(uint64_t)periods_end(periods, window) - (uint64_t)periods_start(periods, window);
}

unsigned fill_write_some(struct aggregator *self, char *rows, unsigned room)
{
	struct window_fill *fill = &self->windows->fill;
	void *values[BURST];
	const unsigned visited =
		fill->keys ? gale_table_walk(fill->keys, &fill->cursor, values, room) : 0;
	unsigned count = 0;
	for (unsigned i = 0; i < visited; i++) {
		const uint64_t last = *(const uint64_t *)values[i];
		if (last == fill->elapsed)
			continue;
		if (fill->elapsed_before - last < (uint64_t)self->plan->fill)
			values[count++] = values[i];
		else
			gale_table_remove(fill->keys, values[i]);
	}
	fill->active = visited > 0;
	if (count) {
		const struct row_layout *to = &self->output;
		keys_write(&self->key, fill->keys, values, count, to, rows);
		write_empty_results(self->plan, to, rows, count);
		write_constant(to, to->overflow, &(bool){ false }, sizeof(bool), rows, count);
	}
	return count;
}

int64_t fill_next_window(struct aggregator *self, int64_t next_with_rows)
{
	struct window_fill *fill = &self->windows->fill;
	if (!fill->keys || !gale_table_count(fill->keys) || fill->next == INT64_MIN)
		return INT64_MAX;
	// Nothing is known of a window of which a source saw nothing, so it gets no zeros.
	for (gale_coverage coverage; fill->next < next_with_rows &&
				     !(coverage = windows_coverage(self, fill->next)).whole;) {
		if (coverage.partial_until.ns == INT64_MAX ||
		    periods_start(&self->plan->periods, fill->next) == INT64_MAX)
			return INT64_MAX;
		const int64_t seen_from = coverage.partial ? coverage.partial_until.ns : INT64_MIN;
		fill->next = MAX(fill->next + 1, periods_find(&self->plan->periods, seen_from));
	}
	// Beyond the watermark, only a later row shows that time has passed through a window.
	const bool reached = fill->next < self->windows->passed ||
			     (next_with_rows != INT64_MAX &&
			      time_came_to(windows_coverage(self, next_with_rows)));
	return reached ? fill->next : INT64_MAX;
}

void empty_note_rows(struct aggregator *self, const char *rows, unsigned count)
{
	struct input_extent *extent = &self->windows->extent;
	const struct row_layout *from = &self->input;
	for (unsigned i = 0; i < count; i++, rows += from->stride) {
		const int64_t start = *(const int64_t *)(rows + from->time);
		const int64_t end = time_after(start, self->plan->input_period);
		if ((start >= extent->from && end <= extent->to) ||
		    (from->behind != ABSENT && *(const uint64_t *)(rows + from->behind)) ||
		    !time_came_to(
			    gale_coverage_of(self->task, (gale_time){ start }, (gale_time){ end })))
			continue;
		extent->from = MIN(extent->from, start);
		extent->to = MAX(extent->to, end);
	}
}

// Counts those of the input's windows from `first` up to `end` that were seen, at least in part.
static uint64_t count_seen(const struct aggregator *self, int64_t first, int64_t end)
{
	if (first >= end)
		return 0;
	const int64_t period = self->plan->input_period;
	const gale_time from = { period_start(first, period) }, to = { period_start(end, period) };
	const uint64_t whole = gale_coverage_of(self->task, from, to).whole;
	if (!whole)
		return 0;
	if (whole == (uint64_t)to.ns - (uint64_t)from.ns || first + 1 == end)
		return (uint64_t)(end - first);
	const int64_t middle = first + (end - first) / 2;
	return count_seen(self, first, middle) + count_seen(self, middle, end);
}

// Returns the first of the input's windows that starts at or after a time.
static int64_t window_from(const struct aggregator *self, int64_t time)
{
	const int64_t period = self->plan->input_period;
	return period_of(time, period) + (time % period != 0);
}

uint64_t empty_expected_rows(const struct aggregator *self, int64_t window)
{
	const struct input_extent *extent = &self->windows->extent;
	const struct periods *periods = &self->plan->periods;
	// A live input says when it began. A file begins with its first row.
	int64_t from = gale_timeline_start(self->task).ns == INT64_MIN ? extent->from : INT64_MIN;
	int64_t to = MAX(extent->to, self->watermark);
	if (periods->length) {
		from = MAX(from, periods_start(periods, window - periods->span + 1));
		to = MIN(to, periods_end(periods, window));
	}
	return extent->earlier + count_seen(self, window_from(self, from), window_from(self, to));
}
