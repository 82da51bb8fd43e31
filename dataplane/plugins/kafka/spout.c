// SPDX-License-Identifier: BSD-3-Clause
// The kafka spout: its options and rows, the loop of its I/O thread, and its part in checkpoints
// and rebalances.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/loss.h>
#include <gale/state.h>
#include <gale/value.h>

#include "reader.h"

#define COMMIT_PERIOD GALE_SECOND
#define RETRY_PERIOD (3 * GALE_SECOND)
#define FIRST_RETRY_PERIOD (250 * GALE_MILLISECOND)
#define LOOKUP_PERIOD_MIN (100 * GALE_MILLISECOND)
#define IDLE_POLL (100 * GALE_MILLISECOND)
#define BACKLOG_POLL GALE_MILLISECOND
#define CLUSTER_IDLE (10 * GALE_SECOND)

enum { PARCELS_A_TURN = 16 };

struct kafka_row {
	gale_text message, key, topic;
	uint32_t partition;
	uint64_t offset;
	gale_time time;
	bool tombstone;
	uint64_t behind;
	gale_text origin;
	gale_time next;
};

static unsigned decode(gale_task *task, gale_parcel *parcel, unsigned first, void *untyped,
		       unsigned room)
{
	(void)task;
	const struct kafka_run *run = parcel->owner;
	const struct kafka_partition *partition = run->partition;
	const struct kafka_record *records = kafka_records(parcel);
	struct kafka_row *row = untyped;
	room = MIN(room, parcel->count - first);
	for (unsigned i = first; i < first + room; i++) {
		const struct kafka_record *record = &records[i];
		const char *value = parcel->bytes.data + parcel->records[i].offset;
		*row++ = (struct kafka_row){
			.message = { value, parcel->records[i].size },
			.key = { value - record->key_size, record->key_size },
			.topic = partition->topic_name,
			.partition = (uint32_t)partition->number,
			.offset = (uint64_t)record->offset,
			.time = record->time,
			.tombstone = record->tombstone,
			.behind = record->behind,
			.origin = partition->name,
			.next = i + 1 < parcel->count ? record[1].time : run->next,
		};
	}
	return room;
}

static void save(gale_feed *feed, void *argument)
{
	(void)feed;
	const struct kafka_reader *reader = argument;
	for (size_t i = 0; i < reader->partition_count; i++)
		partition_save(reader->partitions[i], reader);
}

// The next commit takes it to the group.
static bool confirm(void *argument, const char *source, gale_text receipt)
{
	struct kafka_reader *reader = argument;
	for (size_t i = 0; i < reader->partition_count; i++)
		if (strcmp(reader->partitions[i]->name.data, source) == 0)
			reader->partitions[i]->confirmed = strtoll(receipt.data, NULL, 10);
	return true;
}

static void take_returns(gale_feed *feed)
{
	for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
		run_return(parcel->owner);
}

// The group gets the first offsets before any row is emitted, so that after a crash `start: end`
// does not pass over newer messages too.
static void look_up(struct kafka_reader *reader)
{
	const bool found = topics_look_up(reader);
	if (found && !reader->dealt)
		reader->dealt = group_commit(reader);
	if (reader->dealt && reader->cursor_count < reader->partition_count)
		reader->retired = !fetch_open(reader);
	if (reader->retired)
		return;
	const int64_t now = gale_clock();
	if (found && reader->dealt) {
		const int64_t period =
			kafka_duration(&reader->client, "topic.metadata.refresh.interval.ms");
		kafka_succeeded(&reader->client);
		reader->lookup_at = reader->options->follow && period > 0
					    ? now + MAX(period, LOOKUP_PERIOD_MIN)
					    : INT64_MAX;
	} else {
		reader->lookup_at = now + (reader->dealt ? RETRY_PERIOD : FIRST_RETRY_PERIOD);
	}
}

static void commit(struct kafka_reader *reader)
{
	const bool committed = group_check(reader) && group_commit(reader);
	if (committed)
		kafka_succeeded(&reader->client);
	reader->commit_at = gale_clock() + (committed ? COMMIT_PERIOD : RETRY_PERIOD);
}

// A job that is meant to end must not wait for ever.
static void watch_end(struct kafka_reader *reader)
{
	const struct kafka_options *client = &reader->options->client;
	bool ended = reader->dealt;
	for (size_t i = 0; i < reader->cursor_count; i++)
		ended &= reader->cursors[i].at_end && !reader->cursors[i].count &&
			 !reader->cursors[i].rewound;
	if (ended) {
		gale_feed_end(reader->feed);
		reader->ended = true;
	} else if (client->patience &&
		   gale_clock() - MAX(reader->heard_at, reader->sated_at) > client->patience) {
		reader->retired = true;
		gale_abort(reader->task, "gave up waiting for Kafka at %s", client->servers);
	}
}

