// SPDX-License-Identifier: BSD-3-Clause
// The three libraries are used directly: libarchive drops the last block of a cut-off file, and
// does not verify gzip's checksum.
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <gale/memory.h>

#include "dataplane/packet/codec.h"

#define XZ_MEMORY_MAX (UINT64_C(1) << 30)

struct codec {
	bool (*step)(struct codec *codec, struct codec_buffers *buffers);
	bool at_end;
	z_stream gzip;
	lzma_stream xz;
	ZSTD_DStream *zstd;
};

static void advance(struct codec_buffers *buffers, size_t taken, size_t made)
{
	buffers->in += taken;
	buffers->in_size -= taken;
	buffers->out += made;
	buffers->out_size -= made;
}

// Between members, both gzip and xz allow zeros. True if another member follows.
static bool skip_padding(struct codec_buffers *buffers)
{
	while (buffers->in_size && !*buffers->in)
		advance(buffers, 1, 0);
	return buffers->in_size;
}

static bool gzip_step(struct codec *codec, struct codec_buffers *buffers)
{
	z_stream *stream = &codec->gzip;
	if (codec->at_end) {
		if (!skip_padding(buffers))
			return true;
		if ((stream->state ? inflateReset(stream) : inflateInit2(stream, 16 + MAX_WBITS)))
			return false;
	}
	stream->next_in = buffers->in;
	stream->avail_in = buffers->in_size;
	stream->next_out = buffers->out;
	stream->avail_out = buffers->out_size;
	int result = inflate(stream, Z_NO_FLUSH);
	advance(buffers, stream->next_in - buffers->in, stream->next_out - buffers->out);
	codec->at_end = result == Z_STREAM_END;
	return result == Z_OK || result == Z_STREAM_END || result == Z_BUF_ERROR;
}

static bool xz_step(struct codec *codec, struct codec_buffers *buffers)
{
	lzma_stream *stream = &codec->xz;
	if (codec->at_end) {
		if (!skip_padding(buffers))
			return true;
		if (lzma_stream_decoder(stream, XZ_MEMORY_MAX, 0) != LZMA_OK)
			return false;
	}
	stream->next_in = buffers->in;
	stream->avail_in = buffers->in_size;
	stream->next_out = buffers->out;
	stream->avail_out = buffers->out_size;
	lzma_ret result = lzma_code(stream, LZMA_RUN);
	advance(buffers, stream->next_in - buffers->in, stream->next_out - buffers->out);
	codec->at_end = result == LZMA_STREAM_END;
	return result == LZMA_OK || result == LZMA_STREAM_END || result == LZMA_BUF_ERROR;
}

static bool zstd_step(struct codec *codec, struct codec_buffers *buffers)
{
	if (codec->at_end && !buffers->in_size)
		return true;
	if (!codec->zstd && !(codec->zstd = ZSTD_createDStream()))
		return false;
	ZSTD_inBuffer in = { buffers->in, buffers->in_size, 0 };
	ZSTD_outBuffer out = { buffers->out, buffers->out_size, 0 };
	size_t result = ZSTD_decompressStream(codec->zstd, &out, &in);
	advance(buffers, in.pos, out.pos);
	codec->at_end = result == 0;
	return !ZSTD_isError(result);
}

struct codec *codec_new(const uint8_t *start, size_t size)
{
	static const struct {
		const char *magic;
		size_t size;
		bool (*step)(struct codec *codec, struct codec_buffers *buffers);
	} formats[] = {
		{ "\x1f\x8b", 2, gzip_step },
		{ "\xfd\x37\x7a\x58\x5a\x00", 6, xz_step },
		{ "\x28\xb5\x2f\xfd", 4, zstd_step },
		{ "\x50\x2a\x4d\x18", 4, zstd_step }, // pzstd starts with a skippable frame
	};
	for (size_t i = 0; i < GALE_COUNT(formats); i++) {
		if (size < formats[i].size || memcmp(start, formats[i].magic, formats[i].size) != 0)
			continue;
		struct codec *codec = gale_alloc(1, sizeof *codec);
		*codec = (struct codec){ formats[i].step, .at_end = true, .xz = LZMA_STREAM_INIT };
		return codec;
	}
	return NULL;
}

void codec_free(struct codec *codec)
{
	if (!codec)
		return;
	inflateEnd(&codec->gzip);
	lzma_end(&codec->xz);
	ZSTD_freeDStream(codec->zstd);
	free(codec);
}

bool codec_step(struct codec *codec, struct codec_buffers *buffers)
{
	return codec->step(codec, buffers);
}

bool codec_at_end(const struct codec *codec)
{
	return codec->at_end;
}
