// SPDX-License-Identifier: BSD-3-Clause
// A record is a run of one key's rows, which the options `rows`, `idle` and `max_age` cut off.
//
// When a row finds that its key's record has expired, it ends that record and starts the next, so
// the cuts depend only on the input. A timer wheel ends the records that get no further row. A
// record stays in its bucket when its deadline moves, and is reinserted when the bucket is swept.
// The work is therefore proportional to the records that are due, not to the size of the table.
#include <stdlib.h>
#include <sys/param.h>

#include "../stores.h"
#include "aggregator.h"
#include "times.h"

enum { BUCKETS = 4096, BUCKETS_PER_TIMEOUT = 256, ENDING_AT_ONCE = 64 };
#define LONGEST_BUCKET (100 * GALE_MILLISECOND)

enum reason { BY_IDLE, BY_MAX_AGE, BY_ROWS, BY_END };

// This is stored after the accumulators of each state.
struct record {
	// Its rows, which are 0 once it has ended, times BUCKETS, plus the bucket that it was last
	// put in. Bit fields would cost a dozen instructions more for each row.
	uint64_t rows_and_bucket;
	int64_t first, last; // the least and the greatest time of its rows
	int64_t age_limit,
		deadline; // counted from the row's time or the watermark, if that is later
	struct record *next; // in its bucket; NULL outside the wheel
	gale_hold hold;
};

static struct record end_of_bucket;

struct records {
	struct groups groups;
	uint64_t idle, max_age; // UINT64_MAX for none
	struct record *wheel[BUCKETS];
	int64_t bucket_next, bucket_end; // the buckets left to sweep, numbered from the epoch
	struct record *sweeping;
	struct groups_cursor flushed;
	bool in_flush, dismantling; // the wheel is not valid in a flush

	// The records that have ended and wait to be emitted together.
	unsigned ending;
	void *states[ENDING_AT_ONCE];
	enum reason reasons[ENDING_AT_ONCE];
	int64_t ends[ENDING_AT_ONCE];
	uint64_t keyless[];
};

static struct record *record_of(const struct aggregator *self, void *state)
{
	return (struct record *)((char *)state + self->plan->state_size);
}

static uint64_t rows_of(const struct record *record)
{
	return record->rows_and_bucket / BUCKETS;
}

static unsigned bucket_of(const struct record *record)
{
	return record->rows_and_bucket % BUCKETS;
}

static void *state_of(const struct aggregator *self, struct record *record)
{
	return (char *)record - self->plan->state_size;
}

static inline void hold_row(const struct aggregator *self, struct record *record, unsigned row)
{
	if (self->tracked) {
		gale_hold_rows(self->task, &record->hold, row, 1);
		gale_hold_patiently(self->task, record->hold);
	}
}

static gale_anchor anchor_of(const struct aggregator *self, const struct record *record)
{
	return self->tracked ? gale_anchor_to(self->task, &record->hold, 1) : GALE_UNANCHORED;
}

static void reset_records(struct aggregator *self)
{
	struct records *records = self->records;
	memset(records->keyless, 0, self->state_size);
	records->groups = groups_new(self, records->keyless);
	records->flushed = (struct groups_cursor){ 0 };
	records->in_flush = records->dismantling = false;
	records->sweeping = &end_of_bucket;
	for (size_t i = 0; i < BUCKETS; i++)
		records->wheel[i] = &end_of_bucket;
}

static void keep_records(struct aggregator *self);

static void open_records(struct aggregator *self)
{
	const struct aggregate_plan *plan = self->plan;
	self->state_size += self->tracked ? sizeof(struct record) : offsetof(struct record, hold);
	struct records *records = self->records =
		gale_alloc(1, sizeof(*records) + self->state_size);
	records->idle = plan->idle ? (uint64_t)plan->idle : UINT64_MAX;
	records->max_age = plan->max_age ? (uint64_t)plan->max_age : UINT64_MAX;
	records->bucket_next = records->bucket_end = INT64_MIN;
	self->resolution = (int64_t)MIN(MIN(records->idle, records->max_age) / BUCKETS_PER_TIMEOUT,
					LONGEST_BUCKET);
	reset_records(self);
	keep_records(self);
}

