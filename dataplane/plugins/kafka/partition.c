// SPDX-License-Identifier: BSD-3-Clause
// Keeps account of which messages of a partition are settled, and turns that into its position in
// a checkpoint. A position is the text "VERSION COUNTED WATERMARK LAST_TIME CUT", and then ranges:
// all messages before the offset COUNTED have been counted, except those in the ranges.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>

#include "reader.h"

enum { POSITION_VERSION = 1, CLOCK_SEED_STAMPS = 3 };

struct kafka_position {
	int64_t version, counted, watermark, last_time, cut;
	const char *holes;
};

struct kafka_partition *partition_new(const struct kafka_reader *reader, unsigned topic,
				      int32_t number)
{
	const char *topic_name = reader->options->topics.items[topic];
	gale_buffer name = { 0 }; // which is padded, as a row's views must be
	gale_buffer_printf(&name, "%s/%" PRId32, topic_name, number);
	gale_buffer_string(&name);
	struct kafka_partition *partition = gale_alloc(1, sizeof *partition);
	*partition = (struct kafka_partition){
		.name = { name.data, name.size },
		.topic_name = { name.data, strlen(topic_name) },
		.topic = topic,
		.number = number,
		.end = INT64_MAX,
		.committed = -1,
		.clock = gale_event_clock_new(reader->options->lateness),
		.last_time = INT64_MIN,
	};
	TAILQ_INIT(&partition->runs);
	return partition;
}

void partition_free(struct kafka_partition *partition)
{
	for (struct kafka_run *run = TAILQ_FIRST(&partition->runs), *next; run; run = next) {
		next = TAILQ_NEXT(run, link);
		free(run);
	}
	free((char *)partition->name.data);
	free(partition->holes.items);
	free(partition->suspects.items);
	free(partition);
}

void partition_start_at(struct kafka_partition *partition, int64_t offset)
{
	partition->next = partition->confirmed = offset;
}

struct kafka_run *run_new(struct kafka_partition *partition)
{
	struct kafka_run *run = gale_alloc(1, sizeof *run);
	run->parcel = gale_parcel_new(partition ? partition->name.data : "");
	run->parcel->owner = run;
	run->partition = partition;
	run->watermark = INT64_MIN;
	if (partition)
		TAILQ_INSERT_TAIL(&partition->runs, run, link);
	return run;
}

// Only at a stop does a parcel with a tree for each record come back unsettled.
void run_return(struct kafka_run *run)
{
	struct kafka_partition *partition = run->partition;
	gale_parcel *parcel = run->parcel;
	if (partition && !gale_parcel_settled(parcel)) {
		unsigned first = 0;
		while (!parcel->lean && gale_parcel_fate(parcel, first) != GALE_UNSETTLED)
			first++;
		if (first)
			run->from = kafka_records(parcel)[first].offset;
		run->parcel = NULL;
		run->awaited = true;
		partition->failed_runs++;
	} else {
		if (partition)
			TAILQ_REMOVE(&partition->runs, run, link);
		free(run->step);
		free(run);
	}
	gale_parcel_free(parcel);
}

struct kafka_run *partition_first_failed(const struct kafka_partition *partition)
{
	struct kafka_run *run = partition->failed_runs ? TAILQ_FIRST(&partition->runs) : NULL;
	while (run && run->parcel)
		run = TAILQ_NEXT(run, link);
	return run;
}

// The fates in a parcel that is out belong to the lcore, so its first offset stands for it.
int64_t partition_first_unacked(const struct kafka_partition *partition)
{
	const struct kafka_run *oldest = TAILQ_FIRST(&partition->runs);
	return oldest ? oldest->from : partition->next;
}

