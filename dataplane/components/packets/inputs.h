// SPDX-License-Identifier: BSD-3-Clause
// The captures of one spout, read as a single sequence in time order. All of it blocks, and
// reports to the task: a capture that cannot be read aborts the run, and one that is cut off
// makes it fail at its end.
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include <gale/task.h>

#include "dataplane/packet/reader.h"

struct input {
	char *path;
	dev_t device;
	ino_t inode;
	bool plain; // a regular file, not compressed
	int64_t due; // the time at which its next frame belongs in the sequence

	// While it is merged.
	struct capture_reader *reader;
	struct slab *now, *ahead;
	uint32_t at; // in now
	uint64_t reported; // of its position
};

struct inputs {
	gale_task *task;
	gale_io *io; // of the thread that reads, if any
	struct input *items; // by their first time
	size_t count, opened;
	struct input **heap; // those open, with the one due first on top
	size_t heap_count;
	uint64_t size; // of all files; 0 if there is a pipe
	uint64_t position;
	LIST_ENTRY(inputs) link; // among those of the process
};

// Expands folders, and looks at the start of each file. False after gale_abort.
bool inputs_find(struct inputs *inputs, gale_task *task, gale_list paths);
void inputs_release(struct inputs *inputs);

// Whether any spout of this process reads the file that is open as `fd`.
bool inputs_include(int fd);

// Fills the slab with the next frames, at least one; false at the end.
bool inputs_read(struct inputs *inputs, struct slab *slab);

void input_close(struct input *input);

// Says what was wrong with a capture that has ended, if anything. False after gale_abort.
bool input_report(gale_task *task, const char *path, const struct capture *capture);