static void restart_records(struct aggregator *self)
{
	self->records->bucket_next = self->records->bucket_end = INT64_MIN;
}

static void close_records(struct aggregator *self)
{
	while (!groups_dismantle(&self->records->groups))
		;
	free(self->records);
}

static void wheel_insert(struct aggregator *self, struct record *record)
{
	if (!plan_needs_time(self->plan))
		return;
	struct records *records = self->records;
	int64_t bucket_next =
		MAX(period_of(record->deadline, self->resolution), records->bucket_next);
	record->rows_and_bucket = rows_of(record) * BUCKETS + (uint64_t)bucket_next % BUCKETS;
	record->next = records->wheel[bucket_of(record)];
	records->wheel[bucket_of(record)] = record;
}

// A key's next record can be due before its last was, if rows are out of order or a stamp was wild.
// This takes it out of the wheel if the sweep would come to it too late.
static __attribute__((noinline)) void wheel_remove_if_late(struct aggregator *self,
							   struct record *record)
{
	struct records *records = self->records;
	const int64_t next = records->bucket_next;
	const int64_t visit = next + (int64_t)((bucket_of(record) - (uint64_t)next) % BUCKETS);
	if (next != INT64_MIN && visit <= period_of(record->deadline, self->resolution))
		return;
	// It is not found if its bucket is being swept just now.
	struct record **link = &records->wheel[bucket_of(record)];
	while (*link != record && *link != &end_of_bucket)
		link = &(*link)->next;
	if (*link == record) {
		*link = record->next;
		record->next = NULL;
	}
}

// A live record that was still open might have gone on. So might one that was cut by a stop or a
// step back before its deadline.
static bool is_cut(const struct aggregator *self, const struct record *record, enum reason reason)
{
	const gale_time from = { record->last }, to = { record->deadline };
	return reason == BY_END &&
	       (self->plan->live ||
		gale_coverage_of(self->task, from, to).partial_until.ns == INT64_MAX);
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
			if (to->partial != ABSENT || to->lossy != ABSENT)
				write_marks(
					to, is_cut(self, record, records->reasons[i]),
					gale_coverage_of(self->task, (gale_time){ record->first },
							 (gale_time){ time_after(record->last, 1) })
						.lossy,
					row, 1);
			gale_out_commit(out, anchor_of(self, record), 1);
		}
	}
	// Rows that point into the table, or are anchored to a hold, must be sent before a reset.
	if (self->tracked || self->plan->lends_views)
		gale_out_end(out);
}

static void remove_state(struct aggregator *self, void *state)
{
	struct groups *groups = &self->records->groups;
	if (state == groups->keyless)
		groups->keyless_in_use = false;
	else
		gale_table_remove(groups->table, state);
}

// Emits the ended records and resets their states. With `removing`, their keys are deleted too.
static void emit_and_reset(struct aggregator *self, gale_out *out, bool removing)
{
	struct records *records = self->records;
	emit_ending(self, out);
	for (unsigned i = 0; i < records->ending; i++) {
		struct record *record = record_of(self, records->states[i]);
		if (self->tracked) {
			gale_ack(self->task, record->hold);
			record->hold = (gale_hold){ 0 };
		}
		record->rows_and_bucket = bucket_of(record);
		groups_reset(self, &records->groups, records->states[i]);
		if (removing)
			remove_state(self, records->states[i]);
	}
	records->ending = 0;
}

static void end_record(struct aggregator *self, gale_out *out, void *state, enum reason reason,
		       int64_t time, bool removing)
{
	struct records *records = self->records;
	bool keyless = state == records->keyless;
	if (keyless && records->ending)
		emit_and_reset(self, out, removing);
	records->states[records->ending] = state;
	records->reasons[records->ending] = reason;
	records->ends[records->ending++] = time;
	if (keyless || records->ending == MIN(ENDING_AT_ONCE, aggregator_step(self)))
		emit_and_reset(self, out, removing);
}

static enum reason reason_for_deadline(const struct record *record)
{
	return record->deadline == record->age_limit ? BY_MAX_AGE : BY_IDLE;
}

