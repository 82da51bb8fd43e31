// SPDX-License-Identifier: BSD-3-Clause
// Reads one capture from its start to its end: a file or a pipe, compressed or not. It blocks.
#pragma once

#include <gale/io.h>

#include "dataplane/packet/codec.h"
#include "dataplane/packet/parser.h"

// How far one capture has been used. Checkpoints hold it as it is, so it has no padding.
struct capture_mark {
	uint64_t used; // frames
	struct capture_place place; // at or before the next frame
	uint64_t final_size; // of the file, once it has been read to its end unharmed; else 0
	// With `has_due`, these are the members of its capture_input, for the next frame.
	int64_t due, trusted, dense_from;
	uint32_t strays;
	bool has_due, stepped_back, jumps;
	bool begun; // false in a mark that says nothing
	uint64_t input; // its index
};

struct capture_reader {
	struct capture_parser parser; // its state and error say why reading ended
	int fd;
	gale_io *io;
	bool started, ended;
	uint64_t size; // of a regular file, when it was opened
	uint64_t position; // bytes read from fd
	uint64_t skip; // frames before this number are left out
	struct codec *codec;
	uint8_t *packed; // compressed bytes; `buffers` points at those not yet decompressed
	struct codec_buffers buffers;
};

// The path "-" is standard input. A failure shows at the first read. If `io` is given, a read
// returns false once that is stopping.
struct capture_reader *capture_reader_open(const char *path, gale_io *io);
void capture_reader_close(struct capture_reader *reader);

// Call this before the first read, to leave out the frames that have been used. It seeks past them
// if the file is not compressed, and has described all its interfaces at its start.
void capture_reader_resume(struct capture_reader *reader, const struct capture_mark *mark);

// Returns the mark behind all the frames that have been read.
struct capture_mark capture_reader_mark(const struct capture_reader *reader);

// Lists the frames of the file's next bytes. Returns false if the parser's state is no longer good.
bool capture_reader_feed(struct capture_reader *reader, struct slab *slab);

// Fills the slab as soon as at least one frame has arrived. Returns false at the end.
bool capture_reader_next(struct capture_reader *reader, struct slab *slab);

// Ends the capture at `position`. `error` is the errno of a read that failed, or 0.
void capture_reader_end(struct capture_reader *reader, int error);
