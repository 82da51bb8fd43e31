// SPDX-License-Identifier: BSD-3-Clause
// Commits offsets to the consumer group. Each carries a note, "gale1 EPOCH ORIGINAL" and then
// ranges of offsets that a bolt has crashed on. A run takes a greater epoch than any that it finds,
// and reads the notes back before each commit, so an older run of the same group finds out and
// ends.
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/duration.h>

#include "reader.h"

#define NOTE_PREFIX "gale1 "

// A broker takes a note of up to 4,096 bytes by default.
enum { NOTE_RANGES = 64, POLL_MS = 10 };

struct kafka_note {
	int64_t epoch, original;
	char *text; // for the caller to free
	const char *suspects;
};

// All is zero if the offset is not Gale's.
static struct kafka_note read_note(const rd_kafka_topic_partition_t *entry)
{
	char *text = gale_sprintf("%.*s", (int)entry->metadata_size,
				  entry->metadata ? (const char *)entry->metadata : "");
	int64_t parts[2];
	const char *rest =
		strncmp(text, NOTE_PREFIX, strlen(NOTE_PREFIX)) == 0
			? kafka_read_numbers(text + strlen(NOTE_PREFIX), parts, GALE_COUNT(parts))
			: NULL;
	return rest ? (struct kafka_note){ parts[0], parts[1], text, rest }
		    : (struct kafka_note){ .text = text, .suspects = "" };
}

bool group_fetch(struct kafka_reader *reader, rd_kafka_topic_partition_list_t *entries)
{
	rd_kafka_resp_err_t error = rd_kafka_committed(reader->client.handle, entries, REQUEST_MS);
	for (int i = 0; !error && i < entries->cnt; i++)
		error = entries->elems[i].err;
	// Some brokers answer so for a group that has no offsets yet.
	return !error || error == RD_KAFKA_RESP_ERR_GROUP_ID_NOT_FOUND ||
	       kafka_failed(&reader->client, error, "cannot read the offsets of the group %s: %s",
			    reader->group, rd_kafka_err2str(error));
}

int32_t group_original_count(const rd_kafka_topic_partition_t *entry)
{
	const struct kafka_note note = read_note(entry);
	free(note.text);
	return (int32_t)MIN(MAX(note.original, 0), INT32_MAX);
}

void group_take_over(struct kafka_partition *partition, const rd_kafka_topic_partition_t *entry)
{
	const struct kafka_note note = read_note(entry);
	partition->epoch = MAX(gale_after(note.epoch, 1), gale_now().ns);
	ranges_parse(&partition->suspects, note.suspects);
	free(note.text);
}

static rd_kafka_topic_partition_t *add_entry(const struct kafka_reader *reader,
					     rd_kafka_topic_partition_list_t *entries,
					     const struct kafka_partition *partition)
{
	return rd_kafka_topic_partition_list_add(
		entries, reader->options->topics.items[partition->topic], partition->number);
}

// This also brings back an offset that the group has let expire.
bool group_check(struct kafka_reader *reader)
{
	KAFKA_LIST(entries);
	for (size_t i = 0; i < reader->partition_count; i++)
		add_entry(reader, entries, reader->partitions[i]);
	if (entries->cnt && !group_fetch(reader, entries))
		return false;
	for (size_t i = 0; i < reader->partition_count; i++) {
		struct kafka_partition *partition = reader->partitions[i];
		const struct kafka_note note = read_note(&entries->elems[i]);
		free(note.text);
		if (note.epoch != partition->epoch)
			partition->committed = -1;
		if (note.epoch <= partition->epoch)
			continue;
		reader->retired = true;
		return gale_abort(reader->task,
				  "a newer run has taken over %s in the group %s; to read a topic "
				  "twice, give each spout its own group",
				  partition->name.data, reader->group);
	}
	return true;
}

