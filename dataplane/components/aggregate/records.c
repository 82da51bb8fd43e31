// SPDX-License-Identifier: BSD-3-Clause
// Records: each key's rows, cut where one of `rows`, `idle` and `max_age` says.
//
// A row that finds its key's record over ends it and starts the next, so the cuts depend on the
// input alone. A timer wheel finds the records that no row comes to end. A record stays in its
// bucket when its deadline moves, and is filed again when that bucket's turn comes, so the work
// goes with the records that are due, however large the table.
#include <stdlib.h>
#include <sys/param.h>

#include "aggregator.h"
#include "times.h"

enum { BUCKETS = 4096, BUCKETS_PER_TIMEOUT = 256, ENDING_AT_ONCE = 64 };
#define LONGEST_BUCKET (100 * GALE_MILLISECOND)

enum reason { BY_IDLE, BY_MAX_AGE, BY_ROWS, BY_END };

// It follows the cells of a state.
struct record {
	uint64_t rows; // 0 once it has ended
	int64_t first, last; // the rows' times
	// By the watermark, where the rows were behind that.
	int64_t too_old, deadline;
	struct record *next; // in its bucket; NULL outside the wheel
	gale_hold hold;
};

static struct record end_of_bucket;

struct records {
	struct groups groups;
	uint64_t idle, max_age; // UINT64_MAX for none
	struct record *wheel[BUCKETS];
	int64_t turn,
		goal; // buckets, counted from the epoch: the next to sweep, and the first not to
	struct record *sweeping;
	struct groups_cursor flushed;
	bool dismantling;

	// Records that are over but not yet emitted.
	unsigned ending;
	void *states[ENDING_AT_ONCE];
	enum reason reasons[ENDING_AT_ONCE];
	int64_t ends[ENDING_AT_ONCE];
	uint64_t lone[];
};

static struct record *record_of(const struct aggregator *self, void *state)
{
	return (struct record *)((char *)state + self->plan->state_size);
}

static void *state_of(const struct aggregator *self, struct record *record)
{
	return (char *)record - self->plan->state_size;
}

static void start_afresh(struct aggregator *self)
{
	struct records *records = self->records;
	memset(records->lone, 0, self->state_size);
	records->groups = groups_new(self, records->lone);
	records->flushed = (struct groups_cursor){ 0 };
	records->dismantling = false;
	records->sweeping = &end_of_bucket;
	for (size_t i = 0; i < BUCKETS; i++)
		records->wheel[i] = &end_of_bucket;
}

static void open_records(struct aggregator *self)
{
	const struct plan *plan = self->plan;
	self->state_size += self->tracked ? sizeof(struct record) : offsetof(struct record, hold);
	struct records *records = self->records =
		gale_alloc(1, sizeof(*records) + self->state_size);
	records->idle = plan->idle ? (uint64_t)plan->idle : UINT64_MAX;
	records->max_age = plan->max_age ? (uint64_t)plan->max_age : UINT64_MAX;
	records->turn = records->goal = INT64_MIN;
	self->grain = (int64_t)MIN(MIN(records->idle, records->max_age) / BUCKETS_PER_TIMEOUT,
				   LONGEST_BUCKET);
	start_afresh(self);
}

static void close_records(struct aggregator *self)
{
	while (!groups_dismantle(&self->records->groups))
		;
	free(self->records);
}

static void file(struct aggregator *self, struct record *record)
{
	if (!plan_needs_time(self->plan))
		return;
	struct records *records = self->records;
	int64_t turn = MAX(period_of(record->deadline, self->grain), records->turn);
	struct record **bucket = &records->wheel[(uint64_t)turn % BUCKETS];
	record->next = *bucket;
	*bucket = record;
}

static void emit_ending(struct aggregator *self, gale_out *out)
{
	static const gale_text names[] = {
		[BY_IDLE] = { "idle", 4 },
		[BY_MAX_AGE] = { "max_age", 7 },
		[BY_ROWS] = { "rows", 4 },
		[BY_END] = { "end", 3 },
	};
	struct records *records = self->records;
	const struct row_layout *to = &self->output;
	for (unsigned count, done = 0; done < records->ending; done += count) {
		char *row = gale_out_rows(out, &count);
		count = MIN(count, records->ending - done);
		groups_write(self, &records->groups, records->states + done, count, to, row);
		for (unsigned i = done; i < done + count; i++, row += to->stride) {
			write_constant(to, to->reason, &names[records->reasons[i]],
				       sizeof(gale_text), row, 1);
			write_constant(to, to->time, &records->ends[i], sizeof(int64_t), row, 1);
			const struct record *record = record_of(self, records->states[i]);
			gale_out_commit(out,
					self->tracked ? gale_anchor_to(self->task, &record->hold, 1)
						      : GALE_UNANCHORED,
					1);
		}
	}
	// Rows that point into the table, or are anchored to a hold, must leave first.
	if (self->tracked || self->key.views)
		gale_out_end(out);
}

