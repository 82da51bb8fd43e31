// SPDX-License-Identifier: BSD-3-Clause
// Reads log files in chunks of whole lines. What was read counts only if the file is still intact
// afterwards, so a truncation never mixes two files.
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/lines.h>

#include "tail.h"

// Once a rotated file has not grown for this long, its last line is taken without a line end.
#define LAST_LINE_WAIT GALE_SECOND

enum {
	CHUNK_MIN = 4 << 10,
	CHUNK_MAX = 256 << 10,
	CHUNKS_A_PERIOD = 16,
	UNCOUNTED = 5, // a byte order mark and a CRLF, beyond max_line
};

static bool read_range(struct tail_file *file, off_t start, size_t size, gale_buffer *bytes)
{
	struct tail *tail = file->watch->tail;
	bytes->size = 0;
	if (file->gone)
		return false;
	ssize_t got = pread(file->fd, gale_buffer_room(bytes, size), size, start);
	if (got < 0) {
		tail_complain(tail, "cannot read %s: %s", file->path, strerror(errno));
		return false;
	}
	if (!file_intact(file)) {
		file_truncated(file);
		return false;
	}
	bytes->size = got;
	return got > 0;
}

void file_skip_to_end(struct tail_file *file)
{
	GALE_AUTO_BUFFER gale_buffer bytes = { 0 };
	ssize_t size = MIN(file->size, CHUNK_MAX);
	const char *last = NULL;
	if (pread(file->fd, gale_buffer_room(&bytes, size), size, file->size - size) == size)
		last = memrchr(bytes.data, '\n', size);
	file->examined = file->offset = file->size - size + (last ? last + 1 - bytes.data : 0);
}

static unsigned cut_lines(gale_parcel *parcel, const struct tail_chunk *chunk)
{
	size_t mark = chunk->start ? 0 : gale_bom_size(parcel->bytes.data, parcel->bytes.size);
	const unsigned too_long =
		gale_parcel_cut_lines(parcel, mark, chunk->file->watch->tail->options->max_line);
	crashes_mark(parcel);
	return too_long;
}

static void note_too_long(const struct tail_file *file, unsigned count)
{
	struct tail *tail = file->watch->tail;
	if (!count)
		return;
	gale_count(tail->too_long, count);
	tail_complain(tail, "left out a line of %s that exceeds max_line, after byte %lld",
		      file->path, (long long)file->offset);
}

static void advance(struct tail_file *file, off_t offset)
{
	file->offset = offset;
	file->examined = MAX(file->examined, offset);
	file->watch->dirty = true;
}

static bool is_utf16(const struct tail_file *file)
{
	return memcmp(file->head, "\xff\xfe", 2) == 0 || memcmp(file->head, "\xfe\xff", 2) == 0;
}

static void take_lines(struct tail_file *file, gale_parcel *parcel, size_t size)
{
	if (is_utf16(file)) {
		tail_complain(file->watch->tail, "%s is UTF-16, and is left out; write it as UTF-8",
			      file->path);
		advance(file, file->offset + (off_t)size);
		return;
	}
	struct tail_chunk *chunk = gale_alloc(1, sizeof *chunk);
	*chunk = (struct tail_chunk){
		.file = file, .parcel = parcel, .start = file->offset, .end = file->offset + size
	};
	TAILQ_INSERT_TAIL(&file->chunks, chunk, link);
	parcel->owner = chunk;
	parcel->lean = !file_crashes(file, chunk->start, chunk->end);
	parcel->bytes.size = size;
	note_too_long(file, cut_lines(parcel, chunk));
	gale_count(file->watch->tail->bytes, size);
	file->watch->tail->recent_bytes += size;
	advance(file, chunk->end);
}

static bool is_finished(const struct tail_file *file)
{
	return !file->watch->tail->options->follow ||
	       (file->rotated && gale_clock() - file->grown_at > LAST_LINE_WAIT);
}

// Takes the line from `offset` up to `end`, which is known to be the first line's end.
static bool take_one_line(struct tail_file *file, gale_parcel *parcel, off_t end)
{
	size_t size = end - file->offset;
	if (size > (size_t)file->watch->tail->options->max_line + UNCOUNTED) {
		note_too_long(file, 1);
		advance(file, end);
	} else if (read_range(file, file->offset, size, &parcel->bytes)) {
		take_lines(file, parcel, parcel->bytes.size);
	} else {
		return false;
	}
	return true;
}

// A writer that does not append leaves a hole at the start of a file that was truncated under it.
static size_t hole_size(const gale_buffer *bytes)
{
	size_t size = 0;
	while (size < bytes->size && !bytes->data[size])
		size++;
	return size;
}

static bool in_hole(const struct tail_file *file, const gale_buffer *bytes)
{
	static const char zeros[8];
	return !bytes->data[0] && file->head_size >= sizeof zeros &&
	       memcmp(file->head, zeros, sizeof zeros) == 0;
}

// A chunk is one tree, and must be acked within the timeout. So its size follows the recent rate,
// and a slow bolt gets small chunks.
static off_t chunk_size(const struct tail_file *file)
{
	uint64_t size = file->watch->tail->recent_bytes / CHUNKS_A_PERIOD;
	return file->examined > file->offset ? CHUNK_MAX
					     : (off_t)MIN(MAX(size, CHUNK_MIN), CHUNK_MAX);
}

