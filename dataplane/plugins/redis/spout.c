// SPDX-License-Identifier: BSD-3-Clause
// The redis spout: takes batches from lists, and settles each in Redis when its trees have ended.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/deal.h>

#include "crashes.h"
#include "pending.h"

#define RECOVERY_PERIOD GALE_SECOND
#define POLL_MIN (100 * GALE_MICROSECOND)
#define POLL_MAX (10 * GALE_MILLISECOND)

// Redis serves nobody else during a script, so a batch is kept to about a millisecond of its time.
enum { BATCH_MIN = 16, BATCH_MAX = 1024, BATCH_BYTES = 512 << 10 };

struct redis_spout_options {
	struct redis_options server;
	gale_list lists;
	const char *dead_letter;
	int64_t retries, max_message;
	bool reliable;
};

struct redis_reader {
	gale_feed *feed;
	gale_task *task;
	struct redis redis;
	struct redis_list *lists;
	size_t list_count;
	gale_parcel **finished; // kept until Redis has confirmed their results
	size_t finished_count;
	uint64_t last_batch;
	int64_t recover_at, poll_interval;
	gale_counter *recovered, *too_long;
};

static gale_parcel *new_batch(struct redis_list *list, uint64_t batch)
{
	gale_parcel *parcel = gale_parcel_new(list->name);
	parcel->owner = list;
	parcel->tag = batch;
	return parcel;
}

static void collect_finished(struct redis_reader *reader, gale_feed *feed)
{
	for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));)
		GALE_APPEND(reader->finished, reader->finished_count, parcel);
}

static void free_finished(struct redis_reader *reader)
{
	while (reader->finished_count)
		gale_parcel_free(reader->finished[--reader->finished_count]);
	free(reader->finished);
	reader->finished = NULL;
}

static bool recover(struct redis_reader *reader)
{
	if (gale_clock() < reader->recover_at)
		return true;
	for (size_t i = 0; i < reader->list_count; i++)
		if (!pending_recover(&reader->redis, &reader->lists[i], reader->recovered))
			return false;
	reader->recover_at = gale_clock() + RECOVERY_PERIOD;
	return true;
}

// A blocking pop cannot move a batch, so idle lists are polled, all with one command.
static bool any_message(struct redis_reader *reader)
{
	struct redis_words words = { 0 };
	redis_add_word(&words, "EXISTS", strlen("EXISTS"));
	for (size_t i = 0; i < reader->list_count; i++) {
		const char *name = reader->lists[i].name;
		redis_add_word(&words, name, strlen(name));
	}
	redis_send_words(&reader->redis, &words);
	redisReply *reply = redis_receive(&reader->redis);
	bool any = reply && reply->integer;
	freeReplyObject(reply);
	return any;
}

static void put_batch(struct redis_reader *reader, gale_feed *feed, struct redis_list *list,
		      uint64_t batch, const redisReply *reply)
{
	if (reply->type == REDIS_REPLY_INTEGER) {
		gale_warn(reader->task, "a message of %lld bytes exceeds max_message; moved to %s",
			  reply->integer, list->dead_letter);
		gale_count(reader->too_long, 1);
		list->batch_size = 1;
		reader->poll_interval = 0;
	}
	if (!reply->elements)
		return;
	gale_parcel *parcel = new_batch(list, batch);
	for (size_t i = 0; i < reply->elements; i++) {
		gale_text message = redis_element(reply, i);
		gale_parcel_add(parcel, message.data, message.size);
	}
	size_t fitting = 1 + BATCH_BYTES / (1 + parcel->bytes.size / parcel->count);
	list->batch_size = MIN(MIN(fitting, BATCH_MAX), 4 * reply->elements);
	reader->poll_interval = 0;
	crashes_mark(list, parcel);
	gale_feed_put(feed, parcel);
}

// One round trip. It settles the finished batches, and with `taking` takes one from each list.
static bool exchange(struct redis_reader *reader, gale_feed *feed, bool taking)
{
	const struct redis_spout_options *options = gale_options(reader->task);
	struct redis *redis = &reader->redis;
	size_t takes = taking ? reader->list_count : 0;
	pending_settle(redis, reader->finished, reader->finished_count);
	size_t forgotten = 0;
	for (size_t i = 0; i < reader->finished_count; i++)
		forgotten += crashes_forget(redis, reader->finished[i]);
	if (forgotten)
		reader->recover_at = 0; // which reads the crashes again
	for (size_t i = 0; i < takes; i++)
		pending_take(redis, &reader->lists[i], reader->last_batch + 1 + i,
			     options->max_message);
	if (redis_confirm(redis, reader->finished_count + forgotten))
		free_finished(reader);
	for (size_t i = 0; i < takes; i++) {
		redisReply *reply = redis_receive(redis);
		uint64_t batch = ++reader->last_batch;
		if (reply)
			put_batch(reader, feed, &reader->lists[i], batch, reply);
		else // Redis may have moved the batch before the connection broke.
			GALE_APPEND(reader->finished, reader->finished_count,
				    new_batch(&reader->lists[i], batch));
		freeReplyObject(reply);
	}
	return redis->channel;
}

