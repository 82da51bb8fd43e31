// SPDX-License-Identifier: BSD-3-Clause
// Whole files. These block: call them while setting up, or on an I/O thread.
#pragma once

#include <gale/buffer.h>

// Adds a file's bytes to the buffer. Returns 0 or an errno: EFBIG, with `limit` + 1 bytes added, if
// it has more than `limit`.
GALE_API int gale_read_file(const char *path, size_t limit, gale_buffer *content);
GALE_API int gale_read_all(int fd, size_t limit, gale_buffer *content);

// Replaces a file's content so that, even after a crash, it holds either all of the old or all of
// the new. The file is for this user alone. Returns 0 or an errno.
GALE_API int gale_replace_file(const char *path, const void *data, size_t size);

// Creates a file and any missing folders, for this user alone, and locks it against other openers
// without waiting. Returns a descriptor, whose closing ends the lock, or -1 with errno set:
// EWOULDBLOCK if it is locked already.
GALE_API int gale_lock_file(const char *path);
