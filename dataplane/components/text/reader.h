// SPDX-License-Identifier: BSD-3-Clause
// The I/O threads of `lines`. The input is cut into numbered pieces. Each thread reads the next
// piece that no other has taken, and gives its task blocks of whole lines.
#pragma once

#include <gale/feed.h>
#include <gale/gale.h>

enum { READ_AHEAD_BLOCKS = 8 }; // for each task; a block holds about a piece

struct lines_options {
	gale_list input;
	int64_t loop, max_line;
};

struct lines_file {
	const char *path; // NULL for standard input
	gale_text origin; // its name, padded as views are
	bool regular;
	uint64_t pieces_before; // in all earlier files
};

// The tasks share this.
struct lines_plan {
	const struct lines_options *options;
	struct lines_file *files; // with one more at the end, for the count of all pieces
	size_t piece_size;
	bool has_pipe; // some input is no regular file, and cannot be read twice
	uint64_t next_piece; // taken with a relaxed increment
};

bool lines_make_plan(gale_task *task);
void lines_read(gale_feed *feed, void *plan);