static void forget(struct aggregator *self, void *state)
{
	struct groups *groups = &self->records->groups;
	if (state == groups->lone)
		groups->lone_in_use = false;
	else
		gale_table_remove(groups->table, state);
}

// Emits the records that are over, and empties them. If `gone`, they leave the table too.
static void release(struct aggregator *self, gale_out *out, bool gone)
{
	struct records *records = self->records;
	emit_ending(self, out);
	for (unsigned i = 0; i < records->ending; i++) {
		struct record *record = record_of(self, records->states[i]);
		if (self->tracked) {
			gale_ack(self->task, record->hold);
			record->hold = (gale_hold){ 0 };
		}
		record->rows = 0;
		groups_reset(self, &records->groups, records->states[i]);
		if (gone)
			forget(self, records->states[i]);
	}
	records->ending = 0;
}

static void end(struct aggregator *self, gale_out *out, void *state, enum reason reason,
		int64_t time, bool gone)
{
	struct records *records = self->records;
	bool lone = state == records->lone;
	if (lone && records->ending)
		release(self, out, gone);
	records->states[records->ending] = state;
	records->reasons[records->ending] = reason;
	records->ends[records->ending++] = time;
	if (lone || records->ending == MIN(ENDING_AT_ONCE, aggregator_stint(self)))
		release(self, out, gone);
}

static enum reason reason_for_deadline(const struct record *record)
{
	return record->deadline == record->too_old ? BY_MAX_AGE : BY_IDLE;
}

static uint64_t distance(int64_t earlier, int64_t later)
{
	return later > earlier ? (uint64_t)later - (uint64_t)earlier : 0;
}

// Whether a row cannot join a record. Time may run backwards, by any amount.
static bool is_over(const struct records *records, const struct record *record, int64_t time,
		    int64_t now, enum reason *reason)
{
	*reason = reason_for_deadline(record);
	if (now >= record->deadline && now != INT64_MAX)
		return true;
	*reason = BY_IDLE;
	if (MAX(distance(time, record->first), distance(record->last, time)) >= records->idle)
		return true;
	*reason = BY_MAX_AGE;
	return distance(MIN(time, record->first), MAX(time, record->last)) >= records->max_age;
}

static void touch(struct aggregator *self, struct record *record, int64_t time, int64_t now)
{
	const struct records *records = self->records;
	if (!record->rows++) {
		record->first = record->last = time;
		record->too_old = time_after(now, records->max_age);
		record->deadline = INT64_MIN;
	}
	record->first = MIN(record->first, time);
	record->last = MAX(record->last, time);
	record->deadline =
		MAX(record->deadline, MIN(time_after(now, records->idle), record->too_old));
	if (!record->next)
		file(self, record);
}

// Rows wait to be folded until one of their records ends, or the strip does.
struct strip {
	const char *rows;
	unsigned folded;
	void *states[STRIP];
};

static bool fold_before(struct aggregator *self, struct strip *strip, unsigned row)
{
	unsigned first = strip->folded;
	strip->folded = row;
	return groups_fold(self, &self->records->groups, &self->input,
			   strip->rows + first * self->input.stride, row - first,
			   strip->states + first);
}

static void end_now(struct aggregator *self, gale_out *out, void *state, enum reason reason,
		    int64_t time)
{
	end(self, out, state, reason, time, false);
	release(self, out, false);
}

static bool add_strip(struct aggregator *self, gale_out *out, const char *rows, unsigned first,
		      unsigned count)
{
	struct records *records = self->records;
	const struct row_layout *from = &self->input;
	struct strip strip;
	strip.rows = rows;
	strip.folded = 0;
	if (!groups_find(self, &records->groups, from, rows, count, strip.states))
		return false;

	int64_t time = self->watermark, now = time;
	for (unsigned i = 0; i < count; i++) {
		struct record *record = record_of(self, strip.states[i]);
		if (!self->by_clock) {
			time = *(const int64_t *)(rows + i * from->stride + from->time);
			now = MAX(time, self->watermark);
		}
		enum reason reason;
		if (record->rows && is_over(records, record, time, now, &reason)) {
			if (!fold_before(self, &strip, i))
				return false;
			end_now(self, out, strip.states[i], reason, MIN(record->deadline, now));
		}
		touch(self, record, time, now);
		if (self->tracked) {
			gale_hold_rows(self->task, &record->hold, first + i, 1);
			gale_hold_patiently(self->task, record->hold);
		}
		if (record->rows == (uint64_t)self->plan->rows) {
			if (!fold_before(self, &strip, i + 1))
				return false;
			end_now(self, out, strip.states[i], BY_ROWS, now);
		}
	}
	if (!fold_before(self, &strip, count))
		return false;
	// A sketch without room sends its row to overflow only as it is folded.
	struct record *lone = record_of(self, records->lone);
	const struct cell *tally = self->plan->tally;
	if (tally && !lone->rows && records->lone[tally->offset / sizeof(uint64_t)])
		touch(self, lone, time, now);
	return true;
}

