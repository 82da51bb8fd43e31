// SPDX-License-Identifier: BSD-3-Clause
// Opens the statistics file, without truncating a capture or a log by mistake.
#include "control/observe/stats_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <gale/file.h>

enum { SNIFFED_BYTES = 256 };

// /dev/stdout or /dev/stderr may be redirected to a file, which must not be truncated.
static int standard_stream_of(const struct stat *target)
{
	struct stat status;
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (fstat(fd, &status) == 0 && status.st_dev == target->st_dev &&
		    status.st_ino == target->st_ino)
			return fd;
	return -1;
}

// `gale flows --stats *.pcap`, with the file's name forgotten, would overwrite the first capture.
static bool is_binary(const char *path)
{
	GALE_AUTO_BUFFER gale_buffer start = { 0 };
	gale_read_file(path, SNIFFED_BYTES - 1, &start);
	return strlen(gale_buffer_string(&start)) < start.size;
}

const char *stats_file_open(const char *path, FILE **file)
{
	struct stat status;
	int standard = strcmp(path, "-") == 0 ? STDOUT_FILENO : -1;
	if (standard < 0 && stat(path, &status) == 0) {
		standard = standard_stream_of(&status);
		if (standard < 0 && S_ISREG(status.st_mode) && is_binary(path))
			return "it holds binary data, such as a capture, which would be lost";
	}
	*file = standard < 0 ? fopen(path, "we") : fdopen(fcntl(standard, F_DUPFD_CLOEXEC, 0), "w");
	return *file ? NULL : strerror(errno);
}