// Returns how long to wait before the next turn.
static int64_t turn(struct kafka_reader *reader)
{
	rd_kafka_poll(reader->client.handle, 0);
	if (gale_clock() >= reader->lookup_at)
		look_up(reader);
	else if (reader->dealt && gale_clock() >= reader->commit_at)
		commit(reader);
	for (unsigned i = 0; i < PARCELS_A_TURN && !reader->retired; i++) {
		fetch_refill(reader);
		if (!gale_feed_hungry(reader->feed)) {
			reader->sated_at = gale_clock();
			return IDLE_POLL;
		}
		if (reader->dealt && !reader->ended && progress_put(reader))
			continue;
		if (!reader->options->follow && !reader->ended)
			watch_end(reader);
		return fetch_nudge(reader) ? BACKLOG_POLL : IDLE_POLL;
	}
	return 0;
}

static void read_topics(gale_feed *feed, void *argument)
{
	struct kafka_reader *reader = argument;
	gale_feed_on_crash(feed, group_store_crash);
	reader->heard_at = gale_clock();
	reader->commit_at = reader->heard_at + COMMIT_PERIOD;
	// Partitions that a rebalance has brought are fetched at once.
	reader->retired = !fetch_open(reader);
	for (int64_t wait = 0; gale_feed_wait(feed, wait);) {
		take_returns(feed);
		wait = reader->retired ? IDLE_POLL : turn(reader);
	}
	take_returns(feed);
	if (reader->dealt && !reader->retired && !group_commit(reader) && !reader->checkpoints)
		gale_warn(reader->task,
			  "the last offsets were not committed, so their messages will come again");
	fetch_close(reader);
}

static bool start(gale_feed *feed, void *argument)
{
	(void)feed;
	struct kafka_reader *reader = argument;
	reader->watermark = partitions_saved_watermark(reader);
	atomic_store(&reader->promised, reader->watermark);
	// The beginning of a topic cuts no window. The thread reports a start that does.
	gale_report_gap_ns(reader->task, GALE_GAP_UNSEEN, INT64_MIN, INT64_MIN);
	return true;
}

static bool setup(gale_task *task)
{
	struct kafka_shared *shared = gale_shared(task);
	shared->furthest = INT64_MIN;
	return true;
}

static bool open_reader(gale_task *task)
{
	const struct kafka_spout_options *options = gale_options(task);
	const gale_schema *output = gale_output(task, 0);
	struct kafka_reader *reader = gale_state(task);
	const bool announces = !gale_schema_role(output, GALE_ROLE_NEXT)->unused;
	*reader = (struct kafka_reader){
		.task = task,
		.options = options,
		.group = options->group ? gale_strdup(options->group)
					: gale_sprintf("gale.%s.%s", gale_topology_name(task),
						       gale_component_name(task)),
		.checkpoints = gale_takes_checkpoints(task),
		.timed = announces || !gale_schema_event_time(output)->unused,
		.announces = announces,
		.keyed = !gale_schema_find(output, "key")->unused,
		.promised = INT64_MIN,
		.topics = gale_alloc(options->topics.count, sizeof *reader->topics),
		.watermark = INT64_MIN,
		.sampled = INT64_MIN,
		.started = gale_now(),
		.lag = gale_gauge_new(task, "lag"),
		.lost = gale_loss_new(task, "lost", "message", "deleted before they were read"),
		.partition_gauge = gale_gauge_new(task, "partitions"),
	};
	kafka_init(&reader->client, task);
	const gale_feed_settings settings = { read_topics, reader, options->reliable,
					      options->retries };
	const gale_feed_format format = { .decode = decode, .emitted = progress_emitted };
	return gale_feed_open_seekable(task, settings, &format,
				       (gale_feed_seeking){ start, save, confirm });
}

static void close_reader(gale_task *task)
{
	struct kafka_reader *reader = gale_state(task);
	gale_feed_close(reader->feed);
	for (size_t i = 0; i < reader->partition_count; i++)
		partition_free(reader->partitions[i]);
	free(reader->partitions);
	free(reader->topics);
	free(reader->group);
}

static gale_task *partition_heir(gale_task *task, const struct kafka_partition *partition)
{
	return gale_heir(task,
			 kafka_task_of(partition->topic, partition->number, gale_heir_count(task)));
}

// A parcel's watermark spoke for the old task's partitions, and says nothing of the new one's.
static gale_task *parcel_heir(gale_task *task, const gale_parcel *parcel, const char *origin)
{
	(void)origin;
	struct kafka_run *run = parcel->owner;
	run->watermark = INT64_MIN;
	return run->partition ? partition_heir(task, run->partition) : gale_heir(task, 0);
}

// Messages that are fetched but in no parcel stay behind, and the new task fetches them again.
static bool migrate(gale_task *task)
{
	struct kafka_reader *reader = gale_state(task);
	const int64_t promised = atomic_load(&reader->promised);
	for (unsigned i = 0; i < gale_heir_count(task); i++) {
		struct kafka_reader *heir = gale_state(gale_heir(task, i));
		heir->watermark = heir->has_inherited ? MIN(heir->watermark, promised) : promised;
		atomic_store(&heir->promised, heir->watermark);
		heir->has_inherited = true;
		heir->has_rows |= reader->has_rows;
		heir->client.has_connected |= reader->client.has_connected;
		heir->client.has_worked |= reader->client.has_worked;
		for (size_t topic = 0; topic < reader->options->topics.count; topic++)
			heir->topics[topic].original =
				heir->topics[topic].original ?: reader->topics[topic].original;
	}
	for (size_t i = 0; i < reader->partition_count; i++) {
		struct kafka_reader *heir = gale_state(partition_heir(task, reader->partitions[i]));
		struct kafka_run *run;
		TAILQ_FOREACH(run, &reader->partitions[i]->runs, link)
			run->awaited = false;
		GALE_APPEND(heir->partitions, heir->partition_count, reader->partitions[i]);
	}
	reader->partition_count = 0;
	reader->retired = true;
	return gale_feed_migrate(task, parcel_heir);
}

