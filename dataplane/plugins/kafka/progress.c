// SPDX-License-Identifier: BSD-3-Clause
// Puts fetched messages into parcels, and follows their time. Each partition has its own event
// clock, and the watermark is the least of those of the partitions that are not idle. The partition
// that is furthest behind is read first, so that windows can close during a backlog.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>

#include "reader.h"

// Other partitions wait this long for one whose backlog does not come. It then still holds the
// watermark back.
#define BACKLOG_PATIENCE GALE_SECOND

enum { RUN_MESSAGES = 512, RUN_BYTES = 256 << 10 };

// Messages from before Kafka 0.10 have no time.
static int64_t time_at(const struct kafka_cursor *cursor, unsigned index)
{
	const int64_t milliseconds =
		rd_kafka_message_timestamp(cursor->messages[cursor->first + index], NULL);
	if (milliseconds < 0)
		return MAX(cursor->partition->last_time, 0);
	return MIN(milliseconds, INT64_MAX / GALE_MILLISECOND) * GALE_MILLISECOND;
}

// The time that a partition with messages has reached. As in an event clock, two must agree on it,
// and far stamps count for nothing if those behind them come back.
static int64_t head_time(struct kafka_reader *reader, struct kafka_cursor *cursor)
{
	fetch_ahead(reader, cursor, 2);
	const int64_t time = MIN(time_at(cursor, 0), time_at(cursor, cursor->count > 1));
	if (time <=
	    gale_after(gale_event_clock_watermark(&cursor->partition->clock).ns, GALE_FAR_STAMP))
		return time;
	fetch_ahead(reader, cursor, GALE_STEP_STAMPS);
	for (unsigned i = 2; i < MIN(cursor->count, GALE_STEP_STAMPS); i++) {
		const int64_t later = time_at(cursor, i);
		if (gale_after(later, GALE_FAR_STAMP) < time)
			return later;
		if (later >= gale_after(time, GALE_STEP_SPAN))
			break;
	}
	return time;
}

// The last message waits until the time of the next is known, if a bolt is to be told that.
static unsigned available(const struct kafka_reader *reader, const struct kafka_cursor *cursor)
{
	if (cursor->rewound)
		return 0;
	return cursor->count -
	       (cursor->count && reader->announces && !cursor->at_end && !cursor->misplaced);
}

void progress_hear(struct kafka_reader *reader, int64_t now)
{
	if (now - reader->heard_at >= GALE_ORIGIN_PATIENCE)
		reader->woke_at = now;
	reader->heard_at = now;
}

// Messages that were written together reach us one partition after another. So after a silence,
// each partition gets time to bring its share. While the cluster fails, none is known to be idle.
static bool is_idle(const struct kafka_reader *reader, const struct kafka_cursor *cursor,
		    int64_t now)
{
	if (!cursor->at_end || cursor->count || cursor->rewound)
		return false;
	return !reader->options->follow ||
	       (!atomic_load(&cursor->ready) && !reader->client.troubled &&
		now - MAX(cursor->heard_at, reader->woke_at) >= GALE_ORIGIN_PATIENCE);
}

// A task with nothing to read must not hold up the others, so it follows them at a distance. It
// cannot see those of other workers, and then follows the clock.
static int64_t idle_watermark(struct kafka_reader *reader, int64_t now)
{
	const struct kafka_spout_options *options = reader->options;
	const struct kafka_shared *shared = gale_shared(reader->task);
	int64_t watermark = INT64_MIN;
	if (now - reader->sampled_at >= GALE_ORIGIN_PATIENCE) {
		if (now - reader->sampled_at < 2 * GALE_ORIGIN_PATIENCE)
			watermark = reader->sampled;
		reader->sampled = atomic_load(&shared->furthest);
		reader->sampled_at = now;
		if (options->idle && now - reader->heard_at >= options->idle)
			watermark = MAX(watermark, gale_now().ns - gale_after(options->idle,
									      options->lateness));
	}
	return watermark;
}