static uint64_t distance(int64_t earlier, int64_t later)
{
	return later > earlier ? (uint64_t)later - (uint64_t)earlier : 0;
}

// Returns true, with the reason, if a row cannot join a record. The row may be older than it.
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

static void update_record(struct aggregator *self, struct record *record, int64_t time, int64_t now)
{
	const struct records *records = self->records;
	record->rows_and_bucket += BUCKETS;
	if (rows_of(record) == 1) {
		const int64_t old_deadline = record->deadline;
		record->first = record->last = time;
		record->age_limit = time_after(now, records->max_age);
		record->deadline = MIN(time_after(now, records->idle), record->age_limit);
		if (record->next && record->deadline < old_deadline)
			wheel_remove_if_late(self, record);
	}
	record->first = MIN(record->first, time);
	record->last = MAX(record->last, time);
	record->deadline =
		MAX(record->deadline, MIN(time_after(now, records->idle), record->age_limit));
	if (!record->next)
		wheel_insert(self, record);
}

// Adds rows from `row` on for as long as each is on time, is the latest of an open record, and ends
// none. Nearly all are, and for those this has the effect of is_over and update_record, with its
// limits in registers. Returns the first row that it has not added.
static unsigned extend_records(const struct aggregator *self, const char *rows, void *const *states,
			       unsigned row, unsigned count)
{
	const struct row_layout *from = &self->input;
	const size_t stride = from->stride, offset = self->plan->state_size;
	const char *times = rows + from->time;
	const char *behinds = from->behind == ABSENT ? times : rows + from->behind;
	const uint64_t keep_behind = from->behind == ABSENT ? 0 : UINT64_MAX;
	const uint64_t idle = self->records->idle, max_age = self->records->max_age;
	const uint64_t most_rows = (uint64_t)self->plan->rows - 2;
	const int64_t watermark = self->watermark;
	for (; row < count; row++) {
		struct record *record = (struct record *)((char *)states[row] + offset);
		const int64_t time = *(const int64_t *)(times + row * stride);
		if (*(const uint64_t *)(behinds + row * stride) & keep_behind || time < watermark ||
		    !record->next || rows_of(record) - 1 >= most_rows || time < record->last ||
		    time >= record->deadline || (uint64_t)time - (uint64_t)record->last >= idle ||
		    (uint64_t)time - (uint64_t)record->first >= max_age)
			break;
		record->rows_and_bucket += BUCKETS;
		record->last = time;
		record->deadline =
			MAX(record->deadline, MIN(time_after(time, idle), record->age_limit));
	}
	return row;
}

// Rows are folded together as late as possible: when a record ends, or at the end of the burst.
struct record_burst {
	const char *rows;
	unsigned folded;
	void *states[BURST];
};

static bool fold_before(struct aggregator *self, struct record_burst *burst, unsigned row)
{
	unsigned first = burst->folded;
	burst->folded = row;
	return groups_fold(self, &self->records->groups, &self->input,
			   burst->rows + first * self->input.stride, row - first,
			   burst->states + first);
}