static bool declare_start(gale_node *node, struct kafka_spout_options *options)
{
	gale_time time;
	if (strcmp(options->start, "beginning") == 0)
		options->start_at = RD_KAFKA_OFFSET_BEGINNING;
	else if (strcmp(options->start, "end") == 0)
		options->start_at = RD_KAFKA_OFFSET_END;
	else if (gale_parse_value(GALE_TIME, options->start, strlen(options->start), &time))
		options->start_at = MAX(time.ns / GALE_MILLISECOND, 0);
	else
		return gale_refuse(node, "start",
				   "expected beginning, end or a time such as "
				   "2024-05-01T12:00:00Z, not \"%s\"",
				   options->start);
	return true;
}

static bool declare(gale_node *node, void *declared)
{
	struct kafka_spout_options *options = declared;
	const gale_list topics = options->topics;
	if (!topics.count)
		return gale_refuse(node, "topics", "name at least one topic");
	for (size_t i = 0; i < topics.count; i++) {
		if (!kafka_declare_topic(node, "topics", topics.items[i]))
			return false;
		for (size_t earlier = 0; earlier < i; earlier++)
			if (strcmp(topics.items[i], topics.items[earlier]) == 0)
				return gale_refuse(node, "topics", "%s is named twice",
						   topics.items[i]);
	}
	if (options->group && !options->group[0])
		return gale_refuse(node, "group", "a group needs a name");
	if (options->idle && !options->follow)
		return gale_refuse(node, "idle", "it is for a spout that follows its topics");
	if (!gale_option_given(node, "retries"))
		options->retries = -1;
	const unsigned tasks = gale_declare_parallelism(node, 1);
	if (!options->idle && options->follow && tasks > 1 && gale_spans_workers(node))
		options->idle = CLUSTER_IDLE;
	gale_declare_traits(node, (options->follow ? GALE_LIVE : GALE_STORED) |
					  (options->reliable ? GALE_TRACKED : 0));
	return declare_start(node, options) && fetch_declare(node, options);
}

#define OPTION(...) GALE_OPTION(struct kafka_spout_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(topics, LIST, "the topics to read; their partitions are dealt to the tasks",
	       .required = true),
	OPTION(group, TEXT,
	       "the consumer group that keeps its offsets; default gale.TOPOLOGY.NAME"),
	OPTION(start, TEXT, "where to begin when no offset is saved: beginning, end or a time",
	       .fallback = "beginning"),
	OPTION(follow, BOOL, "wait for more; if not, end where the topics ended at the start",
	       .fallback = "true"),
	OPTION(lateness, DURATION, "how far out of order the times in one partition may be",
	       .fallback = "1s"),
	OPTION(idle, DURATION, "once no message has come for this long, time follows the clock",
	       .min = GALE_MILLISECOND),
	OPTION(reliable, BOOL, "commit offsets only up to what was acked", .fallback = "true"),
	OPTION(retries, INTEGER, "replays before a message is given up; default no limit"),
	KAFKA_OPTIONS,
};

#define FIELD(...) GALE_FIELD(struct kafka_row, __VA_ARGS__)

static const gale_field fields[] = {
	FIELD(message, .help = "the message's value"),
	FIELD(key, .help = "its key; empty if it has none"),
	FIELD(topic, .help = "the topic's name"),
	FIELD(partition, .help = "the partition's number"),
	FIELD(offset, .help = "its offset in that partition"),
	FIELD(time, .help = "the time that its producer or broker gave it", .event_time = true),
	FIELD(tombstone, .help = "it has no value, which deletes its key in a compacted topic"),
	FIELD(behind, .role = GALE_ROLE_BEHIND, .hidden = true),
	FIELD(origin, .role = GALE_ROLE_ORIGIN, .hidden = true),
	FIELD(next, .role = GALE_ROLE_NEXT, .hidden = true),
};

GALE_SPOUT(kafka, .help = "reads Kafka topics, and commits each offset once it is acked",
	   .traits = GALE_EXTERNAL | GALE_PADDED,
	   .options = GALE_OPTIONS(struct kafka_spout_options, option_table),
	   .output = GALE_SCHEMA(struct kafka_row, fields),
	   .state_size = sizeof(struct kafka_reader), .shared_size = sizeof(struct kafka_shared),
	   .declare = declare, .setup = setup, .open = open_reader, .close = close_reader,
	   .migrate = migrate, GALE_FEED_CALLBACKS);
GALE_EXPORT(kafka_spout)