// False if it got no further. The parcel has an owner if there are lines in it.
static bool read_some(struct tail_file *file, gale_parcel *parcel)
{
	gale_buffer *bytes = &parcel->bytes;
	off_t start = file->examined, limit = file->size;
	if (file->next_acked < file->acked_count) {
		const struct tail_range acked = file->acked[file->next_acked];
		if (acked.start <= start) {
			file->next_acked++;
			advance(file, MAX(file->offset, MIN(acked.end, file->size)));
			return true;
		}
		limit = MIN(limit, acked.start);
	}
	if (start >= file->size)
		return take_one_line(file, parcel, file->size);
	if (!read_range(file, start, MIN(chunk_size(file), limit - start), bytes))
		return false;
	if (start == file->offset && in_hole(file, bytes)) {
		advance(file, start + (off_t)hole_size(bytes));
		return true;
	}
	// A line that was begun earlier is read again whole, and alone.
	const char *end = start == file->offset ? memrchr(bytes->data, '\n', bytes->size)
						: memchr(bytes->data, '\n', bytes->size);
	if (!end)
		file->examined += (off_t)bytes->size;
	else if (start == file->offset)
		take_lines(file, parcel, end + 1 - bytes->data);
	else
		return take_one_line(file, parcel, start + (end + 1 - bytes->data));
	return true;
}

static bool is_readable(const struct tail_file *file)
{
	return file->fd >= 0 && !file->gone &&
	       (file->examined < file->size || (file->offset < file->size && is_finished(file)));
}

static bool read_first(struct tail_watch *watch, gale_feed *feed, bool rotated)
{
	struct tail_file *file;
	TAILQ_FOREACH(file, &watch->files, link) {
		if (file->rotated != rotated || !is_readable(file))
			continue;
		gale_parcel *parcel = gale_parcel_new(file->name);
		const bool advanced = read_some(file, parcel);
		if (parcel->owner)
			gale_feed_put(feed, parcel);
		else
			gale_parcel_free(parcel);
		if (advanced && !rotated) {
			TAILQ_REMOVE(&watch->files, file, link);
			TAILQ_INSERT_TAIL(&watch->files, file, link);
		}
		if (advanced)
			return true;
	}
	return false;
}

// Rotated files go first, so that a log's lines keep their order. The others take turns.
bool watch_read(struct tail_watch *watch, gale_feed *feed)
{
	return read_first(watch, feed, true) || read_first(watch, feed, false);
}

static gale_parcel *read_again(struct tail_chunk *chunk)
{
	struct tail_file *file = chunk->file;
	struct tail *tail = file->watch->tail;
	gale_parcel *parcel = gale_parcel_new(file->name);
	parcel->owner = chunk;
	parcel->again = true;
	chunk->parcel = parcel;
	size_t size = chunk->end - chunk->start;
	// The first read may find the file truncated, and move to its copy.
	if (!read_range(file, chunk->start, size, &parcel->bytes))
		read_range(file, chunk->start, size, &parcel->bytes);
	if (parcel->bytes.size < size) {
		gale_warn(tail->task, "lines of %s failed, and are no longer there to be replayed",
			  file->name);
		gale_count(tail->lost_bytes, size - parcel->bytes.size);
	}
	if (parcel->bytes.size)
		cut_lines(parcel, chunk);
	return parcel;
}

void chunk_add_unfinished(const struct tail_chunk *chunk, tail_is_done *is_done,
			  struct tail_ranges *ranges)
{
	const gale_parcel *parcel = chunk->parcel;
	const unsigned count = is_done && !parcel->lean ? MAX(parcel->count, 1) : 1;
	bool in_run = false;
	for (unsigned record = 0; record < count; record++) {
		const off_t start = chunk->start + (record ? parcel->records[record].offset : 0);
		const bool unfinished = !is_done || !is_done(parcel, record);
		if (unfinished && !in_run)
			GALE_APPEND(ranges->items, ranges->count,
				    (struct tail_range){ start, chunk->end });
		else if (!unfinished && in_run)
			ranges->items[ranges->count - 1].end = start;
		in_run = unfinished;
	}
}

static bool is_settled(const gale_parcel *parcel, unsigned record)
{
	return gale_parcel_fate(parcel, record) != GALE_UNSETTLED;
}

// Replaces a chunk by its runs of unsettled lines, so that the next run reads only those.
static void keep_unsettled(struct tail_chunk *chunk)
{
	struct tail_ranges runs = { 0 };
	chunk_add_unfinished(chunk, is_settled, &runs);
	for (size_t i = 0; i < runs.count; i++) {
		struct tail_chunk *run = gale_alloc(1, sizeof *run);
		*run = (struct tail_chunk){ .file = chunk->file,
					    .start = runs.items[i].start,
					    .end = runs.items[i].end };
		TAILQ_INSERT_BEFORE(chunk, run, link);
	}
	free(runs.items);
}

gale_parcel *chunk_returned(gale_parcel *parcel, bool stopping)
{
	struct tail_chunk *chunk = parcel->owner;
	bool settled = gale_parcel_settled(parcel);
	if (!settled && stopping && !parcel->lean) {
		keep_unsettled(chunk);
		settled = true;
	}
	gale_parcel_free(parcel);
	if (!settled)
		return stopping ? NULL : read_again(chunk);
	chunk->file->watch->dirty = true;
	TAILQ_REMOVE(&chunk->file->chunks, chunk, link);
	free(chunk);
	return NULL;
}
