// SPDX-License-Identifier: BSD-3-Clause
// Takes rows in, and runs the keys' timers as the watermark moves.
#include "keyed.h"

#include <sys/param.h>

#include <gale/duration.h>
#include <gale/loss.h>

#include "../views.h"

enum { BURST = 128, STEPS_BETWEEN_CLOCKS = 16, STEPS_OF_ONE_KEY = 4 };

// Input goes on while timers are due, as when a window closes, until it has added this many rows
// and keys more than have been freed.
enum { GROWTH_WHILE_BEHIND = 1 << 15 };

#define CLOCK_TICK (100 * GALE_MILLISECOND)

// Two passes let the misses of all the entries overlap, and then those of their rows. `newest`
// chooses the end of their lists.
static inline void prefetch_rows(const struct keyed *self, void *const *entries, unsigned count,
				 bool newest)
{
	const unsigned lists = self->ops->lists + self->sorts;
	for (unsigned i = 0; i < count; i++) {
		__builtin_prefetch(entries[i]);
		if (entries[i])
			__builtin_prefetch(&((struct keyed_entry *)entries[i])->lists[lists]);
	}
	for (unsigned i = 0; i < count; i++) {
		const struct keyed_entry *entry = entries[i];
		for (unsigned n = newest && lists ? lists - 1 : 0; entry && n < lists; n++) {
			const struct kept_list *list = &entry->lists[n];
			if (list->first)
				row_prefetch(newest ? list->last : list->first);
		}
	}
}

static void prefetch_due(void *self, gale_timer *const *soon, unsigned count)
{
	_Static_assert(offsetof(struct keyed_entry, timer) == 0,
		       "a timer's address is its entry's");
	prefetch_rows(self, (void *const *)soon, count, false);
}

static void prepare_input(struct keyed *self, unsigned side)
{
	struct keyed_input *input = &self->inputs[side];
	const gale_schema *schema = gale_input_link(self->task, side)->schema;
	const gale_list by = self->options->by[side];
	*input = (struct keyed_input){
		.schema = schema,
		.time = gale_schema_event_time(schema),
		.behind = gale_schema_role(schema, GALE_ROLE_BEHIND),
		.key = gale_alloc(by.count, sizeof(gale_field)),
		.packed_key = gale_alloc(by.count, sizeof(gale_field)),
		.format.schema.size = sizeof(struct kept_header),
	};
	for (unsigned m = 0; m < MARKS; m++)
		input->marks[m] = gale_schema_role(schema, GALE_MARK_LATE + m);
	for (const gale_field *field = schema->fields;
	     side == LEFT && field < schema->fields + schema->count; field++)
		if (!field->unused && field != input->behind && !gale_field_is_mark(field))
			format_add(&input->format, field);
	for (size_t k = 0; k < by.count; k++) {
		input->key[k] = input->packed_key[k] = *gale_schema_find(schema, by.items[k]);
		input->packed_key[k].offset = format_add(&input->format, &input->key[k]);
	}
	self->order.formats[side] = &input->format.schema;
}