static bool add_to_records(struct aggregator *self, const char *rows, unsigned count)
{
	gale_out out = gale_out_begin(self->task, 0);
	bool good = true;
	for (unsigned first = 0; good && first < count; first += STRIP)
		good = add_strip(self, &out, rows + first * self->input.stride, first,
				 MIN(count - first, STRIP));
	gale_out_end(&out);
	return good;
}

static bool advance_records(struct aggregator *self)
{
	return period_of(self->watermark, self->grain) > self->records->goal;
}

static bool records_are_behind(const struct aggregator *self)
{
	return self->records->turn < period_of(self->earlier, self->grain);
}

static void pass_time_on(struct aggregator *self, gale_out *out)
{
	release(self, out, true);
	gale_out_end(out);
	if (self->records->goal != INT64_MIN)
		gale_advance(self->task,
			     (gale_time){ period_start(self->records->goal, self->grain) });
}

// Looks at one record or bucket; false if the wheel has caught up with the watermark.
static bool sweep_step(struct aggregator *self, gale_out *out)
{
	struct records *records = self->records;
	struct record *record = records->sweeping;
	if (record != &end_of_bucket) {
		records->sweeping = record->next;
		__builtin_prefetch(record->next);
		record->next = NULL;
		if (!record->rows)
			forget(self, state_of(self, record));
		else if (record->deadline > self->watermark)
			file(self, record);
		else
			end(self, out, state_of(self, record), reason_for_deadline(record),
			    record->deadline, true);
	} else if (records->turn < records->goal) {
		struct record **bucket = &records->wheel[(uint64_t)records->turn++ % BUCKETS];
		records->sweeping = *bucket;
		*bucket = &end_of_bucket;
	} else {
		pass_time_on(self, out);
		if (self->watermark == INT64_MIN || !advance_records(self))
			return false;
		// However far time has jumped, one round visits every record.
		records->goal = period_of(self->watermark, self->grain);
		records->turn = MAX(records->turn, records->goal - BUCKETS);
	}
	return true;
}

// Ends some records, whatever their deadlines; false once the table is gone.
static bool flush_step(struct aggregator *self, gale_out *out)
{
	struct records *records = self->records;
	if (records->dismantling) {
		if (!groups_dismantle(&records->groups))
			return true;
		start_afresh(self);
		return false;
	}
	void *states[ENDING_AT_ONCE];
	unsigned count = groups_walk(self, &records->groups, &records->flushed, states,
				     MIN(ENDING_AT_ONCE, aggregator_stint(self)));
	for (unsigned i = 0; i < count; i++) {
		const struct record *record = record_of(self, states[i]);
		if (record->rows && record->deadline <= self->watermark)
			end(self, out, states[i], reason_for_deadline(record), record->deadline,
			    false);
		else if (record->rows)
			end(self, out, states[i], BY_END, MAX(record->last, self->watermark),
			    false);
	}
	release(self, out, false);
	records->dismantling = !count;
	return true;
}

static bool work_on_records(struct aggregator *self)
{
	gale_out out = gale_out_begin(self->task, 0);
	bool more = true;
	for (unsigned steps = 1; more && !gale_out_blocked(&out); steps++) {
		more = sweep_step(self, &out);
		bool flushed = !more && self->flushing;
		if (flushed)
			more = flush_step(self, &out);
		if ((flushed || steps % aggregator_stint(self) == 0) &&
		    gale_should_yield(self->task))
			break;
	}
	release(self, &out, true);
	gale_out_end(&out);
	return !more;
}

static void bequeath_record(struct aggregator *self, void *state)
{
	const struct groups *groups = &self->records->groups;
	const struct record *record = record_of(self, state);
	struct aggregator *heir = groups_heir(self, groups, state);
	struct groups *heirs = &heir->records->groups;
	const char *row = groups_export(self, groups, &state, 1);
	void *new_state;
	if (!groups_find(heir, heirs, &heir->partial, row, 1, &new_state) ||
	    !groups_fold(heir, heirs, &heir->partial, row, 1, &new_state))
		return;

	// Only overflow can be there already.
	struct record *into = record_of(heir, new_state);
	if (!into->rows) {
		memcpy(into, record, offsetof(struct record, next));
		file(heir, into);
	}
	if (self->tracked && record->hold.handle) {
		gale_bequeath(self->task, record->hold, heir->task, &into->hold);
		gale_hold_patiently(heir->task, into->hold);
	}
}

static void migrate_records(struct aggregator *self)
{
	for (unsigned i = 0; i < gale_heir_count(self->task); i++) {
		struct aggregator *heir = gale_state(gale_heir(self->task, i));
		heir->watermark = MAX(heir->watermark, self->watermark);
		gale_wake(heir->task);
	}
	struct groups_cursor cursor = { 0 };
	for (void *state; groups_walk(self, &self->records->groups, &cursor, &state, 1);)
		if (record_of(self, state)->rows)
			bequeath_record(self, state);
}

const struct mode records_mode = {
	.open = open_records,
	.close = close_records,
	.add = add_to_records,
	.advance = advance_records,
	.work = work_on_records,
	.is_behind = records_are_behind,
	.migrate = migrate_records,
};
