// SPDX-License-Identifier: BSD-3-Clause
// The captures of one spout, read as a single sequence in time order. These functions block, and
// report errors to the task.
#pragma once

#include <sys/queue.h>

#include <gale/task.h>

#include "dataplane/packet/lookahead.h"

struct capture_inputs {
	gale_task *task;
	int64_t lateness;
	gale_io *io; // of the thread that reads, if any
	struct capture_input *items; // sorted by the time of their first frame
	size_t count, opened;
	struct capture_input **heap; // the open inputs, with the one due first on top
	size_t heap_count;
	size_t resumed; // the last run had begun the input before this index, and none after it
	bool has_pipe;
	bool makes_marks; // for checkpoints
	gale_buffer marks; // of the slab that is being filled
	uint64_t size; // of all files; 0 if there is a pipe
	uint64_t position; // bytes read so far
	_Atomic uint64_t
		dropped; // as recorded in the inputs that have ended; it guards nothing else
	LIST_ENTRY(capture_inputs) link; // in the list that gale_captures_include searches
};

// Expands folders, and looks at the start of each file. A file that is reached by several names is
// taken once. Returns false after gale_abort.
bool inputs_find(struct capture_inputs *inputs, gale_task *task, gale_list paths, int64_t lateness);
// Closes an input, and gives back what the budget was charged for it.
void inputs_close(struct capture_inputs *inputs, struct capture_input *input);
void inputs_release(struct capture_inputs *inputs);

// Fills the slab with the next frames, at least one. Returns false at the end; the slab may have
// marks even then.
bool inputs_read(struct capture_inputs *inputs, struct slab *slab);

// Reports any error of a capture that has ended. Returns false after gale_abort.
bool input_report(gale_task *task, const char *path, const struct capture_parser *parser);