static bool add_burst(struct aggregator *self, gale_out *out, const char *rows, unsigned first,
		      unsigned count)
{
	struct records *records = self->records;
	const struct row_layout *from = &self->input;
	struct record_burst burst;
	burst.rows = rows;
	burst.folded = 0;
	if (!groups_find(self, &records->groups, from, rows, count, burst.states))
		return false;

	int64_t time = self->watermark, now = time;
	const bool extends = !self->by_clock && !self->tracked && self->plan->rows != 1;
	for (unsigned i = 0; i < count; i++) {
		// The last row is left to the general case, which sets `time` and `now`.
		if (extends)
			i = extend_records(self, rows, burst.states, i, count - 1);
		struct record *record = record_of(self, burst.states[i]);
		if (!self->by_clock) {
			time = *(const int64_t *)(rows + i * from->stride + from->time);
			// Unlike the task's watermark, `behind` does not depend on where batches
			// end.
			const uint64_t behind =
				from->behind == ABSENT
					? 0
					: *(const uint64_t *)(rows + i * from->stride +
							      from->behind);
			now = MAX(time_after(time, behind), self->watermark);
		}
		enum reason reason;
		if (rows_of(record) && is_over(records, record, time, now, &reason)) {
			if (!fold_before(self, &burst, i))
				return false;
			end_record(self, out, burst.states[i], reason, MIN(record->deadline, now),
				   false);
			emit_and_reset(self, out, false);
		}
		update_record(self, record, time, now);
		hold_row(self, record, first + i);
		if (rows_of(record) == (uint64_t)self->plan->rows) {
			if (!fold_before(self, &burst, i + 1))
				return false;
			end_record(self, out, burst.states[i], BY_ROWS, now, false);
			emit_and_reset(self, out, false);
		}
	}
	if (!fold_before(self, &burst, count))
		return false;
	// Folding may have sent rows to the overflow record, if their sketches could not grow.
	struct record *keyless = record_of(self, records->keyless);
	const struct accumulator *row_count = self->plan->row_count;
	if (row_count && !rows_of(keyless) &&
	    records->keyless[row_count->offset / sizeof(uint64_t)])
		update_record(self, keyless, time, now);
	return true;
}

static bool add_to_records(struct aggregator *self, const char *rows, unsigned count)
{
	gale_out out = gale_out_begin(self->task, 0);
	bool good = true;
	for (unsigned first = 0; good && first < count; first += BURST)
		good = add_burst(self, &out, rows + first * self->input.stride, first,
				 MIN(count - first, BURST));
	gale_out_end(&out);
	return good;
}

static bool advance_records(struct aggregator *self)
{
	return period_of(self->watermark, self->resolution) > self->records->bucket_end;
}

static bool records_are_behind(const struct aggregator *self)
{
	return self->records->bucket_next < period_of(self->previous_watermark, self->resolution);
}

static void send_watermark(struct aggregator *self, gale_out *out)
{
	emit_and_reset(self, out, true);
	gale_out_end(out);
	if (self->records->bucket_end != INT64_MIN)
		gale_advance(self->task, (gale_time){ period_start(self->records->bucket_end,
								   self->resolution) });
}

// Visits one record or bucket. Returns false once the wheel has caught up with the watermark.
static bool sweep_step(struct aggregator *self, gale_out *out)
{
	struct records *records = self->records;
	struct record *record = records->sweeping;
	if (record != &end_of_bucket) {
		records->sweeping = record->next;
		__builtin_prefetch(record->next);
		record->next = NULL;
		if (!rows_of(record))
			remove_state(self, state_of(self, record));
		else if (record->deadline > self->watermark)
			wheel_insert(self, record);
		else
			end_record(self, out, state_of(self, record), reason_for_deadline(record),
				   record->deadline, true);
	} else if (records->bucket_next < records->bucket_end) {
		struct record **bucket =
			&records->wheel[(uint64_t)records->bucket_next++ % BUCKETS];
		records->sweeping = *bucket;
		*bucket = &end_of_bucket;
	} else {
		send_watermark(self, out);
		if (self->watermark == INT64_MIN || !advance_records(self))
			return false;
		// However far time has jumped, one revolution of the wheel visits every record.
		records->bucket_end = period_of(self->watermark, self->resolution);
		records->bucket_next = MAX(records->bucket_next, records->bucket_end - BUCKETS);
	}
	return true;
}

// Ends some records, whatever their deadlines. Returns false once the table has been freed.
static bool flush_step(struct aggregator *self, gale_out *out)
{
	struct records *records = self->records;
	if (records->dismantling) {
		if (!groups_dismantle(&records->groups))
			return true;
		reset_records(self);
		return false;
	}
	void *states[ENDING_AT_ONCE];
	unsigned count = groups_walk(self, &records->groups, &records->flushed, states,
				     MIN(ENDING_AT_ONCE, aggregator_step(self)));
	for (unsigned i = 0; i < count; i++) {
		const struct record *record = record_of(self, states[i]);
		if (rows_of(record) && record->deadline <= self->watermark)
			end_record(self, out, states[i], reason_for_deadline(record),
				   record->deadline, false);
		else if (rows_of(record))
			end_record(self, out, states[i], BY_END, MAX(record->last, self->watermark),
				   false);
	}
	emit_and_reset(self, out, false);
	records->dismantling = !count;
	return true;
}