// Returns how long to wait before the next turn.
static int64_t turn(struct redis_reader *reader, gale_feed *feed)
{
	struct redis *redis = &reader->redis;
	collect_finished(reader, feed);
	if (!redis->channel)
		reader->recover_at = 0; // the leases must name the next connection at once
	if (!pending_connect(redis) || !recover(reader))
		return redis_pause(redis);
	bool taking =
		gale_feed_hungry(feed) && (reader->poll_interval < POLL_MAX || any_message(reader));
	reader->poll_interval = MIN(2 * reader->poll_interval + POLL_MIN, POLL_MAX);
	if (exchange(reader, feed, taking))
		redis_succeeded(redis);
	return reader->poll_interval;
}

static void store_crash(void *argument, const gale_suspect *suspects, size_t count)
{
	struct redis_reader *reader = argument;
	if (redis_connect(&reader->redis))
		crashes_store(&reader->redis, suspects, count);
}

static void read_lists(gale_feed *feed, void *argument)
{
	struct redis_reader *reader = argument;
	reader->redis.io = gale_feed_io(feed);
	gale_feed_on_crash(feed, store_crash);
	for (int64_t wait = 0; gale_feed_wait(feed, wait);)
		wait = turn(reader, feed);
	collect_finished(reader, feed);
	if (reader->finished_count &&
	    !(redis_connect(&reader->redis) && exchange(reader, feed, false)))
		gale_warn(reader->task, "%zu batches stay in Redis, and will be delivered again",
			  reader->finished_count);
	free_finished(reader);
	redis_free(&reader->redis);
}

static bool declare(gale_node *node, void *declared)
{
	struct redis_spout_options *options = declared;
	for (size_t i = 0; options->dead_letter && i < options->lists.count; i++)
		if (strcmp(options->dead_letter, options->lists.items[i]) == 0)
			return gale_refuse(node, "dead_letter",
					   "the dead letters would be read again");
	if (options->reliable)
		gale_declare_traits(node, GALE_TRACKED);
	return redis_declare(node, &options->server, false) &&
	       gale_declare_deal(node, "lists", options->lists);
}

static bool open_reader(gale_task *task)
{
	const struct redis_spout_options *options = gale_options(task);
	struct redis_reader *reader = gale_state(task);
	gale_list share;
	if (!gale_deal(task, options->lists, &share))
		return false;
	reader->task = task;
	reader->recovered = gale_counter_new(task, "recovered");
	reader->too_long = gale_counter_new(task, "too_long");
	reader->list_count = share.count;
	reader->lists = gale_alloc(share.count, sizeof *reader->lists);
	for (size_t i = 0; i < share.count; i++) {
		char *dead = options->dead_letter ? gale_strdup(options->dead_letter)
						  : gale_sprintf("%s:dead", share.items[i]);
		reader->lists[i] = (struct redis_list){ share.items[i], dead, BATCH_MIN };
	}
	gale_hand_free(&share);
	redis_init(&reader->redis, task, "state");
	reader->feed = gale_feed_open(task, (gale_feed_settings){ .run = read_lists,
								  .argument = reader,
								  .reliable = options->reliable,
								  .retries = options->retries });
	return reader->feed;
}

static void close_reader(gale_task *task)
{
	struct redis_reader *reader = gale_state(task);
	gale_feed_close(reader->feed);
	for (size_t i = 0; i < reader->list_count; i++) {
		free(reader->lists[i].dead_letter);
		free(reader->lists[i].crashes);
	}
	free(reader->lists);
}

static const gale_option option_table[] = {
	GALE_OPTION(struct redis_spout_options, lists, LIST,
		    "the lists to take from, dealt to the tasks", .required = true),
	GALE_OPTION(struct redis_spout_options, reliable, BOOL,
		    "keep each message in Redis until it is acked", .fallback = "true"),
	GALE_OPTION(struct redis_spout_options, retries, INTEGER,
		    "replays before a message is a dead letter", .fallback = "5"),
	GALE_OPTION(struct redis_spout_options, dead_letter, TEXT,
		    "the list of dead letters; default LIST:dead"),
	GALE_OPTION(struct redis_spout_options, max_message, SIZE,
		    "a longer message is a dead letter at once", .fallback = "16MiB", .min = 1,
		    .max = 64 << 20),
	REDIS_OPTIONS,
};

static const gale_field fields[] = {
	GALE_FEED_FIELD(record, "message", "an element of a list"),
	GALE_FEED_FIELD(origin, "list", "the list's name"),
};

GALE_SPOUT(redis, .help = "takes messages from the head of Redis lists",
	   .traits = GALE_EXTERNAL | GALE_LIVE | GALE_PADDED,
	   .options = GALE_OPTIONS(struct redis_spout_options, option_table),
	   .output = GALE_SCHEMA(gale_feed_row, fields), .state_size = sizeof(struct redis_reader),
	   .declare = declare, .open = open_reader, .close = close_reader, GALE_FEED_CALLBACKS);
GALE_EXPORT(redis_spout)
