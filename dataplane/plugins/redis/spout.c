// SPDX-License-Identifier: BSD-3-Clause
// The redis spout: takes batches from lists, and settles each in Redis when its trees have ended.
// With checkpoints, that waits until no restart can need the batch (batches.h).
#include <stdlib.h>
#include <sys/param.h>

#include <gale/deal.h>
#include <gale/loss.h>
#include <gale/state.h>

#include "batches.h"
#include "crashes.h"

#define RECOVERY_PERIOD GALE_SECOND
#define POLL_MIN (100 * GALE_MICROSECOND)
#define POLL_MAX (10 * GALE_MILLISECOND)

// Redis serves nobody else during a script, so a batch is kept to about a millisecond of its time.
enum { BATCH_MIN = 16, BATCH_MAX = 1024, BATCH_BYTES = 512 << 10 };

// Redis keeps what a checkpoint has yet to confirm, so this much brings the next one forward. While
// checkpoints fail, reading pauses at the limit.
enum { EARLY_BATCHES = 32 << 10, EARLY_BYTES = 64 << 20, BATCHES_MAX = 8 * EARLY_BATCHES };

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
	struct redis_list **lists;
	size_t list_count;
	struct redis_batch **due; // kept until Redis has confirmed their results
	size_t due_count;
	bool checkpoints;
	size_t unsaved_batches, unsaved_bytes; // taken since the last checkpoint
	size_t unconfirmed_batches; // taken since one was last confirmed
	int64_t recover_at, poll_interval;
	gale_counter *recovered, *too_long;
};

static void make_due(struct redis_batch *batch)
{
	struct redis_reader *reader = batch->list->reader;
	if (!batch->due)
		GALE_APPEND(reader->due, reader->due_count, batch);
	batch->due = true;
}

static void collect_returned(struct redis_reader *reader, gale_feed *feed)
{
	for (gale_parcel *parcel; (parcel = gale_feed_returned(feed));) {
		struct redis_batch *batch = parcel->owner;
		batch_return(batch);
		if (!reader->checkpoints)
			make_due(batch);
	}
}

static void save(gale_feed *feed, void *argument)
{
	struct redis_reader *reader = argument;
	for (size_t i = 0; i < reader->list_count; i++)
		batches_save(reader->lists[i], feed);
	reader->unsaved_batches = reader->unsaved_bytes = 0;
}

static bool confirm(void *argument, const char *source, gale_text receipt)
{
	struct redis_reader *reader = argument;
	const uint64_t saves = strtoull(receipt.data, NULL, 10);
	for (size_t i = 0; i < reader->list_count; i++) {
		if (strcmp(reader->lists[i]->source, source) != 0)
			continue;
		struct redis_batch *batch;
		TAILQ_FOREACH(batch, &reader->lists[i]->batches, link)
			if (batch->settled_in && batch->settled_in <= saves)
				make_due(batch);
	}
	reader->unconfirmed_batches = 0;
	return true;
}

// After the last checkpoint, the messages that it lacks go back to their lists. A batch with
// messages that only a sink's saved backlog has stays, in case the next run has no checkpoints.
// So do those of a list that was never reached, where newer batches would have to go back first.
static void give_back(struct redis_reader *reader)
{
	for (size_t i = 0; i < reader->list_count; i++) {
		struct redis_batch *batch;
		TAILQ_FOREACH(batch, &reader->lists[i]->batches, link)
			if (!batch->due && !batch->list->restored && batch_revert(batch))
				make_due(batch);
	}
}

static bool recover(struct redis_reader *reader, gale_feed *feed)
{
	if (gale_clock() < reader->recover_at)
		return true;
	for (size_t i = 0; i < reader->list_count; i++) {
		struct redis_list *list = reader->lists[i];
		if (list->restored)
			pending_put_back(&reader->redis, list, list->owner, reader->recovered);
		if (!reader->redis.channel ||
		    !pending_recover(&reader->redis, list, reader->recovered) ||
		    (list->restored && !batches_resume(list, &reader->redis, feed)))
			return false;
		list->restored = false;
	}
	reader->recover_at = gale_clock() + RECOVERY_PERIOD;
	return true;
}

