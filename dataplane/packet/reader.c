// SPDX-License-Identifier: BSD-3-Clause
// Reads bytes from a descriptor into slabs, and decompresses them if they need it.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/memory.h>

#include "dataplane/packet/reader.h"

enum { PIPE_BYTES = 1 << 20 };

static void end(struct capture_reader *reader, const char *cause)
{
	capture_parser_finish(&reader->parser, cause);
	reader->ended = true;
}

void capture_reader_end(struct capture_reader *reader, int error)
{
	if (error)
		end(reader, strerror(error));
	else if (reader->position < reader->size)
		end(reader, "the file was truncated while it was read");
	else if (reader->codec && !codec_at_end(reader->codec))
		end(reader, "the compressed data ends early (truncated)");
	else
		end(reader, NULL);
}

struct capture_reader *capture_reader_open(const char *path, gale_io *io)
{
	struct capture_reader *reader = gale_alloc(1, sizeof *reader);
	reader->io = io;
	bool standard = strcmp(path, "-") == 0;
	// Without O_NONBLOCK, opening a named pipe would wait for its writer, even after a stop.
	reader->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			      : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (reader->fd < 0 || fstat(reader->fd, &status) != 0) {
		capture_reader_end(reader, errno);
	} else if (S_ISFIFO(status.st_mode)) {
		fcntl(reader->fd, F_SETPIPE_SZ, PIPE_BYTES);
	} else if (S_ISREG(status.st_mode) && !standard) {
		reader->size = status.st_size;
		posix_fadvise(reader->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
	}
	return reader;
}

void capture_reader_close(struct capture_reader *reader)
{
	if (!reader)
		return;
	if (reader->fd >= 0)
		close(reader->fd);
	capture_parser_release(&reader->parser);
	codec_free(reader->codec);
	free(reader->packed);
	free(reader);
}

static struct capture_place place_of(const struct capture_parser *parser)
{
	return (struct capture_place){ parser->offset, parser->packets, parser->descriptions,
				       parser->last_time };
}

void capture_reader_resume(struct capture_reader *reader, const struct capture_mark *mark)
{
	const struct capture_place *place = &mark->place;
	reader->skip = mark->used;
	if (!place->offset || reader->ended)
		return;
	// The parser learns the file's format from its start.
	struct capture_parser parser = { 0 };
	struct slab *slab = slab_new();
	const ssize_t size = pread(reader->fd, slab->bytes, SLAB_BYTES, 0);
	slab->size = MAX(size, 0);
	struct codec *codec = codec_new(slab->bytes, slab->size);
	const bool known = !codec && capture_parser_feed(&parser, slab) && parser.offset &&
			   parser.descriptions == place->descriptions;
	codec_free(codec);
	slab_free(slab);
	if (!known || lseek(reader->fd, (off_t)place->offset, SEEK_SET) < 0) {
		capture_parser_release(&parser);
		return;
	}
	parser.carry.size = 0;
	parser.offset = reader->position = place->offset;
	parser.packets = place->packets;
	parser.last_time = place->last_time;
	reader->parser = parser;
	reader->started = true;
}

struct capture_mark capture_reader_mark(const struct capture_reader *reader)
{
	const bool whole =
		reader->ended && !reader->parser.error[0] && reader->position >= reader->size;
	return (struct capture_mark){ MAX(reader->parser.packets, reader->skip),
				      place_of(&reader->parser), whole ? reader->position : 0,
				      .begun = true };
}

bool capture_reader_feed(struct capture_reader *reader, struct slab *slab)
{
	slab->start = place_of(&reader->parser);
	slab->first = slab->start.packets;
	const bool good = capture_parser_feed(&reader->parser, slab);
	if (slab->first < reader->skip) {
		const uint32_t used = MIN(reader->skip - slab->first, slab->count);
		slab->first += used;
		slab->count -= used;
		slab->ascending = 0;
		memmove(slab->frames, slab->frames + used, slab->count * sizeof *slab->frames);
	}
	return good;
}

static bool wait_for_bytes(struct capture_reader *reader)
{
	if (reader->io)
		return gale_io_wait(reader->io, reader->fd, POLLIN, -1) >= 0;
	poll(&(struct pollfd){ reader->fd, POLLIN }, 1, -1);
	return true;
}

// Returns 0 at the end of the file, and -1 once the reader has ended.
static ssize_t read_some(struct capture_reader *reader, uint8_t *into, size_t room)
{
	while (wait_for_bytes(reader)) {
		ssize_t size = read(reader->fd, into, room);
		if (size >= 0) {
			reader->position += size;
			return size;
		}
		if (errno != EAGAIN && errno != EINTR) {
			capture_reader_end(reader, errno);
			break;
		}
	}
	reader->ended = true;
	return -1;
}

static size_t read_plain(struct capture_reader *reader, uint8_t *into)
{
	ssize_t size = read_some(reader, into, SLAB_BYTES);
	if (size == 0)
		capture_reader_end(reader, 0);
	return size > 0 ? size : 0;
}

static size_t read_packed(struct capture_reader *reader, uint8_t *into, bool *damaged)
{
	struct codec_buffers *buffers = &reader->buffers;
	buffers->out = into;
	buffers->out_size = SLAB_BYTES;
	while (!reader->ended) {
		*damaged = !codec_step(reader->codec, buffers);
		if (*damaged || buffers->out > into)
			break;
		if (buffers->in_size == 0) {
			buffers->in = reader->packed;
			buffers->in_size = read_plain(reader, reader->packed);
		}
	}
	return buffers->out - into;
}

// Reads enough to see whether the data is compressed.
static size_t read_start(struct capture_reader *reader, uint8_t *into)
{
	size_t size = 0;
	for (ssize_t more = 1; size < CODEC_MAGIC_MAX && more > 0; size += more > 0 ? more : 0)
		more = read_some(reader, into + size, SLAB_BYTES - size);
	reader->started = true;
	reader->codec = codec_new(into, size);
	if (!reader->codec)
		return size;
	reader->packed = memcpy(gale_resize(NULL, SLAB_BYTES, 1), into, size);
	reader->buffers = (struct codec_buffers){ reader->packed, size };
	return 0;
}

bool capture_reader_next(struct capture_reader *reader, struct slab *slab)
{
	slab_clear(slab);
	while (!reader->ended && slab->count == 0) {
		bool damaged = false;
		if (!reader->started)
			slab->size = read_start(reader, slab->bytes);
		else if (reader->codec)
			slab->size = read_packed(reader, slab->bytes, &damaged);
		else
			slab->size = read_plain(reader, slab->bytes);
		if (!capture_reader_feed(reader, slab) || damaged)
			end(reader, "the compressed data is damaged");
	}
	return slab->count > 0;
}
