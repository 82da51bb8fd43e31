// SPDX-License-Identifier: BSD-3-Clause
// Saves the keys' rows for a checkpoint or a rebalance, and loads them again. Timers are not saved,
// since they follow from the rows.
#include <sys/param.h>

#include "dataplane/components/stores.h"
#include "keyed.h"

enum { STORE_VERSION = 1, ROWS_BETWEEN_CLOCKS = 256 };

static void save_later(struct keyed *self, struct kept_row *row)
{
	if (row)
		gale_buffer_add(&self->unsaved, &row, sizeof(void *));
}

// Returns the next row of either side, or NULL at the end. The rows of a list come in order.
static struct kept_row *next_row(struct keyed *self)
{
	while (!self->unsaved.size) {
		struct keyed_entry *entry = gale_table_next(self->table, &self->saving);
		if (!entry)
			return NULL;
		for (unsigned i = 0; i < self->ops->lists + self->sorts; i++)
			save_later(self, entry->lists[i].first);
		if (self->sorts)
			save_later(self, keyed_queue(self, entry)->heap);
	}
	self->unsaved.size -= sizeof(void *);
	struct kept_row *row = *(struct kept_row **)(self->unsaved.data + self->unsaved.size);
	if (row->header.place == ROW_IN_HEAP)
		save_later(self, row->right);
	save_later(self, row->next);
	return row;
}

static bool must_pause(gale_task *task, const gale_out *out, unsigned steps)
{
	return gale_out_blocked(out) ||
	       (steps % ROWS_BETWEEN_CLOCKS == 0 && gale_should_yield(task));
}

static gale_step save_rows(gale_task *task, gale_out *out, void *argument)
{
	struct keyed *self = gale_state(task);
	const struct keyed_input *input = argument;
	for (unsigned steps = 1; !must_pause(task, out, steps); steps++) {
		const struct kept_row *row = next_row(self);
		if (!row) {
			self->saving = (gale_table_cursor){ 0 };
			return GALE_DONE;
		}
		if (&self->inputs[row->header.side] != input)
			continue;
		copy_short(gale_emit(out, keyed_anchor(self, row, NULL)),
			   (const char *)&row->header, input->format.schema.size);
	}
	return GALE_BUSY;
}

// The old tasks of a rebalance are about to release as much memory as the new ones take.
static bool add_keys(struct keyed *self, const gale_field *key, const void *rows, size_t stride,
		     unsigned count, void **entries)
{
	const struct key_batch keys = key_read(&self->key, key, rows, stride, count);
	self->account.overdraw = gale_is_rebalancing(self->task);
	return gale_table_add(self->table, keys.first, keys.stride, count, entries);
}

static bool finish_loading(struct keyed *self, bool fits)
{
	self->account.overdraw = false;
	return fits || gale_abort_over_budget(self->task, self->ops->advice);
}

static bool load_row(struct keyed *self, struct keyed_entry *entry, const struct kept_header *saved,
		     unsigned index)
{
	struct kept_row *row = keyed_copy(self, saved);
	if (!row)
		return false;
	if (saved->place != ROW_KEPT) {
		struct kept_list *queue = keyed_queue(self, entry);
		if (!queue->first || (int32_t)(saved->sequence - entry->arrivals) >= 0)
			entry->arrivals = saved->sequence + 1;
		queue_push(&self->order, queue, row);
	} else {
		list_append(&entry->lists[saved->side], row);
		entry->remembered = self->sides == 1;
		entry->last = saved->at;
	}
	if (self->tracked) {
		gale_hold_rows(self->task, &row->hold, index, 1);
		gale_hold_patiently(self->task, row->hold);
	}
	self->latest = MAX(self->latest, saved->at);
	keyed_schedule(self, entry);
	return true;
}

static bool load_rows(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct keyed *self = gale_state(task);
	const struct keyed_input *input = argument;
	const size_t stride = input->format.schema.size;
	void *entries[GALE_BATCH_MAX];
	bool fits = add_keys(self, input->packed_key, rows, stride, count, entries);
	for (unsigned i = 0; fits && i < count; i++)
		fits = load_row(self, entries[i], (const void *)((const char *)rows + i * stride),
				i);
	return finish_loading(self, fits);
}

// dedupe remembers no row, so it saves the time of each key, followed by the key.
static gale_step save_keys(gale_task *task, gale_out *out, void *argument)
{
	(void)argument;
	struct keyed *self = gale_state(task);
	for (unsigned steps = 1; !must_pause(task, out, steps); steps++) {
		const struct keyed_entry *entry = gale_table_next(self->table, &self->saving);
		if (!entry) {
			self->saving = (gale_table_cursor){ 0 };
			return GALE_DONE;
		}
		if (!entry->remembered)
			continue;
		int64_t *row = memset(gale_emit(out, GALE_UNANCHORED), 0, out->row_size);
		*row = entry->last;
		key_write(&self->key, self->table, entry, (char *)(row + 1));
	}
	return GALE_BUSY;
}

static bool load_keys(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)argument;
	struct keyed *self = gale_state(task);
	const size_t stride = self->saved_keys.size;
	void *entries[GALE_BATCH_MAX];
	const bool fits = add_keys(self, self->saved_keys.fields, rows, stride, count, entries);
	for (unsigned i = 0; fits && i < count; i++) {
		struct keyed_entry *entry = entries[i];
		entry->remembered = true;
		entry->last = *(const int64_t *)((const char *)rows + i * stride);
		keyed_schedule(self, entry);
	}
	return finish_loading(self, fits);
}

static void keep_keys(struct keyed *self)
{
	self->saved_keys = store_schema_after(sizeof(int64_t), &self->key.row.schema);
	gale_keep(self->task, (gale_store){ .name = "keys",
					    .meaning = self->options->meaning,
					    .schema = self->saved_keys,
					    .opaque_size = sizeof(int64_t),
					    .version = STORE_VERSION,
					    .key = self->options->by[LEFT],
					    .save = save_keys,
					    .load = load_keys });
}

void keyed_add_stores(struct keyed *self)
{
	if (!self->ops->lists)
		keep_keys(self);
	for (unsigned side = 0; side < self->sides && (self->ops->lists || self->sorts); side++)
		gale_keep(self->task, (gale_store){ .name = side == LEFT ? "rows" : "right_rows",
						    .meaning = self->options->meaning,
						    .schema = self->inputs[side].format.schema,
						    .opaque_size = sizeof(struct kept_header),
						    .version = STORE_VERSION,
						    .key = self->options->by[side],
						    .save = save_rows,
						    .load = load_rows,
						    .argument = &self->inputs[side] });
}
