// SPDX-License-Identifier: BSD-3-Clause
// Has librdkafka fetch each partition into a queue of its own, and takes messages and errors from
// those. With separate queues, a partition that is ahead in time can wait while others are read.
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include <gale/value.h>

#include "reader.h"

#define NUDGE_AFTER (2 * GALE_MILLISECOND)

enum {
	BUDGET_FRACTION = 8, // for what librdkafka has fetched
	PARTITION_BYTES_MIN = 128 << 10,
	PARTITION_BYTES_MAX = 32 << 20,
	MESSAGE_OVERHEAD = 512, // roughly what librdkafka keeps for each, beside its content
	FETCH_BYTES_MAX = 1 << 20,
	// For all partitions of a broker. The messages of a larger response leave the cache before
	// they are read, and their memory is faulted in anew each time.
	RESPONSE_BYTES_MAX = 2 << 20,
	HEAD_MESSAGES = 2, // show the time that a partition has reached
	CURSOR_BYTES = 256 << 10,
	PROPERTY_COUNT = 16,
};

// A quarter of a partition's bytes goes to the content of its queue, and a quarter to the overhead.
// The rest is for the fetch that is under way, whose small messages take several times their size.
struct kafka_consumer_settings {
	gale_shown kilobytes, messages, fetch_bytes, response_bytes;
	struct kafka_property properties[PROPERTY_COUNT];
};

static gale_shown decimal(uint64_t number)
{
	return gale_show(GALE_U64, &number);
}

static void choose_settings(struct kafka_consumer_settings *settings, const char *group,
			    size_t partition_bytes)
{
	*settings = (struct kafka_consumer_settings){
		decimal(partition_bytes / 4 / 1024),
		decimal(partition_bytes / 4 / MESSAGE_OVERHEAD),
		decimal(MIN(partition_bytes / 16, FETCH_BYTES_MAX)),
		decimal(MIN(MAX(partition_bytes / 4, FETCH_BYTES_MAX), RESPONSE_BYTES_MAX)),
		{
			{ "group.id", group, "use the option group" },
			{ "enable.auto.commit", "false",
			  "an offset is committed once it is acked" },
			{ "enable.auto.offset.store", "false",
			  "an offset is committed once it is acked" },
			{ "auto.offset.reset", "error",
			  "lost messages would go unseen; use the option start" },
			{ "enable.partition.eof", "true", "windows wait for a partition's end" },
			{ "queued.max.messages.kbytes", settings->kilobytes.text },
			{ "queued.min.messages", settings->messages.text },
			{ "max.partition.fetch.bytes", settings->fetch_bytes.text },
			{ "fetch.max.bytes", settings->response_bytes.text },
			// An idle partition's fetch holds up the others of its broker for this
			// long.
			{ "fetch.wait.max.ms", "50" },
			{ "fetch.queue.backoff.ms", "10" },
			{ "topic.metadata.refresh.interval.ms", "5000" },
			// For a client that joins no group, this only limits how long a commit
			// waits for the coordinator. Closing the client waits for that too.
			{ "session.timeout.ms", "2000" },
		},
	};
}

bool fetch_declare(gale_node *node, struct kafka_spout_options *options)
{
	struct kafka_consumer_settings settings;
	choose_settings(&settings, options->group, PARTITION_BYTES_MAX);
	return kafka_declare(node, &options->client, settings.properties);
}

// This runs on a thread of librdkafka's, when a queue stops being empty.
static void on_ready(rd_kafka_t *handle, void *argument)
{
	(void)handle;
	struct kafka_cursor *cursor = argument;
	atomic_store(&cursor->ready, true);
	eventfd_write(cursor->wake_fd, 1);
}

static void start_fetching(struct kafka_reader *reader, struct kafka_cursor *cursor)
{
	cursor->queue = rd_kafka_queue_new(reader->client.handle);
	rd_kafka_queue_cb_event_enable(cursor->queue, on_ready, cursor);
	cursor->heard_at = gale_clock();
	cursor->at_end = cursor->fetched == cursor->partition->high;
	if (rd_kafka_consume_start_queue(cursor->topic, cursor->number, cursor->fetched,
					 cursor->queue))
		gale_abort(reader->task, "cannot read %s: %s", cursor->partition->name.data,
			   rd_kafka_err2str(rd_kafka_last_error()));
}