// A blocking pop cannot move a batch, so idle lists are polled, all with one command.
static bool any_message(struct redis_reader *reader)
{
	struct redis_words words = { 0 };
	redis_add_word(&words, "EXISTS", strlen("EXISTS"));
	for (size_t i = 0; i < reader->list_count; i++) {
		const char *name = reader->lists[i]->name;
		redis_add_word(&words, name, strlen(name));
	}
	redis_send_words(&reader->redis, &words);
	redisReply *reply = redis_receive(&reader->redis);
	bool any = reply && reply->integer;
	freeReplyObject(reply);
	return any;
}

static void put_batch(struct redis_reader *reader, gale_feed *feed, struct redis_list *list,
		      const redisReply *reply)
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
	gale_parcel *parcel = batch_fill(batch_new(list, list->last_batch), reply);
	size_t fitting = 1 + BATCH_BYTES / (1 + parcel->bytes.size / parcel->count);
	list->batch_size = MIN(MIN(fitting, BATCH_MAX), 4 * reply->elements);
	reader->poll_interval = 0;
	reader->unconfirmed_batches += reader->checkpoints;
	reader->unsaved_bytes += parcel->bytes.size;
	if (++reader->unsaved_batches >= EARLY_BATCHES || reader->unsaved_bytes >= EARLY_BYTES) {
		gale_request_checkpoint(reader->task);
		reader->unsaved_batches = reader->unsaved_bytes = 0;
	}
	gale_feed_put(feed, parcel);
}

// One round trip. It settles the batches that are due, and with `taking` takes one from each list.
static bool exchange(struct redis_reader *reader, gale_feed *feed, bool taking)
{
	const struct redis_spout_options *options = gale_options(reader->task);
	struct redis *redis = &reader->redis;
	size_t takes = taking ? reader->list_count : 0;
	pending_settle(redis, reader->due, reader->due_count);
	size_t forgotten = 0;
	for (size_t i = 0; i < reader->due_count; i++)
		if (reader->due[i]->parcel)
			forgotten += crashes_forget(redis, reader->due[i]->parcel);
	if (forgotten)
		reader->recover_at = 0; // which reads the crashes again
	for (size_t i = 0; i < takes; i++)
		pending_take(redis, reader->lists[i], ++reader->lists[i]->last_batch,
			     options->max_message);
	if (redis_confirm(redis, reader->due_count + forgotten))
		while (reader->due_count)
			batch_free(reader->due[--reader->due_count]);
	for (size_t i = 0; i < takes; i++) {
		struct redis_list *list = reader->lists[i];
		redisReply *reply = redis_receive(redis);
		if (reply)
			put_batch(reader, feed, list, reply);
		else // Redis may have moved the batch before the connection broke.
			make_due(batch_new(list, list->last_batch));
		freeReplyObject(reply);
	}
	return redis->channel;
}