bool partition_has_counted(const struct kafka_partition *partition, int64_t offset)
{
	if (offset >= partition->counted)
		return false;
	size_t low = 0, high = partition->holes.count;
	while (low < high) {
		const size_t middle = (low + high) / 2;
		if (partition->holes.items[middle].to <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low == partition->holes.count || offset < partition->holes.items[low].from;
}

void ranges_add(struct kafka_ranges *ranges, struct kafka_range range)
{
	if (range.from >= range.to)
		return;
	struct kafka_range *last = ranges->count ? &ranges->items[ranges->count - 1] : NULL;
	if (last && last->to == range.from && last->crashes == range.crashes)
		last->to = range.to;
	else
		GALE_APPEND(ranges->items, ranges->count, range);
}

// Writes the last ranges, up to `most` of them.
void ranges_format(const struct kafka_ranges *ranges, size_t most, gale_buffer *out)
{
	for (size_t i = ranges->count - MIN(ranges->count, most); i < ranges->count; i++)
		gale_buffer_printf(out, " %" PRId64 " %" PRId64 " %u", ranges->items[i].from,
				   ranges->items[i].to, ranges->items[i].crashes);
}

const char *kafka_read_numbers(const char *text, int64_t *numbers, size_t count)
{
	for (char *end; count--; text = end) {
		*numbers++ = strtoll(text, &end, 10);
		if (end == text)
			return NULL;
	}
	return text;
}

void ranges_parse(struct kafka_ranges *ranges, const char *text)
{
	for (int64_t parts[3]; (text = kafka_read_numbers(text, parts, GALE_COUNT(parts)));)
		ranges_add(ranges, (struct kafka_range){ parts[0], parts[1], (unsigned)parts[2] });
}

void partition_save(const struct kafka_partition *partition, const struct kafka_reader *reader)
{
	struct kafka_ranges holes = { 0 };
	const int64_t counted = MAX(partition->counted, partition->next);
	int64_t receipt = counted;
	const struct kafka_run *run;
	TAILQ_FOREACH(run, &partition->runs, link) {
		const gale_parcel *parcel = run->parcel;
		const unsigned trees = !parcel || parcel->lean ? 1 : parcel->count;
		int64_t from = run->from;
		for (unsigned i = 0; i < trees; i++) {
			const int64_t to =
				i + 1 < trees ? kafka_records(parcel)[i + 1].offset : run->to;
			const gale_fate fate =
				parcel ? gale_parcel_saved_fate(parcel, i) : GALE_UNSETTLED;
			if (fate == GALE_UNSETTLED)
				ranges_add(&holes, (struct kafka_range){ from, to });
			if (fate == GALE_COVERED)
				receipt = MIN(receipt, from);
			from = to;
		}
	}
	for (size_t i = 0; i < partition->holes.count; i++) {
		const struct kafka_range hole = partition->holes.items[i];
		ranges_add(&holes,
			   (struct kafka_range){ MAX(hole.from, partition->next), hole.to });
	}
	if (holes.count)
		receipt = MIN(receipt, holes.items[0].from);
	GALE_AUTO_BUFFER gale_buffer position = { 0 };
	gale_buffer_printf(&position, "%d %" PRId64 " %" PRId64 " %" PRId64 " %d", POSITION_VERSION,
			   counted, atomic_load(&reader->promised), partition->last_time,
			   partition->cut);
	ranges_format(&holes, SIZE_MAX, &position);
	free(holes.items);
	GALE_AUTO_FREE char *text = gale_sprintf("%" PRId64, receipt);
	gale_feed_set_position(reader->feed, partition->name.data,
			       (gale_text){ position.data, position.size },
			       (gale_text){ text, strlen(text) });
}

static bool read_position(const struct kafka_reader *reader, const char *source,
			  struct kafka_position *position)
{
	const char *text = gale_feed_position(reader->feed, source).data;
	if (!text)
		return false;
	int64_t parts[5] = { 0 };
	text = kafka_read_numbers(text, parts, GALE_COUNT(parts));
	*position =
		(struct kafka_position){ parts[0], parts[1], parts[2], parts[3], parts[4], text };
	return (text && position->version == POSITION_VERSION) ||
	       gale_abort(reader->task, "the checkpoint has no usable position for %s", source);
}

bool partition_load(struct kafka_partition *partition, struct kafka_reader *reader)
{
	struct kafka_position position;
	if (!read_position(reader, partition->name.data, &position))
		return false;
	ranges_parse(&partition->holes, position.holes);
	partition->counted = position.counted;
	partition->last_time = position.last_time;
	// The clock must know where time stood, to notice a step back.
	const int64_t reached = gale_after(reader->watermark, reader->options->lateness);
	for (int i = 0; i < CLOCK_SEED_STAMPS && reader->watermark > KAFKA_ANNOUNCED &&
			position.last_time >= reached;
	     i++)
		gale_event_clock_see(&partition->clock, (gale_time){ reached });
	// Once time has moved, the start has been dealt with.
	partition->cut = position.watermark > KAFKA_ANNOUNCED ? KAFKA_WHOLE : position.cut;
	partition_start_at(partition, partition->holes.count ? partition->holes.items[0].from
							     : position.counted);
	return true;
}

// Bolts went by the least of the old tasks' watermarks.
int64_t partitions_saved_watermark(const struct kafka_reader *reader)
{
	int64_t least = INT64_MAX;
	const char *source;
	struct kafka_position position;
	for (size_t i = 0; (source = gale_feed_source(reader->feed, i)); i++)
		if (read_position(reader, source, &position))
			least = MIN(least, position.watermark);
	return least == INT64_MAX || least == KAFKA_ANNOUNCED ? INT64_MIN : least;
}