// Returns INT64_MIN while a partition has yet to give the row that announces its backlog.
static int64_t find_watermark(struct kafka_reader *reader, int64_t now)
{
	int64_t least = INT64_MAX, furthest = INT64_MIN;
	bool all_idle = true;
	for (size_t i = 0; i < reader->cursor_count; i++) {
		struct kafka_cursor *cursor = &reader->cursors[i];
		int64_t own = gale_event_clock_watermark(&cursor->partition->clock).ns;
		furthest = MAX(furthest, own);
		if (reader->announces && !cursor->announced && (cursor->count || !cursor->at_end))
			return INT64_MIN;
		if (is_idle(reader, cursor, now))
			continue;
		if (cursor->count && !cursor->rewound && !cursor->partition->lost &&
		    !cursor->partition->cut)
			own = MAX(own, cursor->head_time - reader->options->lateness);
		least = MIN(least, own);
		all_idle = false;
	}
	struct kafka_shared *shared = gale_shared(reader->task);
	const int64_t watermark = MAX(MIN(least, furthest), KAFKA_ANNOUNCED);
	for (int64_t known = atomic_load(&shared->furthest);
	     known < watermark &&
	     !atomic_compare_exchange_weak(&shared->furthest, &known, watermark);)
		continue;
	const int64_t followed = all_idle ? idle_watermark(reader, now) : INT64_MIN;
	return MAX(reader->watermark, MAX(watermark, followed));
}

static void put_with_watermark(struct kafka_reader *reader, struct kafka_run *run,
			       int64_t watermark)
{
	run->watermark = watermark;
	reader->watermark = MAX(reader->watermark, watermark);
	reader->has_advanced |= watermark != INT64_MIN;
	gale_feed_put(reader->feed, run->parcel);
}

static void put_gap(struct kafka_reader *reader, struct kafka_gap gap)
{
	struct kafka_run *run = run_new(NULL);
	run->gap = gap;
	gale_feed_put(reader->feed, run->parcel);
}

// Tells the bolts what is missing before a partition's next message.
static void report_gaps(struct kafka_reader *reader, struct kafka_cursor *cursor)
{
	struct kafka_partition *partition = cursor->partition;
	const int64_t until = gale_after(time_at(cursor, 0), 1);
	if (partition->lost)
		put_gap(reader, (struct kafka_gap){ GALE_GAP_LOST, partition->last_time, until });
	bool cut = partition->cut;
	partition->lost = false;
	partition->cut = KAFKA_WHOLE;
	// A start cuts all partitions at about one time, which is no later than the first row's.
	for (size_t i = 0; !reader->has_rows && i < reader->partition_count; i++) {
		if (reader->partitions[i]->cut == KAFKA_CUT_BY_START) {
			reader->partitions[i]->cut = KAFKA_WHOLE;
			cut = true;
		}
	}
	reader->has_rows = true;
	if (cut)
		put_gap(reader, (struct kafka_gap){ GALE_GAP_UNSEEN, INT64_MIN,
						    MIN(until, reader->started.ns) });
}

// The other clocks belong to the timeline that has ended. They start again, so that a step that
// several partitions share is taken once.
static void put_step(struct kafka_reader *reader, const struct kafka_partition *partition)
{
	struct kafka_shared *shared = gale_shared(reader->task);
	struct kafka_run *run = run_new(NULL);
	run->step = gale_alloc(1, sizeof *run->step);
	*run->step = partition->clock;
	gale_feed_put(reader->feed, run->parcel);
	for (size_t i = 0; i < reader->partition_count; i++)
		if (reader->partitions[i] != partition)
			reader->partitions[i]->clock =
				gale_event_clock_new(reader->options->lateness);
	reader->watermark = reader->sampled = INT64_MIN;
	atomic_store(&shared->furthest, INT64_MIN);
}

static struct kafka_record record_of(const struct kafka_reader *reader,
				     const rd_kafka_message_t *message, gale_time time,
				     uint64_t behind)
{
	if (time.ns < reader->watermark)
		behind = MAX(behind, (uint64_t)(reader->watermark - time.ns));
	return (struct kafka_record){ message->offset, time, behind,
				      reader->keyed ? message->key_len : 0, !message->payload };
}