void keyed_prepare(gale_task *task, const struct keyed_options *options,
		   const struct keyed_ops *ops, unsigned streams)
{
	struct keyed *self = gale_state(task);
	*self = (struct keyed){
		.task = task,
		.options = options,
		.ops = ops,
		.sides = options->sides,
		.order.by_arrival = options->ties_by_arrival,
		.sorts = options->order == ORDER_TIME,
		// A live run goes on when its memory is full, so it leaves room for the others.
		.account = { task, gale_is_live(task)
					   ? gale_budget(task) / 2 / gale_task_count(task)
					   : 0 },
		.arena = { &self->account },
		.watermark = INT64_MIN,
		.latest = INT64_MIN,
		.streams = streams,
		.behind_out = gale_schema_role(gale_output(task, 0), GALE_ROLE_BEHIND),
		.late = gale_counter_new(task, "late"),
		.overflow = options->sides == SIDES ? gale_loss_new(task, "overflow", "row",
								    "did not fit in memory")
						    : gale_counter_new(task, "overflow"),
		.kept_rows = gale_gauge_new(task, "rows"),
		.kept_keys = gale_gauge_new(task, "keys"),
	};
	for (unsigned m = 0; m < MARKS; m++)
		self->marks_out[m] = gale_schema_role(gale_output(task, 0), GALE_MARK_LATE + m);
	for (unsigned side = 0; side < self->sides; side++)
		prepare_input(self, side);
	for (size_t k = 0; k < options->by[LEFT].count; k++)
		key_add(&self->key, &self->inputs[LEFT].key[k],
			&self->inputs[self->sides - 1].key[k]);
	self->table = gale_table_new_on(
		&self->account, key_table_size(&self->key),
		sizeof(struct keyed_entry) + (ops->lists + self->sorts) * sizeof(struct kept_list));
	self->timers = gale_timers_new(&self->account);
	gale_timers_set_prefetch(self->timers, prefetch_due, self);
	if (options->by_clock)
		gale_tick_every(task, CLOCK_TICK);
}

void keyed_copy_field(struct keyed *self, unsigned side, const char *origin, const char *name,
		      struct format_copies *copies)
{
	struct keyed_input *input = &self->inputs[side];
	const gale_field *field = gale_schema_find(gale_output(self->task, 0), name);
	if (!field->unused)
		copies_add(copies,
			   format_add(&input->format, gale_schema_find(input->schema, origin)),
			   field->offset, field->kind);
}

void keyed_start(struct keyed *self)
{
	const size_t widest =
		MAX(self->inputs[LEFT].format.schema.size, self->inputs[RIGHT].format.schema.size);
	self->incoming = gale_alloc(1, offsetof(struct kept_row, header) + widest);
	keyed_add_stores(self);
	self->tracked = gale_is_tracked(self->task);
}

void keyed_cleanup(gale_task *task)
{
	struct keyed *self = gale_state(task);
	gale_timers_free(self->timers);
	gale_table_free(self->table);
	gale_arena_clear(&self->arena);
	for (unsigned side = 0; side < self->sides; side++) {
		format_free(&self->inputs[side].format);
		free(self->inputs[side].key);
		free(self->inputs[side].packed_key);
	}
	key_free(&self->key);
	gale_buffer_free(&self->unsaved);
	free((void *)self->saved_keys.fields);
	free(self->incoming);
}

static size_t stored_size(const struct keyed *self, const struct kept_header *packed)
{
	const struct row_format *format = &self->inputs[packed->side].format;
	return offsetof(struct kept_row, header) + format->schema.size +
	       (format->has_views ? views_size(&format->schema, packed) : 0);
}

struct kept_row *keyed_copy(struct keyed *self, const struct kept_header *packed)
{
	const struct row_format *format = &self->inputs[packed->side].format;
	struct kept_row *row = gale_arena_alloc(&self->arena, stored_size(self, packed));
	if (!row)
		return NULL;
	char *copy = (char *)row + offsetof(struct kept_row, header);
	copy_short(copy, (const char *)packed, format->schema.size);
	if (format->has_views)
		views_move(&format->schema, copy, copy + format->schema.size);
	self->rows++;
	return row;
}

void keyed_release(struct keyed *self, struct kept_row *row)
{
	if (row == self->incoming)
		return;
	row->next = self->released;
	self->released = row;
}

void keyed_keep_nothing(struct keyed *self, struct keyed_entry *entry, struct kept_row *row)
{
	(void)entry;
	keyed_release(self, row);
}

static void begin_output(struct keyed *self)
{
	for (unsigned stream = 0; stream < MIN(self->streams, MOST_STREAMS); stream++)
		self->outs[stream] = gale_out_begin(self->task, stream);
}

static bool is_blocked(const struct keyed *self)
{
	return gale_out_blocked(&self->outs[0]) || gale_out_blocked(&self->outs[self->streams - 1]);
}

