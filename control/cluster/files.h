// SPDX-License-Identifier: BSD-3-Clause
// Whole files and folders, with a message when they fail (see set_error).
#pragma once

#include <gale/file.h>

// As in gale/file.h.
bool make_folder(const char *path, char **error);
bool read_file(const char *path, size_t limit, gale_buffer *content, char **error);
// A reader sees the whole new file or none of it.
bool write_file(const char *path, const void *data, size_t size, char **error);
