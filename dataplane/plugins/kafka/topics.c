// SPDX-License-Identifier: BSD-3-Clause
// Finds the partitions of the topics, deals them, and decides where to start in each: at its
// position in the checkpoint, or else at the group's offset, or else as the option `start` says.
#include <inttypes.h>
#include <sys/param.h>

#include "reader.h"

// Returns 0 after reporting an error.
static int32_t count_partitions(struct kafka_reader *reader, unsigned topic)
{
	const rd_kafka_metadata_t *metadata;
	rd_kafka_resp_err_t error = rd_kafka_metadata(
		reader->client.handle, 0, reader->topics[topic].handle, &metadata, REQUEST_MS);
	int32_t count = 0;
	if (!error) {
		error = metadata->topic_cnt ? metadata->topics[0].err
					    : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
		count = error ? 0 : metadata->topics[0].partition_cnt;
		rd_kafka_metadata_destroy(metadata);
	}
	rd_kafka_poll(reader->client.handle, 0); // a broker's own error says more, so it goes first
	if (!count)
		kafka_failed(&reader->client, error, "cannot look up the topic %s: %s",
			     reader->options->topics.items[topic], rd_kafka_err2str(error));
	return count;
}

// Fills `offsets` with the offset at a time, or at one end, of each of these partitions.
static bool find_offsets(struct kafka_reader *reader,
			 const rd_kafka_topic_partition_list_t *partitions, int64_t where,
			 rd_kafka_topic_partition_list_t *offsets)
{
	for (int i = 0; i < partitions->cnt; i++)
		rd_kafka_topic_partition_list_add(offsets, partitions->elems[i].topic,
						  partitions->elems[i].partition)
			->offset = where;
	rd_kafka_resp_err_t error =
		rd_kafka_offsets_for_times(reader->client.handle, offsets, REQUEST_MS);
	for (int i = 0; !error && i < offsets->cnt; i++)
		error = offsets->elems[i].err;
	return !error || kafka_failed(&reader->client, error, "cannot find the offsets of %s: %s",
				      partitions->elems[0].topic, rd_kafka_err2str(error));
}

// What the cluster says of a partition. `start` is negative if no message is that recent.
struct kafka_bounds {
	int64_t low, high, start;
};

static void add_partition(struct kafka_reader *reader, unsigned topic,
			  const rd_kafka_topic_partition_t *entry, struct kafka_bounds bounds)
{
	struct kafka_partition *partition = partition_new(reader, topic, entry->partition);
	GALE_APPEND(reader->partitions, reader->partition_count, partition);
	group_take_over(partition, entry);
	if (!reader->options->follow)
		partition->end = bounds.high;
	partition->high = bounds.high;
	if (partition_load(partition, reader))
		return;
	// All messages of a partition that was added later came after the start.
	const bool added = entry->partition >= reader->topics[topic].original;
	partition->untouched = entry->offset < 0 &&
			       (added || reader->options->start_at == RD_KAFKA_OFFSET_BEGINNING);
	partition_start_at(partition, partition->untouched ? bounds.low
				      : entry->offset >= 0 ? entry->offset
				      : bounds.start >= 0  ? bounds.start
							   : bounds.high);
	if (partition->next > 0)
		partition->cut = partition->untouched ? KAFKA_CUT_BY_RETENTION : KAFKA_CUT_BY_START;
}

// Every task must agree on the original count, so each reads the notes of all partitions.
static void find_original_count(struct kafka_reader *reader, unsigned topic,
				const rd_kafka_topic_partition_list_t *entries)
{
	int32_t *original = &reader->topics[topic].original;
	for (int i = 0; !*original && i < entries->cnt; i++)
		*original = group_original_count(&entries->elems[i]);
	// The group may have expired, or been renamed, since a checkpoint.
	for (int32_t number = entries->cnt; !*original && number--;) {
		GALE_AUTO_FREE char *name =
			gale_sprintf("%s/%" PRId32, entries->elems[number].topic, number);
		if (gale_feed_position(reader->feed, name).data)
			*original = number + 1;
	}
	*original = *original ?: entries->cnt;
}

static bool is_new_here(const struct kafka_reader *reader, unsigned topic, int32_t number)
{
	if (kafka_task_of(topic, number, gale_task_count(reader->task)) !=
	    gale_task_index(reader->task))
		return false;
	for (size_t i = 0; i < reader->partition_count; i++)
		if (reader->partitions[i]->topic == topic &&
		    reader->partitions[i]->number == number)
			return false;
	return true;
}

static bool deal_partitions(struct kafka_reader *reader, unsigned topic, int32_t count)
{
	const char *name = reader->options->topics.items[topic];
	const int64_t start_at = reader->options->start_at;
	KAFKA_LIST(entries);
	KAFKA_LIST(own);
	KAFKA_LIST(lows);
	KAFKA_LIST(highs);
	KAFKA_LIST(starts);
	for (int32_t number = 0; number < count; number++) {
		rd_kafka_topic_partition_list_add(entries, name, number);
		if (is_new_here(reader, topic, number))
			rd_kafka_topic_partition_list_add(own, name, number);
	}
	// The end is found last, so that no commit of another run can lie beyond it.
	if ((own->cnt && (!find_offsets(reader, own, RD_KAFKA_OFFSET_BEGINNING, lows) ||
			  (start_at >= 0 && !find_offsets(reader, own, start_at, starts)))) ||
	    !group_fetch(reader, entries) ||
	    (own->cnt && !find_offsets(reader, own, RD_KAFKA_OFFSET_END, highs)))
		return false;
	find_original_count(reader, topic, entries);
	for (int i = 0; i < own->cnt; i++)
		add_partition(reader, topic, &entries->elems[own->elems[i].partition],
			      (struct kafka_bounds){ lows->elems[i].offset, highs->elems[i].offset,
						     starts->cnt ? starts->elems[i].offset : -1 });
	reader->topics[topic].partitions = count;
	return true;
}

bool topics_look_up(struct kafka_reader *reader)
{
	for (unsigned topic = 0; topic < reader->options->topics.count; topic++) {
		const int32_t count = count_partitions(reader, topic);
		if (!count || (count > reader->topics[topic].partitions &&
			       !deal_partitions(reader, topic, count)))
			return false;
	}
	return true;
}