static void end_output(struct keyed *self)
{
	for (unsigned stream = 0; stream < self->streams; stream++)
		gale_out_end(&self->outs[stream]);
	for (struct kept_row *row; (row = self->released); self->rows--) {
		self->released = row->next;
		if (self->tracked)
			gale_ack(self->task, row->hold);
		gale_arena_recycle(&self->arena, row, stored_size(self, &row->header));
	}
	gale_counter_set(self->kept_rows, self->rows);
	gale_counter_set(self->kept_keys, gale_table_count(self->table));
}

gale_anchor keyed_anchor(struct keyed *self, const struct kept_row *row,
			 const struct kept_row *other)
{
	if (row == self->incoming)
		return self->incoming_anchor;
	if (!self->tracked)
		return GALE_UNANCHORED;
	const gale_hold holds[] = { row->hold, other ? other->hold : (gale_hold){ 0 } };
	return gale_anchor_to(self->task, holds, GALE_COUNT(holds));
}

char *keyed_emit(struct keyed *self, unsigned stream, const struct kept_row *row,
		 gale_anchor anchor, unsigned marks)
{
	char *made = gale_emit(&self->outs[stream], anchor);
	copies_run(&self->inputs[LEFT].format.unpack, made, &row->header);
	if (self->behind_out)
		*(uint64_t *)(made + self->behind_out->offset) =
			(uint64_t)row->header.at - (uint64_t)row->header.time;
	for (unsigned m = 0; m < MARKS; m++)
		if (self->marks_out[m])
			*(bool *)(made + self->marks_out[m]->offset) = marks >> m & 1;
	return made;
}

bool keyed_remembers(const struct keyed *self, const struct keyed_entry *entry,
		     const struct kept_row *row)
{
	const int64_t at = row->header.at;
	return entry->remembered &&
	       (!self->options->forgets ||
		MAX(at, entry->last) <= gale_after(MIN(at, entry->last), self->options->within));
}

bool keyed_forgets_at(const struct keyed *self, const struct keyed_entry *entry, int64_t *time)
{
	*time = gale_after(entry->last, self->options->within);
	return entry->remembered && self->options->forgets;
}

// What a key has to do next: to give a waiting row its turn or, if that is NULL, to expire.
struct keyed_event {
	bool exists;
	int64_t time;
	struct kept_row *row;
};

static inline struct keyed_event next_event(const struct keyed *self, struct keyed_entry *entry)
{
	struct keyed_event event = { 0 };
	event.exists = self->ops->deadline(self, entry, &event.time);
	struct kept_row *row =
		self->sorts ? queue_first(&self->order, keyed_queue(self, entry)) : NULL;
	if (row && (!event.exists || row->header.at <= event.time))
		return (struct keyed_event){ true, row->header.at, row };
	return event;
}

static inline void schedule(struct keyed *self, struct keyed_entry *entry, struct keyed_event event)
{
	if (event.exists) {
		gale_timer_set(self->timers, &entry->timer, event.time);
	} else if (!entry->remembered) {
		gale_timer_cancel(self->timers, &entry->timer);
		gale_table_remove(self->table, entry);
	}
}

void keyed_schedule(struct keyed *self, struct keyed_entry *entry)
{
	schedule(self, entry, next_event(self, entry));
}

static void fire(struct keyed *self, struct keyed_entry *entry)
{
	const int64_t now = entry->timer.deadline;
	struct keyed_event event = next_event(self, entry);
	for (unsigned i = 0; i < STEPS_OF_ONE_KEY && event.exists && event.time <= now; i++) {
		if (!event.row) {
			self->ops->expire(self, entry);
		} else if (self->ops->visit(self, entry, event.row)) {
			queue_remove(&self->order, keyed_queue(self, entry), event.row);
			self->ops->keep(self, entry, event.row);
		}
		event = next_event(self, entry);
	}
	schedule(self, entry, event);
}

