// SPDX-License-Identifier: BSD-3-Clause
// Reads one capture from its start to its end: a file or a pipe, compressed or not. It blocks.
#pragma once

#include <gale/io.h>

#include "dataplane/packet/codec.h"
#include "dataplane/packet/parser.h"

struct capture_reader {
	struct capture_parser parser; // its state and error say why reading ended
	int fd;
	gale_io *io;
	bool started, ended;
	uint64_t size; // of a regular file, when it was opened
	uint64_t position; // bytes read from fd
	struct codec *codec;
	uint8_t *packed; // compressed bytes; `buffers` points at those not yet decompressed
	struct codec_buffers buffers;
};

// The path "-" is standard input. A failure shows at the first read. If `io` is given, a read
// returns false once that is stopping.
struct capture_reader *capture_reader_open(const char *path, gale_io *io);
void capture_reader_close(struct capture_reader *reader);

// Fills the slab as soon as at least one frame has arrived. Returns false at the end.
bool capture_reader_next(struct capture_reader *reader, struct slab *slab);

// Ends the capture at `position`. `error` is the errno of a read that failed, or 0.
void capture_reader_end(struct capture_reader *reader, int error);