// Returns how long to wait before the next turn.
static int64_t turn(struct redis_reader *reader, gale_feed *feed)
{
	struct redis *redis = &reader->redis;
	collect_returned(reader, feed);
	if (!reader->list_count) // a rebalance has just taken them
		return 0;
	if (!redis->channel)
		reader->recover_at = 0; // the leases must name the next connection at once
	if (!pending_connect(redis) || !recover(reader, feed))
		return redis_pause(redis);
	bool taking = gale_feed_hungry(feed) && reader->unconfirmed_batches < BATCHES_MAX &&
		      (reader->poll_interval < POLL_MAX || any_message(reader));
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
	collect_returned(reader, feed);
	if (gale_feed_is_final(feed))
		give_back(reader);
	if (reader->due_count && !(redis_connect(&reader->redis) && exchange(reader, feed, false)))
		gale_warn(reader->task, "%zu batches stay in Redis, %s", reader->due_count,
			  reader->checkpoints ? "for the next run to settle"
					      : "and will be delivered again");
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

static void add_list(struct redis_reader *reader, struct redis_list *list)
{
	list->reader = reader;
	GALE_APPEND(reader->lists, reader->list_count, list);
}

static struct redis_list *list_new(const struct redis_spout_options *options, size_t index)
{
	const char *name = options->lists.items[index];
	unsigned mention = 0;
	for (size_t i = 0; i < index; i++)
		mention += strcmp(options->lists.items[i], name) == 0;
	struct redis_list *list = gale_alloc(1, sizeof *list);
	*list = (struct redis_list){ .name = name,
				     .source = gale_sprintf("%u:%s", mention, name),
				     .index = index,
				     .dead_letter = options->dead_letter
							    ? gale_strdup(options->dead_letter)
							    : gale_sprintf("%s:dead", name),
				     .batch_size = BATCH_MIN };
	TAILQ_INIT(&list->batches);
	return list;
}

static bool start(gale_feed *feed, void *argument)
{
	struct redis_reader *reader = argument;
	gale_task *task = reader->task;
	const struct redis_spout_options *options = gale_options(task);
	for (size_t i = gale_task_index(task); i < options->lists.count;
	     i += gale_task_count(task)) {
		struct redis_list *list = list_new(options, i);
		memcpy(list->owner, reader->redis.name, sizeof list->owner);
		add_list(reader, list);
		if (!batches_load(list, feed))
			return gale_abort(task, "the checkpoint has no usable position for %s",
					  list->name);
	}
	// The engine would report the start with the first row, which the first checkpoint
	// precedes.
	if (reader->checkpoints && !gale_is_restored(task))
		gale_report_gap(task, GALE_GAP_UNSEEN, (gale_time){ INT64_MIN }, gale_now());
	return true;
}

static bool open_reader(gale_task *task)
{
	const struct redis_spout_options *options = gale_options(task);
	struct redis_reader *reader = gale_state(task);
	reader->task = task;
	reader->checkpoints = gale_takes_checkpoints(task);
	reader->recovered = gale_counter_new(task, "recovered");
	reader->too_long = gale_loss_new(task, "too_long", "message", "too long");
	redis_init(&reader->redis, task, "state");
	gale_list share; // `start` takes the same lists, but needs their places in the option
	if (!gale_deal(task, options->lists, &share))
		return false;
	gale_hand_free(&share);
	const gale_feed_settings settings = { read_lists, reader, options->reliable,
					      options->retries };
	return gale_feed_open_seekable(task, settings, NULL,
				       (gale_feed_seeking){ start, save, confirm });
}

static gale_task *heir_of(gale_task *task, const gale_parcel *parcel, const char *origin)
{
	(void)task, (void)origin;
	return ((const struct redis_batch *)parcel->owner)->list->reader->task;
}

static bool migrate(gale_task *task)
{
	struct redis_reader *reader = gale_state(task);
	for (size_t i = 0; i < reader->list_count; i++)
		add_list(gale_state(
				 gale_heir(task, reader->lists[i]->index % gale_heir_count(task))),
			 reader->lists[i]);
	for (size_t i = 0; i < reader->due_count; i++) {
		reader->due[i]->due = false;
		make_due(reader->due[i]);
	}
	reader->list_count = reader->due_count = 0;
	return gale_feed_migrate(task, heir_of);
}

static void close_reader(gale_task *task)
{
	struct redis_reader *reader = gale_state(task);
	gale_feed_close(reader->feed);
	redis_free(&reader->redis);
	for (size_t i = 0; i < reader->list_count; i++) {
		struct redis_list *list = reader->lists[i];
		while (!TAILQ_EMPTY(&list->batches))
			batch_free(TAILQ_FIRST(&list->batches));
		free(list->source);
		free(list->dead_letter);
		free(list->crashes);
		free(list);
	}
	free(reader->lists);
	free(reader->due);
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
	   .declare = declare, .open = open_reader, .close = close_reader, .migrate = migrate,
	   GALE_FEED_CALLBACKS);
GALE_EXPORT(redis_spout)
