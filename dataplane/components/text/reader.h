// SPDX-License-Identifier: BSD-3-Clause
// The I/O threads of `lines`. They deal the files among themselves, piece by piece, and give their
// tasks blocks of whole lines, which the tasks send back for another use.
#pragma once

#include <gale/buffer.h>
#include <gale/gale.h>

struct block {
	gale_buffer data;
	gale_text lines; // each ends in LF
	bool piped; // these lines cannot be read again
	bool last; // no lines, and no block follows
};

enum { BLOCKS = 8 };

struct text_file {
	const char *path; // NULL for standard input
	bool regular;
	uint64_t pieces_before; // in all earlier files
};

struct reading {
	struct text_file *files; // and one more, which only has the count of all pieces
	size_t file_count;
	uint64_t loops;
	size_t max_line;
	uint64_t next_piece; // taken with a relaxed increment
};

// With `in_pieces`, large files are cut up. False after gale_abort.
bool reading_plan(struct reading *reading, gale_task *task, gale_list paths, bool in_pieces);
void reading_run(gale_io *io, void *reading);
void block_free(void *block);
