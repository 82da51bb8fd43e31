// SPDX-License-Identifier: BSD-3-Clause
// Saves and loads an aggregate's state, for checkpoints and rebalances. States are saved as partial
// rows, so loading them is merging them, and it does not matter how many tasks or stages had them.
// This file has what all aggregates keep, and the panes of windows. records.c has the records.
#include <sys/param.h>

#include "../stores.h"
#include "windows.h"

// The layouts of accumulators in partial rows are part of the format, as are the structs here.
enum { STORE_VERSION = 1 };

struct aggregate_progress {
	int64_t watermark, first_time, clock_read_at;
	int64_t saved_at; // by the wall clock
	uint64_t has_rows;
	int64_t fill_next;
	uint64_t fill_elapsed;
	struct input_extent extent;
};

static gale_step save_progress(gale_task *task, gale_out *out, void *argument)
{
	const struct aggregator *self = gale_state(task);
	(void)argument;
	// A checkpoint would give a first stage's progress to the second, which has not come as
	// far.
	if (self->first_stage && !gale_is_rebalancing(task))
		return GALE_DONE;
	// Without a key only the first task gets rows, and knows how far `fill` has come.
	if (!self->first_stage && !self->plan->task_key.count && gale_task_index(task) > 0)
		return GALE_DONE;
	struct aggregate_progress progress = { self->watermark, self->first_time,
					       self->clock_read_at, gale_now().ns, self->has_rows };
	if (!self->plan->records) {
		progress.fill_next = self->windows->fill.next;
		progress.fill_elapsed = self->windows->fill.elapsed;
		progress.extent = self->windows->extent;
	}
	GALE_EMIT(out, GALE_UNANCHORED, progress);
	return GALE_DONE;
}

static bool load_progress(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct aggregator *self = gale_state(task);
	const bool restoring = !gale_is_rebalancing(task);
	(void)argument;
	for (const struct aggregate_progress *old = rows, *end = old + count; old < end; old++) {
		if (restoring && self->plan->records && !self->by_clock) {
			self->watermark = store_least_watermark(self->watermark, old->watermark,
								&self->has_loaded_watermark);
		} else if (old->watermark > self->watermark) {
			// A row that would have been late for the old task is late for this one.
			self->watermark = old->watermark;
			self->mode->advance(self);
			// The monotonic clock of another run means nothing in this one.
			self->clock_read_at = restoring ? gale_clock() : old->clock_read_at;
		}
		if (restoring && !self->plan->time && plan_needs_time(self->plan))
			self->down_since = MIN(self->down_since, old->saved_at);
		self->first_time = MIN(self->first_time, old->first_time);
		self->has_rows |= old->has_rows;
		if (self->plan->fill || self->plan->count_empty) {
			self->windows->fill.next = old->fill_next;
			self->windows->fill.elapsed = old->fill_elapsed;
			self->windows->extent = old->extent;
		}
	}
	gale_wake(task);
	return true;
}

void aggregator_keep_progress(struct aggregator *self)
{
	store_keep_progress(self->task, sizeof(struct aggregate_progress), STORE_VERSION,
			    save_progress, load_progress);
}

void aggregator_keep(struct aggregator *self, gale_store store)
{
	const struct aggregate_plan *plan = self->plan;
	store.schema = plan->partial;
	if (store.opaque_size) {
		store.schema = self->prefixed_schema =
			store_schema_after(store.opaque_size, &plan->partial);
		row_layout_init(&self->prefixed, PARTIAL_ROWS, &self->prefixed_schema, plan,
				&self->key);
	}
	store.meaning = plan->meaning;
	store.version = STORE_VERSION;
	store.key = self->first_stage ? (gale_list){ 0 } : plan->task_key;
	gale_keep(self->task, store);
}

// In a rebalance the old tasks keep their memory until the new ones have loaded. A live run would
// lose keys that it had room for before, if the new tasks' shares of the budget are smaller.
void aggregator_set_loading(struct aggregator *self, bool loading)
{
	self->key_account.overdraw = self->sketch_account.overdraw =
		self->first_stage ||
		(loading && (self->plan->overflow || gale_is_rebalancing(self->task)));
	self->has_rows = true;
}

// A closed pane that later sliding windows need is loaded as an open one that is due with the next
// window. Its rows look like late ones, so such panes have a store of their own.
static bool is_closed(struct period period)
{
	return !period.late && period.due > period.index;
}

// Returns the pane that saving has come to, or NULL after the last. The open ones come first.
static struct pane *pane_to_save(struct windows *windows, struct period *period)
{
	const struct windows_saving *saving = &windows->saving;
	if (saving->index < windows->open.count) {
		*period = windows->open.heap[saving->index].period;
		return windows->open.heap[saving->index].item;
	}
	struct pane *pane = saving->last_kept ? STAILQ_NEXT(saving->last_kept, link)
					      : STAILQ_FIRST(&windows->kept);
	if (pane)
		*period =
			(struct period){ .due = windows->next_window, .index = pane->period.index };
	return pane;
}

