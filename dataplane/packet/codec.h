// SPDX-License-Identifier: BSD-3-Clause
// Decompression of gzip, zstd and xz, in steps. Each yields all that precedes a cut, verifies its
// checksums, and reads files that were concatenated.
#pragma once

#include <gale/base.h>

enum { CODEC_MAGIC_MAX = 6 };

struct codec;

// One step advances both.
struct codec_buffers {
	const uint8_t *in;
	size_t in_size;
	uint8_t *out;
	size_t out_size;
};

// For data that starts with these bytes; NULL if it is not compressed.
struct codec *codec_new(const uint8_t *start, size_t size);
void codec_free(struct codec *codec);

// False if the data is damaged.
bool codec_step(struct codec *codec, struct codec_buffers *buffers);

// The data so far is complete.
bool codec_at_end(const struct codec *codec);
