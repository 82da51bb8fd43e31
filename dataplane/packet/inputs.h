// SPDX-License-Identifier: BSD-3-Clause
// The captures of one spout, read as a single sequence in time order. These functions block, and
// report errors to the task.
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include <gale/task.h>

#include "dataplane/packet/reader.h"

struct capture_input {
	char *path;
	dev_t device;
	ino_t inode;
	bool plain; // a regular file, not compressed
	int64_t due; // the time at which its next frame belongs in the sequence

	// These are in use from its first frame to its last.
	struct capture_reader *reader;
	struct slab *now, *ahead;
	uint32_t at; // the index of its next frame in `now`
	uint64_t reported; // the part of the reader's position that was added to that of the inputs
};

struct capture_inputs {
	gale_task *task;
	gale_io *io; // of the thread that reads, if any
	struct capture_input *items; // sorted by the time of their first frame
	size_t count, opened;
	struct capture_input **heap; // the open inputs, with the one due first on top
	size_t heap_count;
	uint64_t size; // of all files; 0 if there is a pipe
	uint64_t position; // bytes read so far
	LIST_ENTRY(capture_inputs) link; // in the list that gale_captures_include searches
};

// Expands folders, and looks at the start of each file. Returns false after gale_abort.
bool inputs_find(struct capture_inputs *inputs, gale_task *task, gale_list paths);
void inputs_release(struct capture_inputs *inputs);

// Fills the slab with the next frames, at least one. Returns false at the end.
bool inputs_read(struct capture_inputs *inputs, struct slab *slab);

void input_close(struct capture_input *input);

// Reports any error of a capture that has ended. Returns false after gale_abort.
bool input_report(gale_task *task, const char *path, const struct capture_parser *parser);
