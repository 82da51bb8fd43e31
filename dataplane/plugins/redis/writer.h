// SPDX-License-Identifier: BSD-3-Clause
// What the Redis sinks share. They turn rows into arguments for a Lua script, which is run once for
// each batch and key. A batch is retried until it succeeds. The script records the batch's number
// in KEY:gale1:written:CLIENT, so that a lost reply does not make it apply a batch twice.
#pragma once

#include <gale/sink.h>
#include <gale/state.h>

#include "client.h"

// A script gets its key as KEYS[1], the sink's first key as KEYS[3], and its arguments from ARGV[2]
// on. It must raise any error before it changes the key, and call written(). If it left something
// out, it returns why, as text.
#define WRITER_PREAMBLE                                                                            \
	"if redis.call('GET', KEYS[2]) == ARGV[1] then return 0 end\n"                             \
	"local function written() redis.call('SET', KEYS[2], ARGV[1], 'EX', 86400) end\n"

// The state of a sink begins with this.
struct redis_writer {
	gale_sink *sink;
	size_t argument_start; // in the sink's buffer
	struct redis redis;
	gale_list keys;
	char **markers; // for each key, the one that records the last batch applied
	const char *script;
	gale_counter *written;
	// On the I/O thread, once connected and before any write. False if the connection is lost.
	bool (*begin)(struct redis_writer *writer);
};

// `begin` may be NULL.
bool writer_prepare(gale_task *task, gale_list keys, const char *script,
		    bool (*begin)(struct redis_writer *writer));
void writer_cleanup(gale_task *task);

// Calls `add_row` for as many rows as there is room for. That appends each argument to `out`, and
// then ends it with writer_end_argument, giving the index of its key.
unsigned writer_execute(gale_task *task, const void *rows, unsigned count,
			void (*add_row)(void *state, gale_buffer *out, const void *row));
void writer_end_argument(struct redis_writer *writer, gale_buffer *out, unsigned key);
