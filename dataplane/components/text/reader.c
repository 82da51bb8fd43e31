// SPDX-License-Identifier: BSD-3-Clause
// Reads pieces of files into blocks of whole lines. A line belongs to the piece in which it starts.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/lines.h>

#include "reader.h"

enum {
	LARGEST_PIECE = 1 << 20,
	SMALLEST_PIECE = 32 << 10,
	// The blocks of all tasks take at most this much, or this part of the budget.
	READ_AHEAD_BYTES = 64 << 20,
	READ_AHEAD_PART = 8,
	OVERLAP = 4096, // bytes read beyond a piece, which usually hold the end of its last line
};

struct lines_reader {
	gale_feed *feed;
	gale_task *task;
	size_t max_line, piece_size;
	const struct lines_file *file;
	int fd;
	gale_parcel *block;
	uint64_t position; // in the file, of the block's first byte
	uint64_t pass_start; // the bytes of the file's earlier passes
};

static const char *name_of(const struct lines_file *file)
{
	return file->path ? file->path : "standard input";
}

// A large file is cut into pieces only if no bolt depends on the order of its lines.
bool lines_make_plan(gale_task *task)
{
	struct lines_plan *plan = gale_shared(task);
	plan->options = gale_options(task);
	pthread_mutex_init(&plan->lock, NULL);
	const gale_list paths = plan->options->input;
	const bool in_pieces = !gale_order_matters(task);
	const size_t blocks =
		(size_t)READ_AHEAD_BLOCKS * (in_pieces ? gale_local_task_count(task) : 1);
	const size_t fitting = MIN(gale_budget(task) / READ_AHEAD_PART, READ_AHEAD_BYTES) / blocks;
	plan->piece_size = MAX(MIN(fitting, LARGEST_PIECE), SMALLEST_PIECE);
	plan->files = gale_alloc(paths.count + 1, sizeof *plan->files);
	for (size_t i = 0; i < paths.count; i++) {
		struct lines_file *file = &plan->files[i];
		struct stat status = { 0 };
		file->path = strcmp(paths.items[i], "-") == 0 ? NULL : paths.items[i];
		const size_t size = strlen(paths.items[i]);
		file->origin = (gale_text){
			memcpy(gale_alloc(size + GALE_VIEW_PADDING, 1), paths.items[i], size), size
		};
		if (file->path && (stat(file->path, &status) || eaccess(file->path, R_OK)))
			return gale_abort(task, "cannot read %s: %s", file->path, strerror(errno));
		if (S_ISDIR(status.st_mode))
			return gale_abort(task, "cannot read %s: it is a folder", file->path);
		file->regular = S_ISREG(status.st_mode);
		file->size = status.st_size;
		file->inode = status.st_ino;
		plan->has_pipe |= !file->regular;
		if (plan->options->loop > 1 && !file->regular)
			return gale_abort(task, "cannot loop over %s: it can be read only once",
					  name_of(file));
		uint64_t cuts = in_pieces && file->regular
					? (uint64_t)status.st_size / plan->piece_size
					: 0;
		file[1].pieces_before = file->pieces_before + cuts + 1;
	}
	return true;
}

static bool cannot_read(const struct lines_reader *reader, const char *cause)
{
	return gale_abort(reader->task, "cannot read %s: %s", name_of(reader->file), cause);
}

// Adds up to `size` bytes to the block. Returns how many: 0 at the end, -1 to give up.
static ssize_t read_more(struct lines_reader *reader, size_t size)
{
	gale_buffer *data = &reader->block->bytes;
	char *room = gale_buffer_room(data, size);
	for (;;) {
		if (!reader->file->regular &&
		    gale_io_wait(gale_feed_io(reader->feed), reader->fd, POLLIN, -1) < 0)
			return -1;
		ssize_t got = reader->file->regular ? pread(reader->fd, room, size,
							    (off_t)(reader->position + data->size))
						    : read(reader->fd, room, size);
		if (got >= 0) {
			data->size += (size_t)got;
			return got;
		}
		if (errno != EAGAIN && errno != EINTR) {
			cannot_read(reader, strerror(errno));
			return -1;
		}
	}
}

static bool check_encoding(const struct lines_reader *reader)
{
	static const char *const foreign[][2] = {
		{ "\xff\xfe", "it is UTF-16; convert it with iconv -f utf-16 -t utf-8" },
		{ "\xfe\xff", "it is UTF-16; convert it with iconv -f utf-16 -t utf-8" },
		{ "\x1f\x8b", "it is compressed; pipe it through zcat, with - as the input" },
		{ "\x28\xb5\x2f\xfd",
		  "it is compressed; pipe it through zstdcat, with - as the input" },
		{ "\xfd\x37zXZ", "it is compressed; pipe it through xzcat, with - as the input" },
	};
	const gale_buffer *data = &reader->block->bytes;
	for (size_t i = 0; reader->position == 0 && i < GALE_COUNT(foreign); i++)
		if (data->size >= strlen(foreign[i][0]) &&
		    memcmp(data->data, foreign[i][0], strlen(foreign[i][0])) == 0)
			return cannot_read(reader, foreign[i][1]);
	return true;
}

// Any stretch longer than max_line must hold a line end. Searching each stretch from its back costs
// only a few bytes of work when the lines are of ordinary length.
static bool check_lengths(const struct lines_reader *reader, size_t start, size_t end)
{
	const char *data = reader->block->bytes.data;
	size_t limit = reader->max_line;
	while (end - start > limit) {
		const char *newline = memrchr(data + start, '\n', limit + 1);
		// The CR of a CRLF does not count, and its LF may be still to come.
		const char *next = data + start + limit + 1;
		if (!newline && next[-1] == '\r' && (next == data + end || *next == '\n'))
			newline = next - (next == data + end);
		if (!newline)
			return gale_abort(reader->task,
					  "%s: the line at byte %" PRIu64
					  " is longer than max_line, %zu bytes",
					  name_of(reader->file), reader->position + start, limit);
		start = (size_t)(newline - data) + 1;
	}
	return true;
}