// Fires timers up to and including `now`, and returns true if none is left. In any case it passes
// on how far it has come.
static bool run_timers(struct keyed *self, int64_t now)
{
	int64_t reached = INT64_MIN;
	bool due;
	begin_output(self);
	for (unsigned steps = 1; (due = gale_timers_due(self->timers, now)); steps++) {
		if (is_blocked(self) ||
		    (steps % STEPS_BETWEEN_CLOCKS == 0 && gale_should_yield(self->task)))
			break;
		gale_timer *timer = gale_timers_step(self->timers);
		if (timer) {
			reached = timer->deadline;
			fire(self, GALE_TIMER_OWNER(timer, struct keyed_entry, timer));
		}
	}
	end_output(self);
	reached = due ? MIN(reached, self->watermark) : self->watermark;
	if (self->inputs[LEFT].time && reached != INT64_MIN)
		gale_advance(self->task,
			     (gale_time){ self->ops->promise ? self->ops->promise(self, reached)
							     : reached });
	return !due;
}

// A row may still come with the time of the watermark itself.
gale_step keyed_resume(gale_task *task)
{
	struct keyed *self = gale_state(task);
	self->behind = self->watermark != INT64_MIN && !run_timers(self, self->watermark - 1);
	return self->behind ? GALE_BUSY : GALE_WAITING;
}

static size_t state_items(const struct keyed *self)
{
	return self->rows + gale_table_count(self->table);
}

static void advance(struct keyed *self, int64_t time)
{
	self->watermark = time;
	if (!self->behind)
		self->most_while_behind = state_items(self) + GROWTH_WHILE_BEHIND;
	self->behind = true;
	gale_wake(self->task);
}

void keyed_watermark(gale_task *task, gale_time time)
{
	struct keyed *self = gale_state(task);
	if (self->inputs[LEFT].time)
		advance(self, time.ns);
}

void keyed_tick(gale_task *task)
{
	struct keyed *self = gale_state(task);
	if (self->options->by_clock)
		advance(self, gale_now().ns);
}

gale_step keyed_flush(gale_task *task)
{
	struct keyed *self = gale_state(task);
	const gale_flush_kind reason = gale_flush_reason(task);
	const bool steps = reason == GALE_FLUSH_STEP;
	// Rows without event time wait only if they are totals, which every stop emits.
	if (reason == (self->inputs[LEFT].time ? GALE_FLUSH_SAVED : GALE_FLUSH_STEP))
		return GALE_DONE;
	// dedupe and delta need only empty their queues, and so remember their keys for any
	// replays.
	if (!run_timers(self, steps || self->sides == SIDES ? INT64_MAX : self->latest))
		return GALE_BUSY;
	if (steps)
		self->watermark = self->latest = INT64_MIN;
	return GALE_DONE;
}

// Packs an input row as self->incoming. `clock` is the time of a row that has no event time.
static void pack(struct keyed *self, unsigned side, const char *row, int64_t clock)
{
	const struct keyed_input *input = &self->inputs[side];
	struct kept_header *header = &self->incoming->header;
	*header = (struct kept_header){ clock, clock, .side = side };
	if (input->time) {
		header->time = *(const int64_t *)gale_field_in(row, input->time);
		// Unlike the task's watermark, `behind` does not depend on where batches end.
		const uint64_t behind =
			input->behind ? *(const uint64_t *)gale_field_in(row, input->behind) : 0;
		header->at = MAX((int64_t)((uint64_t)header->time + behind), self->watermark);
		if (header->at != header->time)
			gale_count(self->late, 1);
	}
	for (unsigned m = 0; m < MARKS; m++)
		if (input->marks[m])
			header->marks |= row[input->marks[m]->offset] << m;
	copies_run(&input->format.pack, header, row);
	self->latest = MAX(self->latest, header->at);
}

// Returns false if the row does not fit in memory.
static bool enqueue(struct keyed *self, struct keyed_entry *entry)
{
	struct kept_row *row = keyed_copy(self, &self->incoming->header);
	if (!row)
		return false;
	row->header.sequence = entry->arrivals++;
	queue_push(&self->order, keyed_queue(self, entry), row);
	if (self->tracked) {
		gale_hold_rows(self->task, &row->hold, self->incoming_anchor, 1);
		gale_hold_patiently(self->task, row->hold);
	}
	return true;
}

