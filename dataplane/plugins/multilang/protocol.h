// SPDX-License-Identifier: BSD-3-Clause
// Reads what a child process says in Storm's multilang protocol: JSON, then a line that is "end".
#pragma once

#include <jansson.h>

#include <gale/buffer.h>

#define MULTILANG_END "\nend\n"

enum { MULTILANG_MESSAGE_MAX = 64 << 20, MULTILANG_INFO = 2 /* Storm's log level */ };

// Zero-initialise one, and add bytes to `input` after multilang_compact.
struct multilang_reader {
	gale_buffer input;
	size_t start, line; // the offsets of the next message, and of its current line
	size_t searched; // that line has no LF before this offset
	char fault[256];
};

enum multilang_command {
	MULTILANG_NONE, // more bytes are needed
	MULTILANG_BAD, // see `fault`; the reader is good for nothing more
	MULTILANG_PID,
	MULTILANG_EMIT,
	MULTILANG_ACK,
	MULTILANG_FAIL,
	MULTILANG_SYNC,
	MULTILANG_LOG,
	MULTILANG_ERROR,
	MULTILANG_METRICS,
	MULTILANG_OTHER,
};

// Members that are absent, or null, are NULL. All belong to `root`, which the caller releases.
struct multilang_message {
	json_t *root;
	json_t *id, *anchors;
	json_t *values; // an emit's tuple, which is an array, or a metric's params
	const char *name; // of the stream, or the metric
	gale_text text; // of a log or error
	json_int_t number; // the pid, the task of a direct emit, or the log level
	bool needs_task_ids;
};

enum multilang_command multilang_read(struct multilang_reader *reader,
				      struct multilang_message *message);
void multilang_compact(struct multilang_reader *reader);
json_t *multilang_parse(gale_text text); // as lenient as Storm; NULL if it is no JSON

// Stores a tuple in a row. A text field takes any value, as its JSON if it is no string; views
// point into the tuple. False, with `fault` set, if it does not fit the schema.
bool multilang_fill_row(struct multilang_reader *reader, json_t *tuple, const gale_schema *schema,
			void *row);
