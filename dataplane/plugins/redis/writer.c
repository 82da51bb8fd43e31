// SPDX-License-Identifier: BSD-3-Clause
// Batches of the Redis sinks: how the lcore encodes them and how the I/O thread writes them.
#include <stdlib.h>

#include <gale/value.h>

#include "writer.h"

// Lua's unpack takes 8,000 values, and a batch may exceed BATCH_ROWS by one call of execute.
enum { BATCH_ROWS = 4096, BATCH_BYTES = 1 << 20 };

// In a batch, this comes before the bytes of each argument. It is not aligned.
struct redis_argument {
	uint32_t size, key;
};

// Returns how many commands that took: one for each key that has arguments.
static unsigned send_batch(struct redis_writer *writer, const gale_sink_batch *batch)
{
	GALE_AUTO_FREE struct redis_words *commands =
		gale_alloc(writer->keys.count, sizeof *commands);
	const gale_shown number = gale_show(GALE_U64, &batch->number);
	struct redis_argument argument;
	for (size_t at = 0; at < batch->data.size; at += sizeof argument + argument.size) {
		memcpy(&argument, batch->data.data + at, sizeof argument);
		argument.key %= writer->keys.count; // a restored batch may be from before an edit
		struct redis_words *command = &commands[argument.key];
		if (!command->count) {
			const char *head[] = { "EVAL",
					       writer->script,
					       "3",
					       writer->keys.items[argument.key],
					       writer->markers[argument.key],
					       writer->keys.items[0],
					       number.text };
			for (size_t i = 0; i < GALE_COUNT(head); i++)
				redis_add_word(command, head[i], strlen(head[i]));
		}
		redis_add_word(command, batch->data.data + at + sizeof argument, argument.size);
	}
	unsigned sent = 0;
	for (size_t key = 0; key < writer->keys.count; key++) {
		if (commands[key].count) {
			redis_send_words(&writer->redis, &commands[key]);
			sent++;
		}
	}
	return sent;
}

static bool connect_and_begin(struct redis_writer *writer)
{
	if (!redis_connect(&writer->redis) || (writer->begin && !writer->begin(writer)))
		return false;
	writer->begin = NULL;
	return true;
}

static gale_write_result write_batch(gale_io *io, gale_sink_batch *batch, void *argument)
{
	struct redis_writer *writer = argument;
	unsigned replies = connect_and_begin(writer) ? send_batch(writer, batch) : 1;
	for (redisReply *reply; replies && (reply = redis_receive(&writer->redis)); replies--) {
		if (reply->type == REDIS_REPLY_STRING) {
			gale_warn(gale_io_task(io), "Redis left out a row: %s", reply->str);
			gale_fault(gale_io_task(io), "Redis left out rows: %s", reply->str);
		}
		freeReplyObject(reply);
	}
	if (replies) {
		batch->retry_after = redis_pause(&writer->redis); // the client has its own back-off
		return GALE_WRITE_RETRY;
	}
	redis_succeeded(&writer->redis);
	gale_count(writer->written, batch->rows);
	return GALE_WRITE_DONE;
}

// Connecting before there are rows shows a wrong password at once.
static void connect_early(gale_io *io, void *argument)
{
	struct redis_writer *writer = argument;
	writer->redis.io = io;
	if (connect_and_begin(writer))
		redis_succeeded(&writer->redis);
}

static void remove_markers(gale_io *io, void *argument)
{
	(void)io;
	struct redis_writer *writer = argument;
	for (size_t key = 0; key < writer->keys.count; key++)
		redis_send(&writer->redis, "DEL %s", writer->markers[key]);
	redis_confirm(&writer->redis, writer->keys.count);
	redis_free(&writer->redis);
}

bool writer_prepare(gale_task *task, gale_list keys, const char *script,
		    bool (*begin)(struct redis_writer *writer))
{
	struct redis_writer *writer = gale_state(task);
	*writer = (struct redis_writer){
		.keys = keys,
		.markers = gale_alloc(keys.count, sizeof(char *)),
		.script = script,
		.begin = begin,
		.written = gale_counter_new(task, "written"),
	};
	redis_init(&writer->redis, task, "state");
	for (size_t key = 0; key < keys.count; key++)
		writer->markers[key] = gale_sprintf("%s" REDIS_OWN "written:%s", keys.items[key],
						    writer->redis.name);
	const gale_sink_settings settings = {
		.write = write_batch,
		.start = connect_early,
		.stop = remove_markers,
		.argument = writer,
		.batch_bytes = BATCH_BYTES,
		.batch_rows = BATCH_ROWS,
	};
	writer->sink = gale_sink_open(task, settings);
	gale_sink_keep(writer->sink);
	gale_hook_state(task, (gale_state_hooks){ .settle = gale_sink_settle });
	return writer->sink;
}

void writer_cleanup(gale_task *task)
{
	struct redis_writer *writer = gale_state(task);
	gale_sink_close(writer->sink);
	for (size_t key = 0; key < writer->keys.count; key++)
		free(writer->markers[key]);
	free(writer->markers);
}

// Leaves room for the header of the next argument.
static void begin_argument(struct redis_writer *writer, gale_buffer *out)
{
	writer->argument_start = out->size;
	gale_buffer_add(out, &(struct redis_argument){ 0 }, sizeof(struct redis_argument));
}

void writer_end_argument(struct redis_writer *writer, gale_buffer *out, unsigned key)
{
	const struct redis_argument argument = {
		out->size - writer->argument_start - sizeof argument, key
	};
	memcpy(out->data + writer->argument_start, &argument, sizeof argument);
	begin_argument(writer, out);
}

unsigned writer_execute(gale_task *task, const void *rows, unsigned count,
			void (*add_row)(void *state, gale_buffer *out, const void *row))
{
	struct redis_writer *writer = gale_state(task);
	if (gale_sink_full(writer->sink))
		return 0;
	gale_buffer *out = gale_sink_buffer(writer->sink);
	const size_t row_size = gale_input(task)->size;
	unsigned taken = 0;
	begin_argument(writer, out);
	while (taken < count && writer->argument_start < BATCH_BYTES)
		add_row(writer, out, (const char *)rows + taken++ * row_size);
	out->size = writer->argument_start; // no argument follows the last
	gale_sink_commit(writer->sink, 0, taken);
	return taken;
}