// Fills in the records of a run that ends before the time `limit`, and returns their number.
// `stepped` is set if the message after them belongs to a new timeline.
static unsigned describe(struct kafka_reader *reader, struct kafka_cursor *cursor, int64_t limit,
			 struct kafka_record *records, size_t *bytes, bool *stepped)
{
	struct kafka_partition *partition = cursor->partition;
	const unsigned most = MIN(available(reader, cursor), RUN_MESSAGES);
	const int64_t passed = gale_event_clock_watermark(&partition->clock).ns;
	unsigned count = 0;
	for (; count < most && *bytes < RUN_BYTES; count++) {
		const rd_kafka_message_t *message = cursor->messages[cursor->first + count];
		const gale_time time = { time_at(cursor, count) };
		uint64_t behind = 0;
		// A run's offsets must not take in any that the checkpoint has counted.
		if (count && message->offset != records[count - 1].offset + 1 &&
		    records[count - 1].offset < partition->counted)
			break;
		if (reader->timed) {
			// Whether this begins a step depends on the watermark of the rows before
			// it.
			const bool may_step =
				time.ns >= passed &&
				gale_after(time.ns, GALE_FAR_STAMP) < partition->last_time;
			if (count && (time.ns > limit || may_step))
				break;
			// A step that goes no further back than the watermark concerns no window.
			*stepped = !gale_event_clock_see(&partition->clock, time) &&
				   time.ns < reader->watermark;
			if (*stepped)
				break;
			behind = gale_event_clock_behind(&partition->clock, time);
		}
		records[count] = record_of(reader, message, time, behind);
		partition->last_time = time.ns;
		*bytes += message->len + records[count].key_size;
		__builtin_prefetch(message->payload);
	}
	return count;
}

static void mark_suspects(const struct kafka_run *run)
{
	gale_parcel *parcel = run->parcel;
	const struct kafka_ranges *suspects = &run->partition->suspects;
	for (size_t s = 0; s < suspects->count; s++) {
		const struct kafka_range range = suspects->items[s];
		for (unsigned i = 0; range.to > run->from && i < parcel->count; i++) {
			const int64_t offset = kafka_records(parcel)[i].offset;
			if (offset < range.from || offset >= range.to)
				continue;
			parcel->lean = false;
			gale_parcel_suspect(parcel, i,
					    MAX(range.crashes, gale_parcel_crashes(parcel, i)));
		}
	}
}

// Moves the cursor's first messages into the run's parcel.
static void fill(struct kafka_run *run, struct kafka_cursor *cursor,
		 const struct kafka_record *records, unsigned count, size_t bytes)
{
	gale_parcel *parcel = run->parcel;
	gale_buffer_room(&parcel->bytes, count * sizeof *records + bytes);
	gale_buffer_add(&parcel->bytes, records, count * sizeof *records);
	for (unsigned i = 0; i < count; i++) {
		const rd_kafka_message_t *message = cursor->messages[cursor->first + i];
		gale_buffer_add(&parcel->bytes, message->key, records[i].key_size);
		gale_parcel_add(parcel, message->payload, message->len);
	}
	mark_suspects(run);
	cursor_drop(cursor, count);
}

// The clock has seen these messages already.
void progress_put_again(struct kafka_reader *reader, struct kafka_cursor *cursor,
			struct kafka_run *run, unsigned count)
{
	struct kafka_partition *partition = cursor->partition;
	struct kafka_record records[CURSOR_MESSAGES];
	for (unsigned i = 0; i < count; i++)
		records[i] = record_of(reader, cursor->messages[cursor->first + i],
				       (gale_time){ time_at(cursor, i) }, 0);
	partition->failed_runs--;
	run->parcel = gale_parcel_new(partition->name.data);
	run->parcel->owner = run;
	run->parcel->again = run->awaited;
	run->next.ns = cursor->announced ? partition->last_time : INT64_MIN;
	run->watermark = INT64_MIN;
	fill(run, cursor, records, count, 0);
	gale_feed_put(reader->feed, run->parcel);
}

