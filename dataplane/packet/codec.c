// SPDX-License-Identifier: BSD-3-Clause
// The libraries are used directly: libarchive drops the last block of a cut-off file, and
// does not verify gzip's checksum.
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <bzlib.h>
#include <lz4frame.h>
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
	bz_stream bzip2;
	LZ4F_dctx *lz4;
};

static void advance(struct codec_buffers *buffers, size_t taken, size_t made)
{
	buffers->in += taken;
	buffers->in_size -= taken;
	buffers->out += made;
	buffers->out_size -= made;
}

// Between members, gzip and xz allow zeros, and bzip2 ignores them. True if another member follows.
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

// By default the library refuses a window over 128 MiB, which `zstd --long=28` and above write.
static bool zstd_open(struct codec *codec)
{
	const int largest = ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound;
	codec->zstd = ZSTD_createDStream();
	return codec->zstd &&
	       !ZSTD_isError(ZSTD_DCtx_setParameter(codec->zstd, ZSTD_d_windowLogMax, largest));
}

static bool zstd_step(struct codec *codec, struct codec_buffers *buffers)
{
	if (codec->at_end && !buffers->in_size)
		return true;
	if (!codec->zstd && !zstd_open(codec))
		return false;
	ZSTD_inBuffer in = { buffers->in, buffers->in_size, 0 };
	ZSTD_outBuffer out = { buffers->out, buffers->out_size, 0 };
	size_t result = ZSTD_decompressStream(codec->zstd, &out, &in);
	advance(buffers, in.pos, out.pos);
	codec->at_end = result == 0;
	return !ZSTD_isError(result);
}

static bool bzip2_step(struct codec *codec, struct codec_buffers *buffers)
{
	bz_stream *stream = &codec->bzip2;
	if (codec->at_end) {
		if (!skip_padding(buffers))
			return true;
		BZ2_bzDecompressEnd(stream);
		if (BZ2_bzDecompressInit(stream, 0, 0) != BZ_OK)
			return false;
	}
	stream->next_in = (char *)buffers->in;
	stream->avail_in = buffers->in_size;
	stream->next_out = (char *)buffers->out;
	stream->avail_out = buffers->out_size;
	int result = BZ2_bzDecompress(stream);
	advance(buffers, buffers->in_size - stream->avail_in,
		buffers->out_size - stream->avail_out);
	codec->at_end = result == BZ_STREAM_END;
	return result == BZ_OK || result == BZ_STREAM_END;
}

static bool lz4_step(struct codec *codec, struct codec_buffers *buffers)
{
	if (codec->at_end && !buffers->in_size)
		return true;
	if (!codec->lz4 && LZ4F_isError(LZ4F_createDecompressionContext(&codec->lz4, LZ4F_VERSION)))
		return false;
	size_t taken = buffers->in_size, made = buffers->out_size;
	size_t result = LZ4F_decompress(codec->lz4, buffers->out, &made, buffers->in, &taken, NULL);
	advance(buffers, taken, made);
	codec->at_end = result == 0;
	return !LZ4F_isError(result);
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
		{ "BZh", 3, bzip2_step },
		{ "\x04\x22\x4d\x18", 4, lz4_step },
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
	BZ2_bzDecompressEnd(&codec->bzip2);
	LZ4F_freeDecompressionContext(codec->lz4);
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
