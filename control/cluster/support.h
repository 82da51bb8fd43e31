// SPDX-License-Identifier: BSD-3-Clause
// Small things that all of the cluster's code uses: errors, the daemons' log, time and names.
#pragma once

#include <stdlib.h>

#include <gale/buffer.h>
#include <gale/option.h>

#include "control/observe/fields.h"

// These release a local variable when it goes out of scope, as jansson's json_auto_t does.
#define AUTO_FREE __attribute__((cleanup(free_pointee)))
#define AUTO_BUFFER __attribute__((cleanup(gale_buffer_free)))

static inline void free_pointee(void *pointer)
{
	free(*(void **)pointer);
}

// A function with a `char **error` puts a message there when it fails, which the caller frees.
// This replaces any earlier message, which the arguments may refer to, and returns false.
bool set_error(char **error, const char *format, ...) GALE_PRINTF(2, 3);

// A line on stderr, behind the time.
void say(const char *format, ...) GALE_PRINTF(1, 2);

// Nanoseconds that also pass while the machine is suspended, as a lease's do.
int64_t boot_clock(void);
void pause_for(int64_t ns);

bool flag_at(const json_t *object, const char *key);
bool list_has(const json_t *texts, const char *text);

json_t *json_texts(gale_list texts);

// `text` has room for 2 * size + 1 bytes.
void to_hex(const void *bytes, size_t size, char *text);
json_t *random_id(void);

// True of 1 to 128 letters, digits and "_-.:[]" that can name a file or a ZooKeeper node.
bool is_plain_name(const char *name);