static void stop_fetching(struct kafka_cursor *cursor)
{
	if (!cursor->queue)
		return;
	rd_kafka_queue_cb_event_enable(cursor->queue, NULL, NULL);
	rd_kafka_consume_stop(cursor->topic, cursor->number);
	rd_kafka_queue_destroy(cursor->queue);
	cursor->queue = NULL;
}

// This leaves the partitions alone, since a rebalance may have given them away.
void fetch_close(struct kafka_reader *reader)
{
	for (size_t i = 0; i < reader->cursor_count; i++) {
		struct kafka_cursor *cursor = &reader->cursors[i];
		cursor_drop(cursor, cursor->count);
		stop_fetching(cursor);
	}
	for (size_t i = 0; reader->client.handle && i < reader->options->topics.count; i++)
		rd_kafka_topic_destroy(reader->topics[i].handle);
	kafka_close(&reader->client);
	free(reader->cursors);
	gale_unreserve(reader->task, reader->reserved);
	reader->cursors = NULL;
	reader->cursor_count = reader->reserved = 0;
	reader->committing = false;
}

// The limits on queues are fixed when a client is made, and depend on the number of partitions.
bool fetch_open(struct kafka_reader *reader)
{
	gale_task *task = reader->task;
	const size_t count = reader->partition_count;
	fetch_close(reader);
	size_t bytes = gale_budget(task) / BUDGET_FRACTION / gale_local_task_count(task);
	bytes = MIN(MAX(bytes / MAX(count, 1), PARTITION_BYTES_MIN), PARTITION_BYTES_MAX);
	while (!gale_reserve(task, bytes * count) && bytes)
		bytes /= 2;
	reader->reserved = bytes * count;
	struct kafka_consumer_settings settings;
	choose_settings(&settings, reader->group, MAX(bytes, PARTITION_BYTES_MIN));
	if (!kafka_open(&reader->client, settings.properties, NULL))
		return false;
	for (size_t i = 0; i < reader->options->topics.count; i++)
		reader->topics[i].handle = rd_kafka_topic_new(
			reader->client.handle, reader->options->topics.items[i], NULL);
	reader->cursors = gale_alloc(count, sizeof *reader->cursors);
	for (; reader->cursor_count < count; reader->cursor_count++) {
		struct kafka_partition *partition = reader->partitions[reader->cursor_count];
		struct kafka_cursor *cursor = &reader->cursors[reader->cursor_count];
		cursor->partition = partition;
		cursor->topic = reader->topics[partition->topic].handle;
		cursor->number = partition->number;
		cursor->wake_fd = gale_io_fd(gale_feed_io(reader->feed));
		cursor->fetched = partition->next;
		start_fetching(reader, cursor);
	}
	gale_counter_set(reader->partition_gauge, count);
	return true;
}

static void report_loss(struct kafka_reader *reader, struct kafka_partition *partition,
			const char *what)
{
	partition->lost = true;
	gale_warn(reader->task, "%s: %s", partition->name.data, what);
	gale_fault(reader->task, "messages of %s were lost: %s", partition->name.data, what);
}

