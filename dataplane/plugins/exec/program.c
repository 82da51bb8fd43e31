// SPDX-License-Identifier: BSD-3-Clause
// Runs one program to its end, and says how that went.
#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "exec.h"

#define FIRST_CHECK (100 * GALE_MICROSECOND)
#define SLOWEST_CHECK (20 * GALE_MILLISECOND)
enum { SHOWN_BYTES = 300, READ_BYTES = 64 << 10, LAST_READS = 8 };

static bool can_run(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool program_exists(const char *name)
{
	if (strchr(name, '/') != NULL)
		return can_run(name);
	GALE_AUTO_FREE char *folders = gale_strdup(getenv("PATH") ?: "/bin:/usr/bin");
	for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
		GALE_AUTO_FREE char *path = gale_sprintf("%s/%s", *folder ? folder : ".", name);
		if (can_run(path))
			return true;
	}
	return false;
}

// Reads once, and keeps only the end of all that was read. A stream that has ended is polled no
// more.
static void read_tail(struct pollfd *stream, gale_buffer *tail)
{
	const ssize_t size =
		stream->fd < 0 ? 0
			       : read(stream->fd, gale_buffer_room(tail, READ_BYTES), READ_BYTES);
	if (size == 0)
		stream->fd = -1;
	tail->size += MAX(size, 0);
	if (tail->size > SHOWN_BYTES)
		gale_buffer_drop(tail, tail->size - SHOWN_BYTES);
}

// Returns NULL once the program has ended, or else why it is not waited for any longer. Its streams
// cannot tell that it has, since it may close them early or leave them to a process of its own.
static char *await(const gale_process *process, gale_io *io, int64_t timeout, gale_buffer tails[2])
{
	struct pollfd streams[] = { { process->errors, POLLIN }, { process->output, POLLIN } };
	const int64_t start = gale_clock();
	for (;;) {
		const int state = gale_process_state(process);
		const bool ended = state != 0 && state != CLD_STOPPED;
		for (unsigned i = 0; i < (ended ? 2 * LAST_READS : 2); i++)
			read_tail(&streams[i % 2], &tails[i % 2]);
		const int64_t waited = gale_clock() - start;
		if (ended)
			return NULL;
		if (waited > timeout)
			return gale_sprintf("was killed at its timeout of %s",
					    gale_human_duration((double)timeout).text);
		if (io != NULL && gale_io_stopping(io))
			return gale_strdup("was killed, since the run has ended");
		const struct timespec pause =
			gale_timespec(MIN(MAX(waited / 4, FIRST_CHECK), SLOWEST_CHECK));
		ppoll(streams, GALE_COUNT(streams), &pause, NULL);
	}
}

static void add_command(gale_buffer *out, char *const *command)
{
	for (; *command != NULL && out->size < SHOWN_BYTES; command++) {
		const char *quote = **command == '\0' || strchr(*command, ' ') ? "\"" : "";
		gale_buffer_printf(out, "%s%s", out->size ? " " : "`", quote);
		gale_format_printable(out, *command, strnlen(*command, SHOWN_BYTES));
		gale_buffer_add_string(out, quote);
	}
	gale_buffer_add_string(out, *command ? " ...`" : "`");
}

static void trim(gale_buffer *text)
{
	while (text->size > 0 && isspace((unsigned char)text->data[text->size - 1]))
		text->size--;
}

struct exec_outcome program_run(gale_task *task, gale_io *io, char *const *command)
{
	const struct exec_options *options = gale_options(task);
	gale_process process;
	gale_buffer tails[2] = { 0 };
	const int error =
		gale_process_start(&process, (gale_process_settings){ command, .any_cpu = true });
	if (process.input >= 0)
		close(process.input);
	process.input = -1;
	GALE_AUTO_FREE char *cause = error ? gale_sprintf("cannot be started: %s", strerror(error))
					   : await(&process, io, options->timeout, tails);
	const int status = gale_process_end(&process);
	if (cause == NULL && status != 0)
		cause = gale_process_describe(status);

	// Some programs, such as birdc, explain a failure on their standard output.
	trim(&tails[0]);
	trim(&tails[1]);
	const gale_buffer *said = &tails[tails[0].size == 0 && cause != NULL];
	gale_buffer message = { 0 };
	add_command(&message, command);
	gale_buffer_printf(&message, " %s%s", cause ?: "succeeded", said->size ? ": " : "");
	gale_format_printable(&message, said->data, said->size);
	gale_buffer_string(&message);
	if (cause == NULL && said->size > 0)
		gale_warn(task, "%s", message.data);
	if (cause == NULL)
		gale_buffer_free(&message);
	gale_buffer_free(&tails[0]);
	gale_buffer_free(&tails[1]);
	return (struct exec_outcome){ message.data, error == E2BIG };
}