// Returns false if the incoming row does not fit in memory.
static bool take(struct keyed *self, struct keyed_entry *entry)
{
	struct kept_row *row = self->incoming;
	bool fits = true;
	if (row->header.marks & self->ops->marks_apart) {
		self->ops->visit(self, NULL, row);
	} else if (!entry) {
		return false;
	} else if (self->sorts) {
		fits = enqueue(self, entry);
	} else {
		self->ops->visit(self, entry, row);
		self->ops->keep(self, entry, row);
		if (self->options->forgets)
			keyed_schedule(self, entry);
		return true;
	}
	// This also has a key removed that was added for nothing.
	if (entry && (!gale_timer_is_set(&entry->timer) || row->header.at < entry->timer.deadline))
		gale_timer_set(self->timers, &entry->timer, row->header.at);
	return fits;
}

// The times of rows that did not fit. It is empty if `from` is after `last`.
struct keyed_loss {
	int64_t from, last;
};

#define NO_LOSS ((struct keyed_loss){ INT64_MAX, INT64_MIN })

static void report_loss(const struct keyed *self, struct keyed_loss *loss)
{
	if (self->sides == SIDES && loss->from <= loss->last)
		gale_report_gap_ns(self->task, GALE_GAP_LOST, loss->from,
				   gale_after(loss->last, 1));
	*loss = NO_LOSS;
}

// On live input, a row that does not fit is marked and takes no part. In a join it may have been
// the match of another, so its time is reported as a gap, and it is replayed if it can be.
// Returns false if it aborted the run.
static bool overflow(struct keyed *self, struct keyed_loss *loss)
{
	struct kept_header *header = &self->incoming->header;
	if (!gale_is_live(self->task))
		return gale_abort_over_budget(self->task, self->ops->advice);
	if (!gale_counter_get(self->overflow))
		gale_warn(self->task,
			  "its share of the memory budget is used up; raise --memory or %s",
			  self->ops->advice);
	gale_count(self->overflow, 1);
	header->marks |= MARK(GALE_MARK_OVERFLOW);
	if (self->sides == SIDES && self->tracked && gale_current_is_tracked(self->task))
		gale_fail_row(self->task, self->incoming_anchor);
	else
		self->ops->visit(self, NULL, self->incoming);
	// One wild stamp must not make all the time up to it lossy.
	if (header->at > gale_after(loss->last, GALE_FAR_STAMP) ||
	    gale_after(header->at, GALE_FAR_STAMP) < loss->from)
		report_loss(self, loss);
	*loss = (struct keyed_loss){ MIN(loss->from, header->at), MAX(loss->last, header->at) };
	return true;
}

unsigned keyed_execute(gale_task *task, const void *rows, unsigned count)
{
	struct keyed *self = gale_state(task);
	if (self->behind && state_items(self) > self->most_while_behind)
		return 0;
	const unsigned side = self->sides == SIDES ? gale_current_input(task) : LEFT;
	const struct keyed_input *input = &self->inputs[side];
	const size_t stride = input->schema->size;
	const int64_t clock = self->options->by_clock ? gale_now().ns : 0;
	struct keyed_loss loss = NO_LOSS;
	unsigned done = 0;
	bool good = true;
	begin_output(self);
	do {
		const unsigned burst = MIN(count - done, BURST);
		const char *row = (const char *)rows + done * stride;
		const struct key_batch keys = key_read(&self->key, input->key, row, stride, burst);
		void *entries[BURST];
		gale_table_add(self->table, keys.first, keys.stride, burst, entries);
		prefetch_rows(self, entries, burst, true);
		for (unsigned i = 0; good && i < burst; i++, row += stride) {
			pack(self, side, row, clock);
			self->incoming_anchor = done + i;
			good = take(self, entries[i]) || overflow(self, &loss);
		}
		done += burst;
	} while (good && done < count && !is_blocked(self) && !gale_should_yield(task));
	end_output(self);
	report_loss(self, &loss);
	return good ? done : 0;
}