// The wall clock goes on during a flush, but no sweep may follow it until the flush is over.
static bool work_on_records(struct aggregator *self)
{
	struct records *records = self->records;
	gale_out out = gale_out_begin(self->task, 0);
	bool more = true;
	for (unsigned steps = 1; more && !gale_out_blocked(&out); steps++) {
		const bool flushes = records->in_flush;
		more = flushes ? flush_step(self, &out) : sweep_step(self, &out);
		if (!more && !flushes && self->flushing)
			more = records->in_flush = true;
		if ((flushes || steps % aggregator_step(self) == 0) &&
		    gale_should_yield(self->task))
			break;
	}
	emit_and_reset(self, &out, true);
	gale_out_end(&out);
	return !more;
}

// In a store, this comes before each partial row of a record.
struct record_saved {
	uint64_t rows;
	int64_t first, last, age_limit, deadline;
};

static gale_step save_records(gale_task *task, gale_out *out, void *argument)
{
	struct aggregator *self = gale_state(task);
	const struct row_layout *to = &self->prefixed;
	(void)argument;
	do {
		void *states[BURST];
		unsigned count, kept = 0;
		char *rows = gale_out_rows(out, &count);
		count = groups_export_some(self, &self->records->groups, &self->save_cursor, to,
					   rows, states, MIN(count, aggregator_step(self)));
		if (!count) {
			self->save_cursor = (struct groups_cursor){ 0 };
			return GALE_DONE;
		}
		for (unsigned i = 0; i < count; i++) {
			const struct record *record = record_of(self, states[i]);
			if (!rows_of(record))
				continue;
			char *row = rows + kept * to->stride;
			if (kept++ < i)
				memcpy(row, rows + i * to->stride, to->stride);
			*(struct record_saved *)row =
				(struct record_saved){ rows_of(record), record->first, record->last,
						       record->age_limit, record->deadline };
			gale_out_commit(out, anchor_of(self, record), 1);
		}
	} while (!store_should_pause(task, out));
	return GALE_BUSY;
}

static bool load_burst(struct aggregator *self, const char *rows, unsigned first, unsigned count)
{
	const struct row_layout *from = &self->prefixed;
	struct groups *groups = &self->records->groups;
	void *states[BURST];
	if (!groups_find(self, groups, from, rows, count, states) ||
	    !groups_fold(self, groups, from, rows, count, states))
		return false;
	for (unsigned i = 0; i < count; i++, rows += from->stride) {
		const struct record_saved *saved = (const struct record_saved *)rows;
		struct record *record = record_of(self, states[i]);
		// A record with multisets comes in several rows, and each old task may have had an
		// overflow record.
		if (!rows_of(record)) {
			record->rows_and_bucket = saved->rows * BUCKETS;
			record->first = saved->first;
			record->last = saved->last;
			record->age_limit = saved->age_limit;
			record->deadline = saved->deadline;
			wheel_insert(self, record);
		}
		hold_row(self, record, first + i);
	}
	return true;
}

static bool load_records(gale_task *task, const void *rows, unsigned count, void *argument)
{
	struct aggregator *self = gale_state(task);
	bool good = true;
	(void)argument;
	aggregator_set_loading(self, true);
	for (unsigned first = 0; good && first < count; first += BURST)
		good = load_burst(self, (const char *)rows + first * self->prefixed.stride, first,
				  MIN(count - first, BURST));
	aggregator_set_loading(self, false);
	return good;
}

static void keep_records(struct aggregator *self)
{
	aggregator_keep(self, (gale_store){ "records", .opaque_size = sizeof(struct record_saved),
					    .save = save_records, .load = load_records });
}

const struct aggregate_mode records_mode = {
	.open = open_records,
	.close = close_records,
	.add = add_to_records,
	.advance = advance_records,
	.work = work_on_records,
	.is_behind = records_are_behind,
	.restart = restart_records,
};