// Goes on from the first message that the broker still has.
static void find_place(struct kafka_reader *reader, struct kafka_cursor *cursor)
{
	struct kafka_partition *partition = cursor->partition;
	int64_t low, high;
	const rd_kafka_resp_err_t error = rd_kafka_query_watermark_offsets(
		reader->client.handle, rd_kafka_topic_name(cursor->topic), cursor->number, &low,
		&high, REQUEST_MS);
	if (error) {
		kafka_failed(&reader->client, error, "cannot find the offsets of %s: %s",
			     partition->name.data, rd_kafka_err2str(error));
	} else if (cursor->fetched > high) {
		reader->retired = true;
		gale_abort(reader->task,
			   "%s ends at offset %" PRId64 ", but had been read up to %" PRId64
			   ". If the topic was made again, start afresh with another group%s",
			   partition->name.data, high, cursor->fetched,
			   reader->checkpoints ? " and --forget" : "");
	} else if (cursor->fetched < low) {
		int64_t missing = MAX(low - MAX(cursor->fetched, partition->counted), 0);
		for (size_t i = 0; i < partition->holes.count; i++) {
			const struct kafka_range hole = partition->holes.items[i];
			missing += MAX(MIN(hole.to, low) - MAX(hole.from, cursor->fetched), 0);
		}
		GALE_AUTO_FREE char *what = gale_sprintf("offsets %" PRId64 " to %" PRId64
							 " were deleted before they were read",
							 cursor->fetched, low - 1);
		if (partition->untouched) {
			partition->cut = KAFKA_CUT_BY_RETENTION;
		} else if (missing) {
			gale_count(reader->lost, missing);
			report_loss(reader, partition, what);
		}
		cursor->fetched = low;
	}
	cursor->misplaced = false;
	stop_fetching(cursor);
	start_fetching(reader, cursor);
}

static void take_error(struct kafka_reader *reader, struct kafka_cursor *cursor,
		       const rd_kafka_message_t *message)
{
	switch (message->err) {
	case RD_KAFKA_RESP_ERR__PARTITION_EOF:
		// The last offsets may be the markers of transactions, which give no message.
		cursor->fetched =
			MAX(cursor->fetched, MIN(message->offset, cursor->partition->end));
		cursor->at_end = true;
		break;
	case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
		cursor->misplaced = true;
		break;
	// librdkafka passes over a batch that it cannot decode.
	case RD_KAFKA_RESP_ERR__BAD_MSG:
	case RD_KAFKA_RESP_ERR__BAD_COMPRESSION:
	case RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED:
		report_loss(reader, cursor->partition, rd_kafka_message_errstr(message));
		break;
	default:
		kafka_failed(&reader->client, message->err, "cannot read %s: %s",
			     cursor->partition->name.data, rd_kafka_message_errstr(message));
	}
}

// Returns whether the message is to be emitted.
static bool take_message(struct kafka_cursor *cursor, const rd_kafka_message_t *message)
{
	struct kafka_partition *partition = cursor->partition;
	if (message->offset < cursor->fetched)
		return false;
	cursor->fetched = MIN(message->offset + 1, partition->end);
	cursor->at_end = partition->untouched = false;
	return message->offset < partition->end &&
	       (cursor->rewound || !partition_has_counted(partition, message->offset));
}

static void take_from_queue(struct kafka_reader *reader, struct kafka_cursor *cursor,
			    unsigned messages)
{
	struct kafka_partition *partition = cursor->partition;
	memmove(cursor->messages, cursor->messages + cursor->first,
		cursor->count * sizeof(rd_kafka_message_t *));
	cursor->first = 0;
	rd_kafka_message_t **taken = cursor->messages + cursor->count;
	const ssize_t room = messages - cursor->count;
	const int64_t fetched = cursor->fetched;
	atomic_store(&cursor->ready, false);
	const ssize_t count = rd_kafka_consume_batch_queue(cursor->queue, 0, taken, room);
	if (count == room)
		atomic_store(&cursor->ready, true);
	for (ssize_t i = 0; i < count; i++) {
		rd_kafka_message_t *message = taken[i];
		if (message->err)
			take_error(reader, cursor, message);
		if (message->err || !take_message(cursor, message)) {
			rd_kafka_message_destroy(message);
			continue;
		}
		cursor->messages[cursor->count++] = message;
		cursor->bytes += message->len + message->key_len;
	}
	int64_t low, high;
	if (!rd_kafka_get_watermark_offsets(reader->client.handle,
					    rd_kafka_topic_name(cursor->topic), cursor->number,
					    &low, &high))
		partition->high = MAX(partition->high, high);
	if (cursor->fetched == fetched)
		return;
	cursor->at_end |= cursor->fetched >= MIN(partition->high, partition->end);
	cursor->nudged = false;
	cursor->heard_at = gale_clock();
	progress_hear(reader, cursor->heard_at);
	if (cursor->fetched == partition->end)
		stop_fetching(cursor);
}

