// SPDX-License-Identifier: BSD-3-Clause
// Jobs of the Redis sinks, on the lcore and on the I/O thread.
#include <stdlib.h>

#include <gale/value.h>

#include "writer.h"

// Lua's unpack takes 8,000 values.
enum { JOB_WORDS = 4096, JOB_BYTES = 1 << 20 };

struct word {
	size_t end;
	unsigned key;
};

struct job {
	uint64_t number;
	gale_hold hold;
	gale_buffer text;
	struct word *words;
	unsigned word_count, rows;
};

static void free_job(struct job *job)
{
	if (!job)
		return;
	gale_buffer_free(&job->text);
	free(job->words);
	free(job);
}

static char *marker_of(const struct writer *writer, unsigned key)
{
	return gale_sprintf("%s" REDIS_OWN "written:%s", writer->keys.items[key],
			    writer->redis.name);
}

// Returns how many commands that took.
static unsigned send_job(struct writer *writer, const struct job *job)
{
	struct redis_words *commands = gale_alloc(writer->keys.count, sizeof *commands);
	char **markers = gale_alloc(writer->keys.count, sizeof *markers);
	gale_shown number = gale_show(GALE_U64, &job->number);
	size_t start = 0;
	for (unsigned i = 0; i < job->word_count; start = job->words[i++].end) {
		unsigned key = job->words[i].key;
		if (!markers[key]) {
			markers[key] = marker_of(writer, key);
			const char *head[] = { "EVAL",       writer->script,
					       "2",          writer->keys.items[key],
					       markers[key], number.text };
			for (size_t j = 0; j < GALE_COUNT(head); j++)
				redis_add_word(&commands[key], head[j], strlen(head[j]));
		}
		redis_add_word(&commands[key], job->text.data + start, job->words[i].end - start);
	}
	unsigned sent = 0;
	for (size_t key = 0; key < writer->keys.count; key++) {
		if (markers[key]) {
			redis_send_words(&writer->redis, &commands[key]);
			sent++;
		}
		free(markers[key]);
	}
	free(markers);
	free(commands);
	return sent;
}

static bool write_job(struct writer *writer, const struct job *job)
{
	if (!redis_connect(&writer->redis))
		return false;
	for (unsigned replies = send_job(writer, job); replies; replies--) {
		redisReply *reply = redis_receive(&writer->redis);
		if (!reply)
			return false;
		if (reply->type == REDIS_REPLY_STRING) {
			gale_warn(writer->task, "Redis left out a row: %s", reply->str);
			gale_fault(writer->task, "Redis left out rows: %s", reply->str);
		}
		freeReplyObject(reply);
	}
	redis_succeeded(&writer->redis);
	return true;
}

static void remove_markers(struct writer *writer)
{
	for (unsigned key = 0; key < writer->keys.count; key++) {
		char *marker = marker_of(writer, key);
		redis_send(&writer->redis, "DEL %s", marker);
		free(marker);
	}
	redis_confirm(&writer->redis, writer->keys.count);
}

static void write_jobs(gale_io *io, void *argument)
{
	struct writer *writer = argument;
	writer->redis.io = io;
	if (redis_connect(&writer->redis))
		redis_succeeded(&writer->redis);
	for (struct job *job; (job = gale_io_take(io));) {
		bool written = write_job(writer, job);
		while (!written && gale_io_wait(io, -1, 0, redis_pause(&writer->redis)) >= 0)
			written = write_job(writer, job);
		if (written)
			gale_io_put(io, job);
	}
	remove_markers(writer);
	redis_free(&writer->redis);
}

bool writer_prepare(gale_task *task, gale_list keys, const char *script)
{
	struct writer *writer = gale_state(task);
	writer->task = task;
	writer->keys = keys;
	writer->script = script;
	writer->written = gale_counter_new(task, "written");
	redis_init(&writer->redis, task, "state");
	gale_tick_every(task, GALE_SECOND / 4);
	writer->io = gale_io_start(task, 2, write_jobs, writer);
	return writer->io;
}

void writer_cleanup(gale_task *task)
{
	struct writer *writer = gale_state(task);
	gale_io_stop(writer->io, NULL);
	free_job(writer->open);
	free_job(writer->sent);
}

gale_step writer_resume(gale_task *task)
{
	struct writer *writer = gale_state(task);
	if (gale_io_receive(writer->io)) {
		gale_ack(task, writer->sent->hold);
		gale_count(writer->written, writer->sent->rows);
		free_job(writer->sent);
		writer->sent = NULL;
	}
	if (writer->open && !writer->sent) {
		writer->sent = writer->open;
		writer->open = NULL;
		gale_io_send(writer->io, writer->sent);
	}
	gale_set_in_flight(task, writer->sent);
	return GALE_WAITING;
}

gale_step writer_flush(gale_task *task)
{
	const struct writer *writer = gale_state(task);
	writer_resume(task);
	return writer->sent ? GALE_WAITING : GALE_DONE;
}

// These rows will be written once Redis is back, so a replay would only repeat them.
void writer_tick(gale_task *task)
{
	const struct writer *writer = gale_state(task);
	if (writer->sent)
		gale_renew(task, writer->sent->hold);
	if (writer->open)
		gale_renew(task, writer->open->hold);
}

bool writer_migrate(gale_task *task)
{
	const struct writer *writer = gale_state(task);
	return !writer->sent;
}

gale_buffer *writer_text(struct writer *writer)
{
	return &writer->open->text;
}

void writer_end_word(struct writer *writer, unsigned key)
{
	struct job *job = writer->open;
	GALE_APPEND(job->words, job->word_count, (struct word){ job->text.size, key });
}

unsigned writer_execute(gale_task *task, const void *rows, unsigned count,
			void (*add)(struct writer *writer, const void *row))
{
	struct writer *writer = gale_state(task);
	writer_resume(task);
	if (!writer->open) {
		writer->open = gale_alloc(1, sizeof *writer->open);
		writer->open->number = ++writer->jobs;
		gale_buffer_room(&writer->open->text, 1);
	}
	struct job *job = writer->open;
	size_t row_size = gale_input(task)->size;
	unsigned taken = 0;
	while (taken < count && job->word_count < JOB_WORDS && job->text.size < JOB_BYTES)
		add(writer, (const char *)rows + taken++ * row_size);
	if (taken) {
		job->rows += taken;
		gale_set_in_flight(task, true);
		gale_hold_rows(task, &job->hold, 0, taken);
		gale_wake(task); // resume sends the job, after any further input of this round
	}
	return taken;
}