static void on_commit(rd_kafka_t *handle, rd_kafka_resp_err_t error,
		      rd_kafka_topic_partition_list_t *entries, void *argument)
{
	(void)handle;
	struct kafka_reader *reader = argument;
	reader->committing = false;
	for (int i = 0; !error && i < entries->cnt; i++)
		error = entries->elems[i].err;
	if (!error)
		return;
	for (size_t i = 0; i < reader->partition_count; i++)
		reader->partitions[i]->committed = -1;
	if (error == RD_KAFKA_RESP_ERR_UNKNOWN_MEMBER_ID) {
		reader->retired = true;
		gale_abort(reader->task, "other consumers are using the group %s; choose another",
			   reader->group);
	} else {
		kafka_failed(&reader->client, error, "cannot commit to the group %s: %s",
			     reader->group, rd_kafka_err2str(error));
	}
}

static void write_note(const struct kafka_reader *reader, struct kafka_partition *partition,
		       rd_kafka_topic_partition_t *entry)
{
	struct kafka_ranges *suspects = &partition->suspects;
	size_t kept = 0;
	for (size_t i = 0; i < suspects->count; i++)
		if (suspects->items[i].to > entry->offset)
			suspects->items[kept++] = suspects->items[i];
	suspects->count = kept;
	gale_buffer note = { 0 };
	gale_buffer_printf(&note, NOTE_PREFIX "%" PRId64 " %" PRId32, partition->epoch,
			   reader->topics[partition->topic].original);
	ranges_format(suspects, NOTE_RANGES, &note);
	entry->metadata = note.data; // the list frees it
	entry->metadata_size = note.size;
}

static bool await_commit(struct kafka_reader *reader, int64_t deadline)
{
	while (reader->committing && gale_clock() < deadline)
		rd_kafka_poll(reader->client.handle, POLL_MS);
	return !reader->committing;
}

bool group_commit(struct kafka_reader *reader)
{
	const int64_t deadline = gale_clock() + REQUEST_MS * GALE_MILLISECOND;
	if (!await_commit(reader, deadline))
		return false;
	KAFKA_LIST(entries);
	for (size_t i = 0; i < reader->partition_count; i++) {
		struct kafka_partition *partition = reader->partitions[i];
		const int64_t offset = reader->checkpoints ? partition->confirmed
							   : partition_first_unacked(partition);
		if (offset == partition->committed)
			continue;
		rd_kafka_topic_partition_t *entry = add_entry(reader, entries, partition);
		entry->offset = partition->committed = offset;
		write_note(reader, partition, entry);
	}
	if (!entries->cnt)
		return true;
	rd_kafka_t *handle = reader->client.handle;
	rd_kafka_queue_t *replies = rd_kafka_queue_get_main(handle);
	reader->committing = true;
	const rd_kafka_resp_err_t error =
		rd_kafka_commit_queue(handle, entries, replies, on_commit, reader);
	rd_kafka_queue_destroy(replies);
	if (error)
		on_commit(handle, error, entries, reader);
	return await_commit(reader, deadline) && reader->partitions[0]->committed >= 0;
}

void group_store_crash(void *argument, const gale_suspect *suspects, size_t count)
{
	struct kafka_reader *reader = argument;
	for (const gale_suspect *suspect = suspects; count--; suspect++) {
		const gale_parcel *parcel = suspect->parcel;
		const struct kafka_run *run = parcel->owner;
		struct kafka_range range = { run->from, run->to, suspect->crashes };
		if (!parcel->lean) {
			range.from = kafka_records(parcel)[suspect->record].offset;
			range.to = range.from + 1;
		} else if (suspect > suspects && suspect[-1].parcel == parcel) {
			continue;
		}
		ranges_add(&run->partition->suspects, range);
		run->partition->committed = -1;
		if (range.crashes > 1)
			gale_warn(reader->task, "a bolt crashed on offset %" PRId64 " of %s",
				  range.from, run->partition->name.data);
	}
	if (!reader->retired)
		group_commit(reader);
}
