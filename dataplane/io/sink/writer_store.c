// SPDX-License-Identifier: BSD-3-Clause
// What a run writes after a checkpoint, the next run writes again. So a restore takes the file back
// to the length that it had, and undoes the rotations since.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include <gale/deal.h>
#include <gale/memory.h>
#include <gale/state.h>
#include <gale/task.h>

#include "dataplane/io/sink/files.h"
#include "dataplane/io/sink/upstream.h"
#include "dataplane/io/sink/writer.h"
#include "dataplane/runtime/stores/stores.h"

struct saved_file {
	gale_text path;
	int64_t size;
	uint64_t tail_size, tail_hash, format_hash;
	gale_time at;
};

static uint64_t hash_format(const gale_writer *writer)
{
	const char *format = writer->settings.format;
	return format ? gale_stable_hash(format, strlen(format)) ^
				gale_stable_hash(writer->header.data, writer->header.size)
		      : 0;
}

// All the sink's batches have been written and its tasks wait, so no thread uses the writer. A file
// that has yet to be replaced has nothing of this run's.
static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	gale_writer *writer = argument;
	const char *path = writer->settings.file;
	if (gale_task_index(task) || gale_is_rebalancing(task) || !writer->durable)
		return GALE_DONE;
	writer_follow_truncation(writer);
	if (writer->begun || writer->settings.existing == GALE_FILE_APPEND)
		GALE_EMIT(out, GALE_UNANCHORED,
			  (struct saved_file){ { path, strlen(path) },
					       writer->size,
					       writer->tail_size,
					       gale_stable_hash(writer->tail, writer->tail_size),
					       hash_format(writer),
					       gale_now() });
	return GALE_DONE;
}

static bool read_tail(gale_writer *writer, const char *path, int64_t end, size_t size)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	writer->tail_size = MIN(size, sizeof writer->tail);
	const bool read = fd >= 0 && lseek(fd, 0, SEEK_END) >= end &&
			  pread(fd, writer->tail, writer->tail_size,
				end - (int64_t)writer->tail_size) == (ssize_t)writer->tail_size;
	if (fd >= 0)
		close(fd);
	return read;
}

static bool is_saved_file(gale_writer *writer, const char *path, const struct saved_file *saved)
{
	return read_tail(writer, path, saved->size, saved->tail_size) &&
	       gale_stable_hash(writer->tail, writer->tail_size) == saved->tail_hash;
}

// Returns the length to cut the file to, or -1 if it is not the one that was written. The saved
// file is put back last, so that a crash in between leaves the same work for the next run.
static int64_t undo_rotations(gale_writer *writer, const struct saved_file *saved, int *error)
{
	const char *file = writer->settings.file;
	GALE_AUTO_FREE char *limit = writer_rotated_path(writer, saved->at);
	size_t count, first = 0;
	GALE_AUTO_FREE char **paths = writer_list_rotated(writer, &count);
	while (first < count && strcmp(paths[first], limit) < 0)
		first++;
	// With `keep`, the saved file may have been removed, and all that is left came after it.
	const bool found = is_saved_file(writer, first < count ? paths[first] : file, saved);
	const bool all_later = first == 0 && count && writer->settings.keep;
	if (!found && all_later && truncate(file, 0))
		*error = errno;
	for (size_t i = count; i-- > 0; free(paths[i]))
		if (i >= first && (found || all_later) && !*error &&
		    (found && i == first ? rename(paths[i], file) : unlink(paths[i])))
			*error = errno;
	return found ? saved->size : all_later ? 0 : -1;
}

static bool go_on_in_other_file(gale_writer *writer, gale_task *task)
{
	writer->tail_size = 0;
	if (writer->settings.existing == GALE_FILE_REPLACE)
		return gale_abort(
			task,
			"%s is not as the checkpoint left it, so it would lack the earlier "
			"results; put it back, or write only the rest with --forget %s",
			writer->settings.file, gale_component_name(task));
	gale_warn(task,
		  "%s is not as the checkpoint left it; what was written after that comes again",
		  writer->settings.file);
	return true;
}

// An edit may have spelled the same file's path in another way.
static bool names_file(gale_text saved, const char *file)
{
	GALE_AUTO_FREE char *path = gale_sprintf("%.*s", (int)saved.size, saved.data);
	struct stat then, now;
	return strcmp(path, file) == 0 ||
	       (stat(path, &then) == 0 && stat(file, &now) == 0 && same_file(&then, &now));
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	gale_writer *writer = argument;
	const struct saved_file *saved = rows;
	const char *file = writer->settings.file;
	if (gale_task_index(task) || !count || !writer->durable || !names_file(saved->path, file))
		return true;
	if (saved->size && saved->format_hash != hash_format(writer) &&
	    writer->settings.existing == GALE_FILE_REPLACE)
		return gale_abort(task,
				  "%s has the earlier results in another format, or with other "
				  "columns; undo that, or write the rest to another file",
				  file);
	int error = 0;
	const int64_t size = undo_rotations(writer, saved, &error);
	if (size < 0)
		return go_on_in_other_file(writer, task);
	if (error || truncate(file, size))
		return gale_abort(task, "cannot take %s back to the checkpoint: %s", file,
				  strerror(error ?: errno));
	// A file that was only appended to may still end in another program's unfinished line.
	writer->begun = writer->settings.existing != GALE_FILE_APPEND;
	return writer_reopen(writer, task) &&
	       read_tail(writer, file, size, MIN((size_t)size, sizeof writer->tail));
}

static const gale_store store = {
	"file",
	.schema = GALE_FIELDS(struct saved_file, path, size, tail_size, tail_hash, format_hash, at),
	.routing = GALE_TO_ALL,
	.save = save,
	.load = load,
};

bool gale_writer_keep(gale_writer *writer, gale_task *task)
{
	gale_store own = store;
	own.argument = writer;
	gale_keep(task, own);
	const char *file = writer->settings.file;
	if (writer->durable || !gale_takes_checkpoints(task) || !writer->regular ||
	    output_standard_stream(file) >= 0)
		return writer->durable;
	// The component may only have been renamed, and the input will not be read again.
	if (task->stores->is_new && writer->size && writer->settings.existing == GALE_FILE_REPLACE)
		gale_abort(task,
			   "the checkpoint does not have this component, so %s would be replaced "
			   "by only the later results; move the file away, or allow that with "
			   "--forget %s",
			   file, gale_component_name(task));
	writer->durable = true;
	writer->may_lose = sink_position_of(task).after_port;
	read_tail(writer, file, writer->size, MIN((size_t)writer->size, sizeof writer->tail));
	return true;
}

// The descriptor is copied, so that the sink can go on writing meanwhile. If rows were lost that
// the source can give again, the last checkpoint before that must stay.
int gale_writer_sync(gale_writer *writer)
{
	if (!writer->durable)
		return 0;
	pthread_mutex_lock(writer->lock);
	const int fd = writer->fd < 0 ? -1 : fcntl(writer->fd, F_DUPFD_CLOEXEC, 0);
	int error = writer->failed && !writer->may_lose ? EIO : 0;
	pthread_mutex_unlock(writer->lock);
	if (fd < 0)
		return error;
	error = fdatasync(fd) ? errno : error;
	close(fd);
	return error;
}
