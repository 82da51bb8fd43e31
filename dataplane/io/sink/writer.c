// SPDX-License-Identifier: BSD-3-Clause
// Writes to standard output, or to a file that is rotated by size or time.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/duration.h>
#include <gale/file.h>
#include <gale/memory.h>
#include <gale/sink.h>
#include <gale/task.h>
#include <gale/value.h>

#include "dataplane/io/sink/files.h"
#include "dataplane/io/sink/status.h"
#include "dataplane/io/sink/upstream.h"
#include "dataplane/io/sink/writer.h"

enum { PIPE_SIZE = 1 << 20, SNIFFED_BYTES = 256 };

static pthread_mutex_t stdout_lock = PTHREAD_MUTEX_INITIALIZER;
static bool status_shown; // under that lock

// The cursor stays at the start of the line.
static void set_status(const char *line)
{
	if (line || status_shown)
		fprintf(stderr, "%s\033[K\r", line ?: "");
	status_shown = line;
}

void output_show_status(const char *line)
{
	if (line ? pthread_mutex_trylock(&stdout_lock) : pthread_mutex_lock(&stdout_lock))
		return;
	set_status(line);
	pthread_mutex_unlock(&stdout_lock);
}

static const char *name_of(const gale_writer *writer)
{
	return writer->settings.file ?: "standard output";
}

// A reader that closes standard output, as `head` does, wants the whole run to end.
static bool report(gale_writer *writer, gale_task *task, const char *action, int error)
{
	GALE_AUTO_FREE char *message =
		gale_sprintf("cannot %s %s: %s", action, name_of(writer), strerror(error));
	if (!writer->shares_source || (error == EPIPE && !writer->settings.file))
		return gale_abort(task, "%s", message);
	gale_warn(task, "%s", message);
	gale_fault(task, "%s", message);
	return false;
}

// Reports errno, and gives up on the output.
static bool fail(gale_writer *writer, gale_task *task, const char *action)
{
	writer->broken = true;
	return report(writer, task, action, errno);
}

// ERF has no magic number. Its first record has a type, two lengths, and no losses before it.
static bool is_erf(const uint8_t *start, size_t size)
{
	enum {
		TYPE_AT = 8,
		LENGTH_AT = 10,
		LOSSES_AT = 12,
		WIRE_AT = 14,
		HEADER = 16,
		TYPE_MAX = 48
	};
	if (size < HEADER || start[LOSSES_AT] || start[LOSSES_AT + 1])
		return false;
	const unsigned type = start[TYPE_AT] & 0x7f;
	return type > 0 && type <= TYPE_MAX &&
	       (start[LENGTH_AT] || start[LENGTH_AT + 1] > HEADER) &&
	       (start[WIRE_AT] || start[WIRE_AT + 1]);
}

// A compressed file is taken for a capture unopened: Gale never writes text in that form.
bool output_is_capture(const char *path)
{
	static const char *const magics[] = {
		"\xa1\xb2\xc3\xd4",
		"\xd4\xc3\xb2\xa1", // pcap
		"\xa1\xb2\x3c\x4d",
		"\x4d\x3c\xb2\xa1", // pcap with nanoseconds
		"\xa1\xb2\xcd\x34",
		"\x34\xcd\xb2\xa1", // pcap with long records
		"\n\r\r\n", // pcapng
		"\x1f\x8b\x08", // gzip
		"\xfd\x37\x7a\x58\x5a", // xz
		"\x28\xb5\x2f\xfd",
		"\x50\x2a\x4d\x18", // zstd
		"\x04\x22\x4d\x18", // lz4
	};
	GALE_AUTO_BUFFER gale_buffer start = { 0 };
	gale_read_file(path, SNIFFED_BYTES - 1, &start);
	const char *text = gale_buffer_string(&start);
	for (size_t i = 0; i < GALE_COUNT(magics); i++)
		if (strncmp(text, magics[i], strlen(magics[i])) == 0)
			return true;
	const bool bzip2 =
		strncmp(text, "BZh", 3) == 0 && text[3] && strncmp(text + 4, "1AY&SY", 6) == 0;
	return bzip2 || is_erf((const uint8_t *)text, start.size);
}

