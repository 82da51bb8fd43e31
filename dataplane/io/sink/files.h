// SPDX-License-Identifier: BSD-3-Clause
// What the writer, the statistics file and the check of a topology all know about output files.
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

// What rotation adds to a file's name, as an example and as a pattern.
#define ROTATED_EXAMPLE ".20240501T120000.000000000Z"
#define ROTATED_SUFFIX ".[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T??????.?????????Z"

// Whether a regular file holds a capture, which text must not replace or follow.
bool output_is_capture(const char *path);
#define OUTPUT_IS_CAPTURE                                                                          \
	"it holds packets or compressed data, such as a capture, which would be lost"

// The descriptor of standard output or error if the path leads to the same file, else -1.
int output_standard_stream(const char *path);

static inline bool same_file(const struct stat *first, const struct stat *second)
{
	return first->st_dev == second->st_dev && first->st_ino == second->st_ino;
}