// Messages are taken just before they are needed, since each is then brought into the cache once.
void fetch_ahead(struct kafka_reader *reader, struct kafka_cursor *cursor, unsigned messages)
{
	while (cursor->count < messages && cursor->queue && atomic_load(&cursor->ready) &&
	       (cursor->count < HEAD_MESSAGES || cursor->bytes < CURSOR_BYTES || cursor->rewound))
		take_from_queue(reader, cursor, messages);
}

static void seek(struct kafka_reader *reader, struct kafka_cursor *cursor, int64_t offset)
{
	cursor_drop(cursor, cursor->count);
	stop_fetching(cursor);
	cursor->fetched = offset;
	cursor->misplaced = false;
	start_fetching(reader, cursor);
}

// Goes back for the oldest run that has failed, and forward again once none is left.
static void fetch_again(struct kafka_reader *reader, struct kafka_cursor *cursor)
{
	struct kafka_run *run = partition_first_failed(cursor->partition);
	if (!run || !cursor->rewound || run->from != cursor->rewound_to) {
		cursor->rewound = run;
		cursor->rewound_to = run ? run->from : cursor->partition->next;
		seek(reader, cursor, cursor->rewound_to);
	}
	if (!run || !gale_feed_hungry(reader->feed))
		return;
	fetch_ahead(reader, cursor, CURSOR_MESSAGES);
	if (cursor->fetched < run->to)
		return;
	unsigned count = 0;
	while (count < cursor->count && cursor->messages[cursor->first + count]->offset < run->to)
		count++;
	cursor->rewound_to = run->to; // where the next failed run often begins
	progress_put_again(reader, cursor, run, count);
}

void fetch_refill(struct kafka_reader *reader)
{
	uint64_t lag = 0;
	for (size_t i = 0; i < reader->cursor_count; i++) {
		struct kafka_cursor *cursor = &reader->cursors[i];
		struct kafka_partition *partition = cursor->partition;
		if (partition->failed_runs || cursor->rewound)
			fetch_again(reader, cursor);
		else
			fetch_ahead(reader, cursor, HEAD_MESSAGES);
		if (cursor->misplaced && (!cursor->count || cursor->rewound))
			find_place(reader, cursor);
		cursor->at_end |= cursor->fetched == partition->end;
		if (!cursor->count && !cursor->rewound)
			partition->next = cursor->fetched;
		lag += MAX(partition->high - partition->next, 0);
	}
	gale_counter_set(reader->lag, lag);
}

void cursor_drop(struct kafka_cursor *cursor, unsigned count)
{
	for (cursor->count -= count; count--; cursor->first++) {
		rd_kafka_message_t *message = cursor->messages[cursor->first];
		cursor->bytes -= message->len + message->key_len;
		rd_kafka_message_destroy(message);
	}
}

// Once it has found a queue full, librdkafka before 2.2 looks at it again only when the broker's
// thread next wakes, which can take a second. Any request to that broker wakes it.
bool fetch_nudge(struct kafka_reader *reader)
{
	bool waiting = false;
	for (size_t i = 0; i < reader->cursor_count; i++) {
		struct kafka_cursor *cursor = &reader->cursors[i];
		if (cursor->at_end || cursor->nudged || cursor->count > 1 ||
		    reader->client.troubled)
			continue;
		waiting = true;
		if (atomic_load(&cursor->ready) || gale_clock() - cursor->heard_at < NUDGE_AFTER)
			continue;
		int64_t low, high;
		cursor->nudged = true;
		rd_kafka_query_watermark_offsets(reader->client.handle,
						 rd_kafka_topic_name(cursor->topic), cursor->number,
						 &low, &high, REQUEST_MS);
		break;
	}
	return waiting;
}