int output_standard_stream(const char *path)
{
	struct stat target, status;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && stat(path, &target) == 0; fd++)
		if (fstat(fd, &status) == 0 && same_file(&status, &target))
			return fd;
	return -1;
}

// A reader that has stalled must not keep the thread from stopping, so a pipe or terminal is opened
// afresh: O_NONBLOCK on the inherited descriptor would also affect the other processes that use it.
static int open_stdout(void)
{
	struct stat status;
	int fd = -1;
	if (fstat(STDOUT_FILENO, &status) == 0 &&
	    (S_ISFIFO(status.st_mode) || isatty(STDOUT_FILENO)))
		fd = open("/proc/self/fd/1", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return fd >= 0 ? fd : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
}

static int64_t period_of(const gale_writer *writer, int64_t ns)
{
	return writer->settings.rotate_every ? ns / writer->settings.rotate_every : 0;
}

static bool open_descriptor(gale_writer *writer, gale_task *task)
{
	const char *file = writer->settings.file;
	struct stat status;
	const mode_t mode = writer->settings.capture ? S_IRUSR | S_IWUSR : DEFFILEMODE;
	writer->fd = file ? open(file, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, mode)
			  : open_stdout();
	if (writer->fd < 0) // the next write tries again, if the run goes on
		return report(writer, task, "write to", errno);
	if (fstat(writer->fd, &status))
		return fail(writer, task, "write to");
	if (S_ISREG(status.st_mode) && !writer->settings.capture &&
	    output_is_capture(file ?: "/proc/self/fd/1")) {
		writer->broken = true;
		return gale_abort(task, "cannot write to %s: " OUTPUT_IS_CAPTURE, name_of(writer));
	}
	writer->linked = S_ISREG(status.st_mode) && status.st_nlink > 0;
	writer->written = false;
	if (file)
		fcntl(writer->fd, F_SETFL, O_APPEND | O_NONBLOCK);
	if (S_ISFIFO(status.st_mode))
		fcntl(writer->fd, F_SETPIPE_SZ, PIPE_SIZE);
	writer->regular = file && S_ISREG(status.st_mode);
	writer->size = writer->regular ? status.st_size : 0;
	writer->has_data = writer->size > 0;
	writer->period = period_of(writer, gale_nanoseconds(status.st_mtim));
	return true;
}

gale_writer *gale_writer_open(gale_task *task, gale_writer_settings settings)
{
	gale_writer *writer = gale_alloc(1, sizeof *writer);
	writer->settings = settings;
	pthread_mutex_init(&writer->file_lock, NULL);
	writer->lock = settings.file ? &writer->file_lock : &stdout_lock;
	// Whether a file behind /dev/stdout starts empty is for the shell's > or >> to say.
	if (settings.file && output_standard_stream(settings.file) >= 0)
		writer->settings.existing = GALE_FILE_APPEND;
	if (open_descriptor(writer, task)) {
		writer->shares_source = sink_position_of(task).shares_source;
		if (writer->regular || !(settings.rotate_size || settings.rotate_every))
			return writer;
		gale_abort(task, "cannot rotate %s: it is no regular file", name_of(writer));
	}
	gale_writer_close(writer, task);
	return NULL;
}

static bool is_deleted(const gale_writer *writer)
{
	struct stat status;
	return writer->linked && fstat(writer->fd, &status) == 0 && status.st_nlink == 0;
}

// A file that grows for as long as a run lasts may be cleared away. Any other was to hold the run's
// whole result.
static void report_deletion(const gale_writer *writer, gale_task *task)
{
	const bool whole = writer->settings.existing == GALE_FILE_REPLACE && !writer->settings.keep;
	if (writer->written)
		(whole || !writer->settings.file ? gale_fault : gale_warn)(
			task, "%s was deleted or replaced, with the results that it held",
			name_of(writer));
}

void gale_writer_close(gale_writer *writer, gale_task *task)
{
	if (!writer)
		return;
	if (writer->fd >= 0 && is_deleted(writer))
		report_deletion(writer, task);
	if (writer->fd >= 0 && close(writer->fd))
		fail(writer, task, "write to");
	gale_buffer_free(&writer->header);
	pthread_mutex_destroy(&writer->file_lock);
	free(writer);
}

int gale_writer_fd(const gale_writer *writer)
{
	return writer->fd;
}

gale_buffer *gale_writer_header(gale_writer *writer)
{
	return &writer->header;
}

void gale_writer_reopen(gale_writer *writer)
{
	writer->reopen = true;
}

// Takes back the part of a failed write that got through. The file then still ends with a whole
// record, and can be continued once the disk has room again.
static bool undo_write(gale_writer *writer, gale_task *task, size_t done)
{
	const int error = errno;
	const off_t end = lseek(writer->fd, -(off_t)done, SEEK_CUR);
	writer->broken = !writer->shares_source || end < 0;
	if (end >= 0 && done && ftruncate(writer->fd, end))
		writer->broken = true;
	return report(writer, task, "write to", error);
}

static bool write_all(gale_writer *writer, gale_io *io, const char *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(writer->fd, data + done, size - done);
		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return undo_write(writer, gale_io_task(io), done);
		if (written < 0 && gale_io_wait(io, writer->fd, POLLOUT, -1) < 0) {
			writer->broken = true; // nothing may follow a record that was cut
			return false;
		}
		done += written > 0 ? (size_t)written : 0;
	}
	writer->size += (int64_t)size;
	if (size) {
		writer->tail_size = MIN(size, sizeof writer->tail);
		memcpy(writer->tail, data + size - writer->tail_size, writer->tail_size);
	}
	return true;
}

