// SPDX-License-Identifier: BSD-3-Clause
// The kafka_produce sink. The lcore encodes rows as messages, and the I/O thread hands each batch
// to librdkafka and waits until the brokers have confirmed all of it.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/columns.h>
#include <gale/sink.h>
#include <gale/state.h>
#include <gale/value.h>

#include "client.h"

enum { BATCH_BYTES = 4 << 20, BATCH_ROWS = 32 << 10, POLL_MS = 100, SILENT_POLLS = 50 };

struct kafka_sink_options {
	struct kafka_options client;
	const char *topic, *field, *tombstone;
	gale_list fields, key;
	int stamp;
};

enum { STAMP_ROW, STAMP_NOW };

// In a batch, this comes before each message's key and value. It is not aligned. Checkpoints
// store batches, so a change to it needs a new version.
struct kafka_envelope {
	int64_t milliseconds; // 0 for the time of sending
	uint32_t key_size, value_size;
	uint8_t version;
	bool has_value;
} __attribute__((packed));

enum { ENVELOPE_VERSION = 1 };

// A message of the batch that is being written.
struct kafka_delivery {
	const char *envelope;
	rd_kafka_resp_err_t result;
};

struct kafka_sink {
	gale_sink *sink;
	const gale_field *field, *time, *tombstone, **key;
	size_t key_count;
	gale_json_writer *json; // unless there is a `field`

	// The rest belongs to the I/O thread.
	struct kafka_client client;
	rd_kafka_topic_t *topic;
	struct kafka_delivery *pending; // those that are neither confirmed nor refused
	size_t pending_count, pending_capacity;
	unsigned refused; // of that batch
	gale_counter *written;
};

static const struct kafka_property properties[] = {
	{ "enable.idempotence", "true", "retries would repeat and reorder messages" },
	{ "acks", "all", "a row is acked only once every replica in sync has it" },
	{ "transactional.id", NULL, "the sink uses no transactions" },
	{ "delivery.report.only.error", "false", "rows are acked by their delivery reports" },
	{ "partitioner", "murmur2_random" }, // as Java's client
	{ "message.timeout.ms", "0" },
	{ "linger.ms", "100" }, // a flush ends the wait, once the whole batch is queued
	{ 0 },
};

static void add_value(gale_buffer *out, const gale_field *field, const void *row)
{
	gale_format_text(out, field->kind == GALE_BYTES ? GALE_TEXT : field->kind,
			 gale_field_in(row, field));
}

static void add_message(const struct kafka_sink *self, gale_buffer *out, const void *row)
{
	struct kafka_envelope envelope = {
		.version = ENVELOPE_VERSION,
		.has_value =
			!self->tombstone || !*(const bool *)gale_field_in(row, self->tombstone),
	};
	if (self->time)
		envelope.milliseconds = MAX(
			((const gale_time *)gale_field_in(row, self->time))->ns / GALE_MILLISECOND,
			0);
	const size_t start = out->size + sizeof envelope;
	gale_buffer_add(out, &envelope, sizeof envelope);
	for (size_t i = 0; i < self->key_count; i++) {
		if (i)
			gale_buffer_add_char(out, ',');
		add_value(out, self->key[i], row);
	}
	envelope.key_size = out->size - start;
	if (envelope.has_value && self->field) {
		add_value(out, self->field, row);
	} else if (envelope.has_value) {
		gale_json_write(self->json, out, row, 1);
		out->size--; // the line end
	}
	envelope.value_size = out->size - start - envelope.key_size;
	memcpy(out->data + start - sizeof envelope, &envelope, sizeof envelope);
}

static unsigned execute(gale_task *task, const void *rows, unsigned count)
{
	struct kafka_sink *self = gale_state(task);
	if (gale_sink_skips_totals(self->sink))
		return count;
	if (gale_sink_full(self->sink))
		return 0;
	gale_buffer *out = gale_sink_buffer(self->sink);
	const size_t row_size = gale_input(task)->size;
	unsigned taken = 0;
	do
		add_message(self, out, (const char *)rows + taken * row_size);
	while (++taken < count && out->size < BATCH_BYTES);
	gale_sink_commit(self->sink, 0, taken);
	return taken;
}

