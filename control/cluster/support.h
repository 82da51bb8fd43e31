// SPDX-License-Identifier: BSD-3-Clause
// Helpers for all of the cluster's code: errors, the daemons' log, files, JSON and names.
#pragma once

#include <stdlib.h>

#include <gale/file.h>
#include <gale/memory.h>
#include <gale/option.h>

#include "control/observe/client.h"
#include "control/observe/fields.h"
#include "dataplane/io/folder.h"

// A function with a `char **error` puts a message there when it fails, which the caller frees.
// This replaces any earlier message, which the arguments may refer to, and returns false.
bool set_error(char **error, const char *format, ...) GALE_PRINTF(2, 3);

// Writes a line to stderr, with the time in front.
void log_line(const char *format, ...) GALE_PRINTF(1, 2);

// Logs "cannot ACTION" and ends the process if `error`, an errno, is not 0. It is for the threads
// and descriptors without which a process is of no use.
void exit_on_error(int error, const char *action);

// Returns nanoseconds that also pass while the machine is suspended, as ZooKeeper's timeouts do.
int64_t boot_clock(void);

// These add a message to gale_make_folder, gale_read_file and gale_replace_file.
bool make_folder(const char *path, char **error);
bool read_file(const char *path, size_t limit, gale_buffer *content, char **error);
bool write_file(const char *path, const void *data, size_t size, char **error);
// Removes the entries of a folder that are not keys of `keep`, once they are `min_age` seconds old.
void sweep_folder(const char *path, const json_t *keep, int min_age);

bool flag_at(const json_t *object, const char *key);
bool list_has(const json_t *texts, const char *text);
ssize_t list_find(const json_t *list, const json_t *value); // returns its index, or -1
json_t *json_texts(gale_list texts);

json_t *random_id(void); // 12 hexadecimal digits

// `text` has room for 2 * size + 1 bytes.
void to_hex(const void *bytes, size_t size, char *text);

// A plain name has 1 to 128 letters, digits and "_-.:[]", and can name a file or a ZooKeeper node.
bool is_plain_name(const char *name);