static void write_period(const struct aggregator *self, struct period period, char *rows,
			 unsigned count)
{
	if (!self->plan->windowed)
		return;
	const struct row_layout *to = &self->partial;
	const int64_t start = periods_start(&self->plan->periods, period.index);
	const uint64_t behind =
		(uint64_t)periods_start(&self->plan->periods, period.due) - (uint64_t)start;
	write_constant(to, to->time, &start, sizeof(start), rows, count);
	write_constant(to, to->behind, &behind, sizeof(behind), rows, count);
}

static gale_step save_panes(gale_task *task, gale_out *out, void *closed)
{
	struct aggregator *self = gale_state(task);
	struct windows *windows = self->windows;
	struct windows_saving *saving = &windows->saving;
	struct period period;
	for (struct pane *pane; (pane = pane_to_save(windows, &period));) {
		void *states[BURST];
		unsigned room, count = 0;
		char *rows = gale_out_rows(out, &room);
		if (is_closed(period) == (closed != NULL))
			count = groups_export_some(self, &pane->groups, &self->save_cursor,
						   &self->partial, rows, states,
						   MIN(room, aggregator_step(self)));
		if (count) {
			write_period(self, period, rows, count);
			gale_out_commit(out, gale_anchor_to(task, &pane->hold, 1), count);
		} else {
			self->save_cursor = (struct groups_cursor){ 0 };
			saving->last_kept = saving->index++ < windows->open.count ? NULL : pane;
		}
		if (store_should_pause(task, out))
			return GALE_BUSY;
	}
	*saving = (struct windows_saving){ 0 };
	return GALE_DONE;
}

// Reads the period of the first row, and returns how many consecutive rows share it.
static unsigned read_period(const struct aggregator *self, const char *rows, unsigned count,
			    struct period *period)
{
	const struct row_layout *from = &self->partial;
	*period = (struct period){ 0 };
	if (!self->plan->windowed)
		return count;
	const int64_t start = *(const int64_t *)(rows + from->time);
	const uint64_t behind = *(const uint64_t *)(rows + from->behind);
	period->index = periods_find(&self->plan->periods, start);
	period->due = periods_find(&self->plan->periods, time_after(start, behind));
	unsigned run = 1;
	while (run < count && *(const int64_t *)(rows + run * from->stride + from->time) == start &&
	       *(const uint64_t *)(rows + run * from->stride + from->behind) == behind)
		run++;
	return run;
}

static bool load_panes(gale_task *task, const void *rows, unsigned count, void *closed)
{
	struct aggregator *self = gale_state(task);
	bool good = true;
	aggregator_set_loading(self, true);
	for (unsigned run, first = 0; good && first < count; first += run) {
		struct period period;
		run = read_period(self, (const char *)rows + first * self->partial.stride,
				  count - first, &period);
		period.late = !closed && period.due > period.index;
		good = windows_add_to_pane(self, period, &self->partial, rows, first, run);
	}
	aggregator_set_loading(self, false);
	return good;
}

// A key that `fill` knows is saved as its value in that table, and a partial row of no rows.
static gale_step save_filled_keys(gale_task *task, gale_out *out, void *argument)
{
	struct aggregator *self = gale_state(task);
	const gale_table *keys = self->windows->fill.keys;
	const struct row_layout *to = &self->prefixed;
	(void)argument;
	for (void *value; keys && (value = gale_table_next(keys, &self->save_cursor.table));) {
		char *row = memset(gale_emit(out, GALE_UNANCHORED), 0, to->stride);
		memcpy(row, value, sizeof(uint64_t));
		keys_write(&self->key, keys, &value, 1, to, row);
		write_values(self->plan, &self->empty_state, 1, to, row);
		if (store_should_pause(task, out))
			return GALE_BUSY;
	}
	self->save_cursor = (struct groups_cursor){ 0 };
	return GALE_DONE;
}

static bool load_filled_keys(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct aggregator *self = gale_state(task);
	const char *row = rows;
	bool good = true;
	(void)argument;
	aggregator_set_loading(self, true);
	for (unsigned i = 0; good && i < count; i++, row += self->prefixed.stride)
		good = fill_note_key(
			self,
			keys_read(&self->key, &self->prefixed, row, 1, &self->key_buffer).first,
			*(const uint64_t *)row);
	aggregator_set_loading(self, false);
	return good;
}

void windows_keep(struct aggregator *self)
{
	aggregator_keep(self, (gale_store){ "panes", .save = save_panes, .load = load_panes });
	if (self->first_stage)
		return;
	if (self->plan->periods.span > 1)
		aggregator_keep(self, (gale_store){ "closed panes", .save = save_panes,
						    .load = load_panes, .argument = self });
	if (self->plan->fill)
		aggregator_keep(self,
				(gale_store){ "filled keys", .opaque_size = sizeof(uint64_t),
					      .save = save_filled_keys, .load = load_filled_keys });
}
