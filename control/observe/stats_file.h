// SPDX-License-Identifier: BSD-3-Clause
// The file of --stats. It is opened at the start, so that a bad path is not found only at the end
// of a long run.
#pragma once

#include <stdio.h>

// `path` may be "-" for standard output. Returns NULL, or why it cannot be opened.
const char *stats_file_open(const char *path, FILE **file);