static void put_run(struct kafka_reader *reader, struct kafka_cursor *cursor, int64_t limit,
		    int64_t now)
{
	struct kafka_record records[RUN_MESSAGES];
	size_t bytes = 0;
	bool stepped = false;
	if (cursor->count < RUN_MESSAGES / 2)
		fetch_ahead(reader, cursor, RUN_MESSAGES);
	report_gaps(reader, cursor);
	const unsigned count = describe(reader, cursor, limit, records, &bytes, &stepped);
	if (count) {
		struct kafka_run *run = run_new(cursor->partition);
		run->from = records[0].offset;
		run->to = cursor->partition->next = records[count - 1].offset + 1;
		// A limit on retries is for single messages.
		run->parcel->lean = reader->options->retries < 0;
		fill(run, cursor, records, count, bytes);
		cursor->announced = cursor->count;
		run->next.ns = cursor->count ? time_at(cursor, 0) : INT64_MIN;
		if (reader->timed && cursor->count)
			cursor->head_time = head_time(reader, cursor);
		put_with_watermark(reader, run,
				   reader->timed && !stepped ? find_watermark(reader, now)
							     : INT64_MIN);
	}
	if (stepped)
		put_step(reader, cursor->partition);
}

static struct kafka_cursor *next_in_turn(struct kafka_reader *reader)
{
	for (size_t i = 0; i < reader->cursor_count; i++) {
		struct kafka_cursor *cursor =
			&reader->cursors[reader->turn++ % reader->cursor_count];
		if (available(reader, cursor))
			return cursor;
	}
	return NULL;
}

// Picks the partition that is furthest behind. It may be read up to the time `limit`, which is
// ahead of the next one by the lateness. First, each that has new messages gives one row.
static struct kafka_cursor *next_in_time(struct kafka_reader *reader, int64_t now, int64_t *limit)
{
	struct kafka_cursor *earliest = NULL, *unannounced = NULL;
	int64_t second = INT64_MAX, awaited = INT64_MAX;
	for (size_t i = 0; i < reader->cursor_count; i++) {
		struct kafka_cursor *cursor = &reader->cursors[i];
		if (cursor->count && !cursor->rewound)
			cursor->head_time = head_time(reader, cursor);
		if (!available(reader, cursor)) {
			if (!cursor->at_end && now - cursor->heard_at < BACKLOG_PATIENCE)
				awaited = MIN(awaited, cursor->partition->last_time);
			continue;
		}
		if (reader->announces && !cursor->announced)
			unannounced = cursor;
		if (earliest && cursor->head_time >= earliest->head_time) {
			second = MIN(second, cursor->head_time);
		} else {
			second = earliest ? earliest->head_time : second;
			earliest = cursor;
		}
	}
	*limit = gale_after(MIN(second, awaited), reader->options->lateness);
	if (!earliest || earliest->head_time > *limit)
		return NULL;
	if (!unannounced || unannounced == earliest)
		return earliest;
	*limit = INT64_MIN;
	return unannounced;
}

bool progress_put(struct kafka_reader *reader)
{
	const int64_t now = gale_clock();
	int64_t limit = INT64_MAX;
	struct kafka_cursor *cursor =
		reader->timed ? next_in_time(reader, now, &limit) : next_in_turn(reader);
	if (cursor) {
		put_run(reader, cursor, limit, now);
		return true;
	}
	const int64_t watermark = reader->timed ? find_watermark(reader, now) : INT64_MIN;
	// Bolts do not know a watermark that was restored.
	if (watermark > (reader->has_advanced ? reader->watermark : INT64_MIN))
		put_with_watermark(reader, run_new(NULL), watermark);
	return false;
}

void progress_emitted(gale_task *task, gale_parcel *parcel)
{
	struct kafka_reader *reader = gale_state(task);
	const struct kafka_run *run = parcel->owner;
	if (run->step) {
		gale_event_clock_step(task, run->step);
		atomic_store(&reader->promised, INT64_MIN);
	}
	if (run->gap.from < run->gap.to)
		gale_report_gap_ns(task, run->gap.kind, run->gap.from, run->gap.to);
	if (run->watermark > atomic_load(&reader->promised))
		atomic_store(&reader->promised, run->watermark);
	gale_advance(task, (gale_time){ run->watermark });
}
