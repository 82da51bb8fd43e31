// SPDX-License-Identifier: BSD-3-Clause
// Writing, and rotating files.
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/duration.h>
#include <gale/value.h>

#include "output.h"
#include "status.h"

// What rotation adds to a file's name: .20240501T120000.000000000Z
#define ROTATED_SUFFIX ".[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T??????.?????????Z"

enum { PIPE_SIZE = 1 << 20 };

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

static bool fail(struct output *output, gale_task *task, const char *action)
{
	output->broken = true;
	const char *file = output->options->file;
	return gale_abort(task, "cannot %s %s: %s", action, file ? file : "standard output",
			  strerror(errno));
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

static int64_t period_of(const struct output *output, int64_t ns)
{
	return output->options->rotate_every ? ns / output->options->rotate_every : 0;
}

static bool open_descriptor(struct output *output, gale_task *task)
{
	const char *file = output->options->file;
	struct stat status;
	output->fd = file ? open(file, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666)
			  : open_stdout();
	if (output->fd < 0 || fstat(output->fd, &status))
		return fail(output, task, "write to");
	if (file)
		fcntl(output->fd, F_SETFL, O_APPEND | O_NONBLOCK);
	if (S_ISFIFO(status.st_mode))
		fcntl(output->fd, F_SETPIPE_SZ, PIPE_SIZE);
	output->regular = file && S_ISREG(status.st_mode);
	output->size = output->regular ? status.st_size : 0;
	output->has_rows = output->size > 0;
	output->period = period_of(output, gale_nanoseconds(status.st_mtim));
	return true;
}

bool output_open(struct output *output, gale_task *task, const struct output_options *options)
{
	output->options = options;
	pthread_mutex_init(&output->file_lock, NULL);
	output->lock = options->file ? &output->file_lock : &stdout_lock;
	if (!open_descriptor(output, task))
		return false;
	output->terminal = isatty(output->fd);
	if ((options->rotate_size || options->rotate_every) && !output->regular)
		return gale_abort(task, "cannot rotate %s: it is no regular file", options->file);
	return true;
}

void output_close(struct output *output, gale_task *task)
{
	if (output->fd >= 0 && close(output->fd))
		fail(output, task, "write to");
	gale_buffer_free(&output->header);
	pthread_mutex_destroy(&output->file_lock);
}

static bool write_all(struct output *output, gale_io *io, const char *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = write(output->fd, data + done, size - done);
		if (written < 0 && errno != EAGAIN && errno != EINTR)
			return fail(output, gale_io_task(io), "write to");
		if (written < 0 && gale_io_wait(io, output->fd, POLLOUT, -1) < 0)
			return false;
		done += written > 0 ? (size_t)written : 0;
	}
	output->size += (int64_t)size;
	return true;
}

static bool ends_mid_line(const struct output *output)
{
	char last = '\n';
	int fd = open(output->options->file, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	bool cut = pread(fd, &last, 1, output->size - 1) == 1 && last != '\n';
	close(fd);
	return cut;
}

static void remove_oldest(const struct output *output, gale_task *task)
{
	char *path = gale_strdup(output->options->file);
	const char *slash = strrchr(output->options->file, '/');
	const char *name = slash ? slash + 1 : output->options->file, *folder = dirname(path);
	struct dirent **entries = NULL;
	int64_t seen = 0;
	for (int i = scandir(folder, &entries, NULL, versionsort); i-- > 0; free(entries[i])) {
		const char *entry = entries[i]->d_name;
		if (strncmp(entry, name, strlen(name)) != 0 ||
		    fnmatch(ROTATED_SUFFIX, entry + strlen(name), 0) != 0 ||
		    ++seen <= output->options->keep)
			continue;
		char *old = gale_sprintf("%s/%s", folder, entry);
		if (unlink(old))
			gale_warn(task, "cannot remove %s: %s", old, strerror(errno));
		free(old);
	}
	free(entries);
	free(path);
}

static bool reopen(struct output *output, gale_task *task)
{
	int closed = close(output->fd);
	output->fd = -1;
	return closed == 0 ? open_descriptor(output, task) : fail(output, task, "write to");
}

static bool rotate(struct output *output, gale_task *task)
{
	gale_time now = gale_now();
	gale_shown stamp = gale_show(GALE_TIME, &now);
	gale_buffer name = { 0 };
	gale_buffer_printf(&name, "%s.", output->options->file);
	for (const char *letter = stamp.text; *letter; letter++)
		if (*letter != '-' && *letter != ':')
			gale_buffer_add_char(&name, *letter);
	// Someone may have moved the file away already.
	bool moved = rename(output->options->file, gale_buffer_string(&name)) == 0 ||
		     errno == ENOENT || fail(output, task, "rotate");
	gale_buffer_free(&name);
	if (moved && output->options->keep)
		remove_oldest(output, task);
	return moved && reopen(output, task);
}

// Not done on opening, so that a run that fails to start leaves the old file as it was.
static bool begin(struct output *output, gale_io *io)
{
	output->begun = true;
	if (output->size && output->options->keep_old)
		return rotate(output, gale_io_task(io));
	if (output->size && !output->options->append) {
		output->size = 0;
		output->has_rows = false;
		return ftruncate(output->fd, 0) == 0 || fail(output, gale_io_task(io), "replace");
	}
	return !output->size || !ends_mid_line(output) || write_all(output, io, "\n", 1);
}

static bool write_locked(struct output *output, gale_io *io, const gale_buffer *lines)
{
	gale_task *task = gale_io_task(io);
	if (output->broken || (!output->begun && !begin(output, io)))
		return false;
	if (!output->options->file && lines->size)
		set_status(NULL);
	if (__atomic_exchange_n(&output->reopen, false, __ATOMIC_RELAXED) && output->regular &&
	    !reopen(output, task))
		return false;

	int64_t limit = output->options->rotate_size, period = period_of(output, gale_now().ns);
	bool due =
		period != output->period || (limit && output->size + (int64_t)lines->size > limit);
	if (due && output->has_rows && !rotate(output, task))
		return false;
	output->period = period;
	output->has_rows |= lines->size > 0;
	return (output->size || write_all(output, io, output->header.data, output->header.size)) &&
	       write_all(output, io, lines->data, lines->size);
}

// The holder may be waiting for a stalled reader, and be stopped only after this thread.
static bool lock(struct output *output, gale_io *io)
{
	while (!gale_io_stopping(io)) {
		int64_t ns = gale_now().ns + 100 * GALE_MILLISECOND;
		struct timespec deadline = { ns / GALE_SECOND, ns % GALE_SECOND };
		if (pthread_mutex_timedlock(output->lock, &deadline) == 0)
			return true;
	}
	return false;
}

bool output_write(struct output *output, gale_io *io, const gale_buffer *lines)
{
	if (!lock(output, io))
		return false;
	bool written = write_locked(output, io, lines);
	pthread_mutex_unlock(output->lock);
	return written;
}