static void on_delivery(rd_kafka_t *handle, const rd_kafka_message_t *message, void *client)
{
	(void)handle, (void)client;
	((struct kafka_delivery *)message->_private)->result = message->err;
}

static struct kafka_envelope envelope_at(const char *bytes)
{
	struct kafka_envelope envelope;
	memcpy(&envelope, bytes, sizeof envelope);
	return envelope;
}

static bool open_producer(struct kafka_sink *self)
{
	const struct kafka_sink_options *options = gale_options(self->client.task);
	if (!self->topic && kafka_open(&self->client, properties, on_delivery))
		self->topic = rd_kafka_topic_new(self->client.handle, options->topic, NULL);
	return self->topic;
}

// Afterwards librdkafka has no pointer into a batch.
static void close_producer(gale_io *io, void *argument)
{
	(void)io;
	struct kafka_sink *self = argument;
	if (self->topic) {
		rd_kafka_purge(self->client.handle,
			       RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
		rd_kafka_poll(self->client.handle, 0);
		rd_kafka_topic_destroy(self->topic);
	}
	self->topic = NULL;
	kafka_close(&self->client);
}

// Waits for the result of every message that was queued. Returns false if the task stops first.
static bool await_results(struct kafka_sink *self, gale_io *io)
{
	for (unsigned polls = 1; rd_kafka_flush(self->client.handle, POLL_MS); polls++) {
		if (gale_io_stopping(io))
			return false;
		// A topic that is missing, or a partition without a leader, brings no error of its
		// own.
		if (polls == SILENT_POLLS && !self->client.troubled)
			kafka_failed(&self->client, RD_KAFKA_RESP_ERR__TIMED_OUT,
				     "messages for the topic %s are still not confirmed",
				     rd_kafka_topic_name(self->topic));
	}
	return true;
}

static rd_kafka_resp_err_t produce(struct kafka_sink *self, struct kafka_delivery *delivery)
{
	const struct kafka_envelope envelope = envelope_at(delivery->envelope);
	char *bytes = (char *)delivery->envelope + sizeof envelope;
	// librdkafka's macros put no parentheses around their arguments.
	char *key = envelope.key_size ? bytes : NULL;
	char *value = envelope.has_value ? bytes + envelope.key_size : NULL;
	return rd_kafka_producev(self->client.handle, RD_KAFKA_V_RKT(self->topic),
				 RD_KAFKA_V_KEY(key, envelope.key_size),
				 RD_KAFKA_V_VALUE(value, envelope.value_size),
				 RD_KAFKA_V_TIMESTAMP(envelope.milliseconds),
				 RD_KAFKA_V_OPAQUE(delivery), RD_KAFKA_V_END);
}

// Sends the messages, and waits for their results. Returns false if the task stops first.
static bool deliver(struct kafka_sink *self, gale_io *io, struct kafka_delivery *deliveries,
		    size_t count)
{
	for (struct kafka_delivery *delivery = deliveries; delivery < deliveries + count;
	     delivery++) {
		delivery->result = produce(self, delivery);
		if (delivery->result != RD_KAFKA_RESP_ERR__QUEUE_FULL)
			continue;
		if (!await_results(self, io))
			return false;
		delivery->result = produce(self, delivery);
	}
	return await_results(self, io);
}

// Whether the error is about the content of a message, so that no later attempt can succeed.
static bool blames_content(rd_kafka_resp_err_t error)
{
	return error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
	       error == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE ||
	       error == RD_KAFKA_RESP_ERR_INVALID_RECORD ||
	       error == RD_KAFKA_RESP_ERR_INVALID_MSG ||
	       error == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP;
}

static void give_up(struct kafka_sink *self, const struct kafka_delivery *delivery)
{
	const struct kafka_envelope envelope = envelope_at(delivery->envelope);
	const char *topic = rd_kafka_topic_name(self->topic);
	const char *why = rd_kafka_err2str(delivery->result);
	self->refused++;
	gale_warn(self->client.task, "left out a message of %u bytes for %s: %s",
		  envelope.key_size + envelope.value_size, topic, why);
	gale_fault(self->client.task, "messages for %s were left out: %s", topic, why);
}

static size_t count_blamed(const struct kafka_delivery *deliveries, size_t count)
{
	size_t blamed = 0;
	while (blamed < count && blames_content(deliveries[blamed].result))
		blamed++;
	return blamed;
}

// A broker refuses all the messages of a request for the sake of one, or for their size together.
// So these are sent again in ever smaller groups, and only one that fails alone is given up.
static bool isolate_culprits(struct kafka_sink *self, gale_io *io)
{
	struct kafka_delivery *next = self->pending, *end = next + self->pending_count;
	for (size_t most = self->pending_count; next < end;) {
		const size_t count = count_blamed(next, MIN(most, (size_t)(end - next)));
		if (count && !deliver(self, io, next, count))
			return false;
		size_t passed = 0;
		while (passed < count && !blames_content(next[passed].result))
			passed++;
		if (count == 1 && !passed)
			give_up(self, next);
		if (count)
			most = passed == count ? 2 * count : MAX(count / 2, 1);
		next += count > 1 ? passed : 1;
	}
	return true;
}

// Keeps only the messages that have to be sent again.
static void drop_settled(struct kafka_sink *self, bool refused_too)
{
	size_t kept = 0, written = 0;
	for (size_t i = 0; i < self->pending_count; i++) {
		const rd_kafka_resp_err_t result = self->pending[i].result;
		written += !result;
		if (result && !(refused_too && blames_content(result)))
			self->pending[kept++] = self->pending[i];
	}
	self->pending_count = kept;
	gale_count(self->written, written);
	if (written)
		kafka_succeeded(&self->client);
}

static bool list_messages(struct kafka_sink *self, const gale_sink_batch *batch)
{
	if (batch->rows > self->pending_capacity) {
		self->pending_capacity = batch->rows;
		self->pending = gale_resize(self->pending, batch->rows, sizeof *self->pending);
	}
	const char *next = batch->data.data;
	self->refused = 0;
	for (self->pending_count = 0; self->pending_count < batch->rows; self->pending_count++) {
		const struct kafka_envelope envelope = envelope_at(next);
		if (envelope.version != ENVELOPE_VERSION)
			return gale_abort(self->client.task,
					  "the checkpoint has messages in an unknown format");
		self->pending[self->pending_count].envelope = next;
		next += sizeof envelope + envelope.key_size + envelope.value_size;
	}
	return true;
}

static gale_write_result write_batch(gale_io *io, gale_sink_batch *batch, void *argument)
{
	struct kafka_sink *self = argument;
	if ((!batch->retries && !list_messages(self, batch)) || !open_producer(self))
		return GALE_WRITE_FAILED;
	bool going = deliver(self, io, self->pending, self->pending_count);
	if (going) {
		drop_settled(self, false);
		going = isolate_culprits(self, io);
	}
	if (!going) {
		close_producer(io, self);
		return GALE_WRITE_FAILED;
	}
	drop_settled(self, true);
	if (!self->pending_count) {
		batch->left_out = self->refused;
		return GALE_WRITE_DONE;
	}
	const rd_kafka_resp_err_t error = self->pending[0].result;
	kafka_failed(&self->client, error, "cannot write to the topic %s: %s",
		     rd_kafka_topic_name(self->topic), rd_kafka_err2str(error));
	// Once an idempotent producer has lost track of its sequence, only a new one can go on.
	if (rd_kafka_fatal_error(self->client.handle, NULL, 0))
		close_producer(io, self);
	return GALE_WRITE_RETRY;
}

// Connecting before there are rows shows a wrong password at once.
static void connect_early(gale_io *io, void *argument)
{
	struct kafka_sink *self = argument;
	enum { ATTEMPTS = 10 };
	if (!open_producer(self))
		return;
	for (int i = 0; i < ATTEMPTS && !gale_io_stopping(io); i++) {
		const rd_kafka_metadata_t *metadata;
		const rd_kafka_resp_err_t error =
			rd_kafka_metadata(self->client.handle, 0, self->topic, &metadata, POLL_MS);
		rd_kafka_poll(self->client.handle, 0);
		if (!error) {
			rd_kafka_metadata_destroy(metadata);
			kafka_connected(&self->client);
			return;
		}
	}
}

static bool declare(gale_node *node, void *declared)
{
	struct kafka_sink_options *options = declared;
	if (options->field && options->fields.count)
		return gale_refuse(node, "fields", "give field or fields, but not both");
	for (size_t i = 0; i < options->key.count; i++)
		if (!gale_use(node, "key", options->key.items[i]))
			return false;
	if (options->tombstone) {
		const gale_field *field = gale_use(node, "tombstone", options->tombstone);
		if (!field)
			return false;
		if (field->kind != GALE_BOOL)
			return gale_refuse(node, "tombstone", "\"%s\" is %s; expected bool",
					   field->name, gale_kind_name(field->kind));
	}
	const gale_field *time = gale_schema_event_time(gale_offered(node, 0));
	if (time && options->stamp == STAMP_ROW)
		gale_use(node, "stamp", time->name);
	return (options->field ? gale_use(node, "field", options->field) != NULL
			       : gale_use_columns(node, "fields", options->fields)) &&
	       kafka_declare_topic(node, "topic", options->topic) &&
	       kafka_declare(node, &options->client, properties);
}

static bool prepare(gale_task *task)
{
	const struct kafka_sink_options *options = gale_options(task);
	const gale_schema *input = gale_input(task);
	struct kafka_sink *self = gale_state(task);
	if (options->field) {
		self->field = gale_schema_find(input, options->field);
	} else {
		const gale_schema columns = gale_columns(task, options->fields);
		self->json = gale_json_writer_new(&columns);
		free((void *)columns.fields);
	}
	if (options->stamp == STAMP_ROW)
		self->time = gale_schema_event_time(input);
	if (options->tombstone)
		self->tombstone = gale_schema_find(input, options->tombstone);
	for (size_t i = 0; i < options->key.count; i++)
		GALE_APPEND(self->key, self->key_count,
			    gale_schema_find(input, options->key.items[i]));
	self->written = gale_counter_new(task, "written");
	kafka_init(&self->client, task);
	const gale_sink_settings settings = {
		.write = write_batch,
		.start = connect_early,
		.stop = close_producer,
		.argument = self,
		.batch_bytes = BATCH_BYTES,
		.batch_rows = BATCH_ROWS,
		.delay = 5 * GALE_MILLISECOND,
		.first_backoff = 100 * GALE_MILLISECOND,
		.max_backoff = 5 * GALE_SECOND,
		.remote = true,
		.patience = options->client.patience,
	};
	self->sink = gale_sink_open(task, settings);
	gale_sink_keep(self->sink);
	gale_hook_state(task, (gale_state_hooks){ .settle = gale_sink_settle });
	return self->sink;
}

static void cleanup(gale_task *task)
{
	struct kafka_sink *self = gale_state(task);
	gale_sink_close(self->sink);
	free(self->json);
	free(self->key);
	free(self->pending);
}

#define OPTION(...) GALE_OPTION(struct kafka_sink_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(topic, TEXT, "the topic to write to", .required = true),
	OPTION(field, TEXT, "the field that is the message's value; default the row, as JSON"),
	OPTION(fields, LIST, "the fields in that JSON; all unless given"),
	OPTION(key, LIST, "the fields that make the message's key, which picks its partition"),
	OPTION(stamp, CHOICE, "the message's time: the row's event time if it has one, or now",
	       .choices = GALE_CHOICES("row", "now"), .fallback = "row"),
	OPTION(tombstone, TEXT, "a field that is true where the message is to have no value"),
	KAFKA_OPTIONS,
};

GALE_BOLT(kafka_produce, .help = "writes rows to a Kafka topic, at least once",
	  .traits = GALE_EXTERNAL, .options = GALE_OPTIONS(struct kafka_sink_options, option_table),
	  .state_size = sizeof(struct kafka_sink), .declare = declare, .prepare = prepare,
	  .execute = execute, .cleanup = cleanup, GALE_SINK_CALLBACKS);
GALE_EXPORT(kafka_produce_bolt)
