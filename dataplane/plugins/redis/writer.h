// SPDX-License-Identifier: BSD-3-Clause
// What the Redis sinks share. Rows gather into a job while the previous one is being written, and
// are acked when Redis has confirmed it. A job is tried until it succeeds; a marker of the last one
// applied, KEY:gale1:written:WRITER, keeps a lost reply from applying it twice.
#pragma once

#include "client.h"

// A script gets KEYS[1], and its words from ARGV[2] on. It must raise any error before it changes
// the key, and call written(). If it had to leave something out, it returns why, as text.
#define WRITER_PREAMBLE                                                                            \
	"if redis.call('GET', KEYS[2]) == ARGV[1] then return 0 end\n"                             \
	"local function written() redis.call('SET', KEYS[2], ARGV[1], 'EX', 86400) end\n"

struct job;

// Begins a sink's state.
struct writer {
	gale_task *task;
	gale_io *io;
	struct redis redis;
	gale_list keys;
	const char *script;
	struct job *open, *sent;
	uint64_t jobs;
	gale_counter *written;
};

bool writer_prepare(gale_task *task, gale_list keys, const char *script);

// Calls `add` for as many rows as there is room for. That appends a word to writer_text, and then
// ends it with writer_end_word, up to twice.
unsigned writer_execute(gale_task *task, const void *rows, unsigned count,
			void (*add)(struct writer *writer, const void *row));
gale_buffer *writer_text(struct writer *writer);
void writer_end_word(struct writer *writer, unsigned key);

#define WRITER_CALLBACKS                                                                           \
	.resume = writer_resume, .flush = writer_flush, .tick = writer_tick,                       \
	.migrate = writer_migrate

void writer_cleanup(gale_task *task);
gale_step writer_resume(gale_task *task);
gale_step writer_flush(gale_task *task);
bool writer_migrate(gale_task *task);
void writer_tick(gale_task *task);
