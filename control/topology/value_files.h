// SPDX-License-Identifier: BSD-3-Clause
// The files that a topology's parameters were read from, which usually hold secrets.
#pragma once

#include <sys/stat.h>

#include "dataplane/graph/node.h"

struct value_file {
	struct value_file *next;
	const char *path, *value;
	struct stat status; // when the value was read
};

// Every gale_topology is allocated as one of these, since the graph has no use for the list.
struct loaded_topology {
	gale_topology topology;
	struct value_file *value_files;
};

static inline const struct value_file *value_files_of(const gale_topology *topology)
{
	return ((const struct loaded_topology *)topology)->value_files;
}

// Notes that `value` was read from `path`, unless that is no regular file.
void value_files_add(gale_topology *topology, const char *path, const char *value);

// Returns NULL, or a message on the heap about a file that now holds another value.
char *value_files_edit(const gale_topology *topology);
