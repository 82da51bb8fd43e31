// SPDX-License-Identifier: BSD-3-Clause
// Decompresses gzip, zstd, xz, bzip2 and lz4 in steps. It verifies checksums, reads files that were
// concatenated, and gives all the data that precedes the cut in a truncated file.
#pragma once

#include <gale/base.h>

enum { CODEC_MAGIC_MAX = 6 };

struct codec;

// Each step advances `in` and `out` past what it has read and written.
struct codec_buffers {
	const uint8_t *in;
	size_t in_size;
	uint8_t *out;
	size_t out_size;
};

// Returns a codec for data that starts with these bytes, or NULL if it is not compressed.
struct codec *codec_new(const uint8_t *start, size_t size);
void codec_free(struct codec *codec);

// Returns false if the data is damaged.
bool codec_step(struct codec *codec, struct codec_buffers *buffers);

// True if the input may end here, since it is not in the middle of a compressed stream.
bool codec_at_end(const struct codec *codec);
