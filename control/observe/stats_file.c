// SPDX-License-Identifier: BSD-3-Clause
// Opens the statistics file, without truncating a capture or a log by mistake.
#include "control/observe/stats_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <gale/memory.h>

#include "dataplane/io/sink/files.h"

struct stats_stream {
	char *path;
	FILE *file;
};

// `gale flows --stats *.pcap`, with the file's name forgotten, would overwrite the first capture.
static bool holds_capture(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && output_is_capture(path);
}

// The file is written long after it was opened, and may have been deleted or replaced meanwhile.
static ssize_t write_stream(void *cookie, const char *data, size_t size)
{
	struct stats_stream *stream = cookie;
	struct stat status;
	if (fstat(fileno(stream->file), &status) == 0 && status.st_nlink == 0) {
		const bool taken = holds_capture(stream->path);
		FILE *file = taken ? NULL : fopen(stream->path, "we");
		if (!file) {
			errno = taken ? EEXIST : errno;
			return 0;
		}
		fclose(stream->file);
		stream->file = file;
	}
	return (ssize_t)fwrite(data, 1, size, stream->file);
}

static int close_stream(void *cookie)
{
	struct stats_stream *stream = cookie;
	const int result = fclose(stream->file);
	free(stream->path);
	free(stream);
	return result;
}

const char *stats_file_open(const char *path, FILE **file)
{
	// /dev/stdout or /dev/stderr may be redirected to a file, which must not be truncated.
	const int standard = strcmp(path, "-") == 0 ? STDOUT_FILENO : output_standard_stream(path);
	if (standard < 0 && holds_capture(path))
		return OUTPUT_IS_CAPTURE;
	*file = standard < 0 ? fopen(path, "we") : fdopen(fcntl(standard, F_DUPFD_CLOEXEC, 0), "w");
	struct stat status;
	if (*file && standard < 0 && fstat(fileno(*file), &status) == 0 && status.st_nlink > 0) {
		struct stats_stream *stream = gale_alloc(1, sizeof *stream);
		*stream = (struct stats_stream){ gale_strdup(path), *file };
		*file = fopencookie(
			stream, "w",
			(cookie_io_functions_t){ .write = write_stream, .close = close_stream });
	}
	return *file ? NULL : strerror(errno);
}