// Gives the task the block's bytes from `start` to `end`, and moves what follows to a new block.
static bool put_block(struct lines_reader *reader, size_t start, size_t end)
{
	gale_parcel *full = reader->block;
	if (!start && !check_encoding(reader))
		return false;
	if (!start && !reader->position)
		start = gale_bom_size(full->bytes.data, end);
	if (!check_lengths(reader, start, end))
		return false;
	gale_parcel *next = gale_feed_acquire(reader->feed);
	if (!next)
		return false;
	gale_buffer_add(&next->bytes, full->bytes.data + end, full->bytes.size - end);
	full->lines = (gale_text){ full->bytes.data + start, end - start };
	full->owner = (void *)reader->file;
	full->tag = reader->pass_start + reader->position;
	reader->block = next;
	reader->position += end;
	gale_feed_put(reader->feed, full);
	return true;
}

// At the end of a file, puts a last line that lacks its line end.
static bool put_last_line(struct lines_reader *reader, size_t start)
{
	gale_buffer *data = &reader->block->bytes;
	if (data->size == (reader->position ? start : gale_bom_size(data->data, data->size)))
		return true;
	gale_buffer_add_char(data, '\n');
	return put_block(reader, start, data->size);
}

// The offset in the block just past the first line end from `from` on; 0 if there is none.
static size_t past_newline(const gale_buffer *data, size_t from)
{
	const char *newline =
		from < data->size ? memchr(data->data + from, '\n', data->size - from) : NULL;
	return newline ? (size_t)(newline - data->data) + 1 : 0;
}

// Reads the lines that start at `begin` or later, and before `end`.
static bool read_piece(struct lines_reader *reader, uint64_t begin, uint64_t end)
{
	reader->position = begin ? begin - 1 : 0;
	reader->block->bytes.size = 0;
	bool skipping = begin > 0; // the line that began in the previous piece
	for (size_t start = 0;;) {
		gale_buffer *data = &reader->block->bytes;
		size_t searched = data->size;
		ssize_t got = read_more(reader, reader->piece_size + OVERLAP);
		if (got <= 0)
			return got == 0 && (skipping || put_last_line(reader, start));
		uint64_t last_byte = end - 1 - reader->position;
		if (skipping) {
			start = searched = past_newline(data, searched);
			skipping = !start;
			if (skipping ? data->size > last_byte : start > last_byte)
				return true;
			if (skipping)
				continue;
		}

		size_t stop = past_newline(data, last_byte > searched ? last_byte : searched);
		if (stop)
			return put_block(reader, start, stop);
		const char *newline = memrchr(data->data + searched, '\n', data->size - searched);
		if (newline ? !put_block(reader, start, (size_t)(newline - data->data) + 1)
			    : !check_lengths(reader, start, data->size))
			return false;
		start = newline ? 0 : start;
	}
}

// Reads what earlier runs have left of a piece.
static bool read_unread(struct lines_reader *reader, uint64_t begin, uint64_t end)
{
	const uint64_t base = reader->pass_start;
	for (uint64_t at = begin; at < end;) {
		const struct lines_range unread = lines_unread(reader->file, base + at);
		at = MIN(unread.end == UINT64_MAX ? end : unread.end - base, end);
		if (unread.start - base < at && !read_piece(reader, unread.start - base, at))
			return false;
	}
	return true;
}

static bool switch_to(struct lines_reader *reader, const struct lines_file *file)
{
	if (reader->file == file)
		return true;
	if (reader->fd >= 0)
		close(reader->fd);
	reader->file = file;
	reader->fd = file->path ? open(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
				: fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	return reader->fd >= 0 || cannot_read(reader, strerror(errno));
}

// Returns whether the input was read to its end.
static bool read_pieces(struct lines_reader *reader, struct lines_plan *plan)
{
	uint64_t pieces = plan->files[plan->options->input.count].pieces_before;
	const struct lines_file *file = plan->files;
	while (gale_feed_wait(reader->feed, 0)) {
		uint64_t piece = __atomic_fetch_add(&plan->next_piece, 1, __ATOMIC_RELAXED);
		if (piece / pieces >= (uint64_t)plan->options->loop)
			return true;
		const uint64_t pass = piece / pieces;
		piece %= pieces;
		if (piece < file->pieces_before)
			file = plan->files;
		while (piece >= file[1].pieces_before)
			file++;
		uint64_t begin = (piece - file->pieces_before) * plan->piece_size;
		bool last = piece + 1 == file[1].pieces_before;
		const uint64_t file_end = plan->options->loop > 1 ? file->size : UINT64_MAX;
		reader->pass_start = pass * file->size;
		if (!switch_to(reader, file) ||
		    !read_unread(reader, begin, last ? file_end : begin + plan->piece_size))
			break;
	}
	return false;
}

void lines_read(gale_feed *feed, void *argument)
{
	struct lines_plan *plan = argument;
	struct lines_reader reader = { .feed = feed,
				       .task = gale_io_task(gale_feed_io(feed)),
				       .max_line = plan->options->max_line,
				       .piece_size = plan->piece_size,
				       .fd = -1,
				       .block = gale_feed_acquire(feed) };
	if (reader.block && read_pieces(&reader, plan))
		gale_feed_end(feed);
	if (reader.fd >= 0)
		close(reader.fd);
}