static bool ends_mid_line(const gale_writer *writer)
{
	char last = '\n';
	int fd = open(writer->settings.file, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	bool cut = pread(fd, &last, 1, writer->size - 1) == 1 && last != '\n';
	close(fd);
	return cut;
}

char **writer_list_rotated(const gale_writer *writer, size_t *count)
{
	const char *file = writer->settings.file, *slash = strrchr(file, '/');
	const char *name = slash ? slash + 1 : file;
	GALE_AUTO_FREE char *folder = gale_strdup(file);
	struct dirent **entries = NULL;
	char **paths = NULL;
	*count = 0;
	const int found = scandir(dirname(folder), &entries, NULL, versionsort);
	for (int i = 0; i < found; free(entries[i++])) {
		const char *entry = entries[i]->d_name;
		if (strncmp(entry, name, strlen(name)) == 0 &&
		    fnmatch(ROTATED_SUFFIX, entry + strlen(name), 0) == 0)
			GALE_APPEND(paths, *count,
				    gale_sprintf("%s%s", file, entry + strlen(name)));
	}
	free(entries);
	return paths;
}

static void remove_oldest(const gale_writer *writer, gale_task *task)
{
	size_t count;
	GALE_AUTO_FREE char **paths = writer_list_rotated(writer, &count);
	for (size_t i = 0; i < count; free(paths[i++]))
		if (count - i > (size_t)writer->settings.keep && unlink(paths[i]))
			gale_warn(task, "cannot remove %s: %s", paths[i], strerror(errno));
}

bool writer_reopen(gale_writer *writer, gale_task *task)
{
	const bool synced = !writer->durable || fdatasync(writer->fd) == 0;
	const bool closed = close(writer->fd) == 0;
	writer->fd = -1;
	writer->tail_size = 0;
	return synced && closed ? open_descriptor(writer, task) : fail(writer, task, "write to");
}

char *writer_rotated_path(const gale_writer *writer, gale_time time)
{
	gale_shown stamp = gale_show(GALE_TIME, &time);
	gale_buffer name = { 0 };
	gale_buffer_printf(&name, "%s.", writer->settings.file);
	for (const char *letter = stamp.text; *letter; letter++)
		if (*letter != '-' && *letter != ':')
			gale_buffer_add_char(&name, *letter);
	return gale_buffer_string(&name);
}

static bool rotate(gale_writer *writer, gale_task *task)
{
	GALE_AUTO_FREE char *name = writer_rotated_path(writer, gale_now());
	// Someone may have moved the file away already.
	bool moved = rename(writer->settings.file, name) == 0 || errno == ENOENT ||
		     report(writer, task, "rotate", errno);
	if (moved && writer->settings.keep)
		remove_oldest(writer, task);
	return moved && writer_reopen(writer, task);
}

// Deals with what the file held before this run.
static bool begin(gale_writer *writer, gale_io *io)
{
	if (writer->size && writer->settings.existing == GALE_FILE_ROTATE)
		return writer->begun = rotate(writer, gale_io_task(io));
	writer->begun = true;
	if (writer->settings.capture && writer->regular && fchmod(writer->fd, S_IRUSR | S_IWUSR))
		gale_warn(gale_io_task(io), "cannot keep other users from reading %s: %s",
			  name_of(writer), strerror(errno));
	if (!writer->size)
		return true;
	if (writer->settings.existing == GALE_FILE_APPEND)
		return !ends_mid_line(writer) || write_all(writer, io, "\n", 1);
	writer->size = 0;
	writer->has_data = false;
	return ftruncate(writer->fd, 0) == 0 || fail(writer, gale_io_task(io), "replace");
}

// Goes on in a new file if this one was deleted. What another program has put under its name is
// treated like the file that was there at the start.
static bool replace_deleted(gale_writer *writer, gale_task *task)
{
	if (!writer->regular || !is_deleted(writer))
		return true; // a deleted standard output is reported when it is closed
	report_deletion(writer, task);
	writer->begun = false;
	if (!writer_reopen(writer, task))
		return false;
	errno = ENOENT;
	return writer->linked || fail(writer, task, "write to");
}

void writer_follow_truncation(gale_writer *writer)
{
	struct stat status;
	if (!writer->regular || writer->settings.existing != GALE_FILE_APPEND ||
	    fstat(writer->fd, &status) || status.st_size >= writer->size)
		return;
	writer->size = status.st_size;
	writer->has_data = writer->size > 0;
	if (writer->size < (int64_t)writer->tail_size)
		writer->tail_size = 0;
}

static bool write_locked(gale_writer *writer, gale_io *io, const gale_buffer *data)
{
	gale_task *task = gale_io_task(io);
	if (writer->broken || (writer->fd < 0 && !open_descriptor(writer, task)) ||
	    !replace_deleted(writer, task))
		return false;
	writer_follow_truncation(writer);
	// A file with nothing in it is no reason to push out the one of an earlier run.
	if (writer->settings.existing == GALE_FILE_ROTATE && writer->size && !writer->begun &&
	    !data->size)
		return true;
	if (!writer->begun && !begin(writer, io))
		return false;
	if (!writer->settings.file && data->size)
		set_status(NULL);
	if (atomic_exchange(&writer->reopen, false) && writer->regular &&
	    !writer_reopen(writer, task))
		return false;

	int64_t limit = writer->settings.rotate_size, period = period_of(writer, gale_now().ns);
	bool due =
		period != writer->period || (limit && writer->size + (int64_t)data->size > limit);
	if (due && writer->has_data && !rotate(writer, task))
		return false;
	writer->period = period;
	writer->has_data |= data->size > 0;
	writer->written |= data->size > 0;
	return (writer->size || write_all(writer, io, writer->header.data, writer->header.size)) &&
	       write_all(writer, io, data->data, data->size);
}

gale_write_result gale_writer_write(gale_writer *writer, gale_io *io, const gale_buffer *data)
{
	if (!gale_sink_lock(io, writer->lock))
		return GALE_WRITE_FAILED;
	const bool written = write_locked(writer, io, data);
	writer->failed |= !written && data->size;
	pthread_mutex_unlock(writer->lock);
	return written ? GALE_WRITE_DONE : GALE_WRITE_FAILED;
}
