// SPDX-License-Identifier: BSD-3-Clause
// The queue in front of standard error. O_NONBLOCK cannot do this job, since the flag is shared
// with every other process that has the same pipe or terminal.
#include "dataplane/base/log.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/base/memory.h"
#include "dataplane/base/thread.h"

#define ORDER_WAIT (100 * GALE_MILLISECOND)
#define STALLED_AFTER GALE_SECOND
#define LONGEST_FLUSH (3 * GALE_SECOND)
#define POLL_PERIOD (100 * GALE_MICROSECOND)

enum { QUEUE_SIZE = 1 << 20, PIECE_MAX = QUEUE_SIZE / 4 };

static char queue[QUEUE_SIZE];
static pthread_t writer;
static _Atomic pid_t writer_process; // a child of fork does not inherit the thread

// The lock is held to change `queued`, `written` and `dropped`, and never during a write.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static _Atomic uint64_t queued, written; // bytes since the start
static _Atomic int64_t progress_at; // when a write last returned, or the queue stopped being empty
static uint64_t dropped;

static void write_out(const char *text, size_t size)
{
	for (size_t done = 0; done < size;) {
		const ssize_t count = write(STDERR_FILENO, text + done, size - done);
		if (count >= 0)
			done += count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, -1);
		else if (errno != EINTR)
			return;
	}
}

static void append(const char *text, size_t size)
{
	const size_t at = queued % QUEUE_SIZE, first = MIN(size, QUEUE_SIZE - at);
	memcpy(queue + at, text, first);
	memcpy(queue, text + first, size - first);
	queued += size;
}

// A pipe keeps a write of up to PIPE_BUF bytes together, so whole lines are taken where possible.
static size_t take_lines(char lines[PIPE_BUF])
{
	const size_t size = MIN(queued - written, PIPE_BUF);
	const size_t at = written % QUEUE_SIZE, first = MIN(size, QUEUE_SIZE - at);
	memcpy(lines, queue + at, first);
	memcpy(lines + first, queue, size - first);
	const char *end = size == PIPE_BUF ? memrchr(lines, '\n', size) : NULL;
	return end ? (size_t)(end + 1 - lines) : size;
}

static void *write_queue(void *unused)
{
	char lines[PIPE_BUF];
	pthread_mutex_lock(&lock);
	for (;;) {
		while (written == queued)
			pthread_cond_wait(&filled, &lock);
		const size_t size = take_lines(lines);
		pthread_mutex_unlock(&lock);
		write_out(lines, size);
		progress_at = clock_read(CLOCK_MONOTONIC);
		pthread_mutex_lock(&lock);
		if (dropped && queued - written <= QUEUE_SIZE / 2) {
			append(lines, snprintf(lines, sizeof lines,
					       "gale: left out %llu bytes of messages, because "
					       "standard error was not read\n",
					       (unsigned long long)dropped));
			dropped = 0;
		}
		written += size;
	}
	return unused;
}

void log_start(const cpu_set_t *cpus)
{
	pthread_mutex_lock(&lock);
	if (writer_process == getpid()) {
		if (cpus)
			pthread_setaffinity_np(writer, sizeof *cpus, cpus);
	} else if (thread_start(&writer, "gale-log", cpus, write_queue, NULL) == 0) {
		pthread_detach(writer);
		writer_process = getpid();
		atexit(log_flush);
	}
	pthread_mutex_unlock(&lock);
}

// This polls, since a signal handler can use neither the lock nor a condition.
static void await_written(uint64_t end, int64_t longest)
{
	const int64_t start = clock_read(CLOCK_MONOTONIC);
	const struct timespec period = gale_timespec(POLL_PERIOD);
	for (int64_t now = start;
	     written < end && now - start < longest && now - progress_at < STALLED_AFTER;
	     now = clock_read(CLOCK_MONOTONIC))
		nanosleep(&period, NULL);
}

static void enqueue(const char *text, size_t size)
{
	pthread_mutex_lock(&lock);
	const bool was_empty = queued == written;
	if (was_empty)
		progress_at = clock_read(CLOCK_MONOTONIC);
	if (dropped || size > QUEUE_SIZE - (queued - written))
		dropped += size;
	else
		append(text, size);
	const uint64_t end = queued;
	pthread_mutex_unlock(&lock);
	pthread_cond_signal(&filled);
	// Behind a backlog the reader is slow, and waiting would slow every caller to its pace.
	if (was_empty && !thread_is_lcore)
		await_written(end, ORDER_WAIT);
}

void log_write(const char *text, size_t size)
{
	if (writer_process != getpid()) {
		write_out(text, size);
		return;
	}
	for (size_t done = 0; done < size; done += PIECE_MAX)
		enqueue(text + done, MIN(size - done, PIECE_MAX));
}

void log_message(const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	GALE_AUTO_FREE char *line = gale_sprintf("gale: %s\n", message);
	log_write(line, strlen(line));
}

void log_flush(void)
{
	if (writer_process == getpid())
		await_written(queued, LONGEST_FLUSH);
}

static ssize_t write_stream(void *cookie, const char *text, size_t size)
{
	(void)cookie;
	log_write(text, size);
	return (ssize_t)size;
}

FILE *log_stream(void)
{
	static FILE *stream;
	if (!stream &&
	    (stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_stream }))) {
		setvbuf(stream, NULL, _IONBF, 0);
		stream->_fileno = STDERR_FILENO; // so that fileno(stderr) keeps working in plugins
	}
	return stream;
}
