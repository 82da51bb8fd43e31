// SPDX-License-Identifier: BSD-3-Clause
// The I/O threads of `lines`. The input is cut into numbered pieces. Each thread reads the next
// piece that no other has taken, and gives its task blocks of whole lines.
#pragma once

#include <pthread.h>

#include <gale/feed.h>
#include <gale/gale.h>

enum { READ_AHEAD_BLOCKS = 8 }; // for each task; a block holds about a piece

struct lines_options {
	gale_list input;
	int64_t loop, max_line;
};

// Whole lines of a file. With `loop`, offsets count on from one pass to the next.
struct lines_range {
	uint64_t start, end;
};

struct lines_ranges {
	struct lines_range *items; // in order, with none touching another
	size_t count;
};

struct lines_file {
	const char *path; // NULL for standard input
	gale_text origin; // its name, padded as views are
	bool regular;
	uint64_t pieces_before; // in all earlier files
	uint64_t size; // at the start

	// For checkpoints.
	struct lines_ranges skipped; // what earlier runs have emitted; constant once threads run
	struct lines_ranges emitted; // by any run, as far as the tasks have reported it
	uint32_t mention; // how often the input names its path before it
	uint64_t inode; // with its first bytes, this recognises it under another name
	uint64_t head_size, head_hash; // of its first bytes, by which it is recognised
};

// The tasks share this.
struct lines_plan {
	const struct lines_options *options;
	struct lines_file *files; // with one more at the end, for the count of all pieces
	size_t piece_size;
	bool has_pipe; // some input is no regular file, and cannot be read twice
	uint64_t next_piece; // taken with a relaxed increment
	pthread_mutex_t lock; // guards the files' `emitted`
};

struct lines_task {
	gale_feed *feed;
	struct lines_block {
		struct lines_file *file;
		struct lines_range range;
	} * blocks; // that it has emitted since the last checkpoint
	size_t block_count;
};

bool lines_make_plan(gale_task *task);
void lines_read(gale_feed *feed, void *plan);

// progress.c

void lines_keep_progress(gale_task *task, bool (*loaded)(gale_task *task));
void lines_note_block(gale_task *task, const gale_parcel *block); // as it begins to emit it
// The first stretch from `start` on that no earlier run has emitted.
struct lines_range lines_unread(const struct lines_file *file, uint64_t start);
