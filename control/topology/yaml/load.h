// SPDX-License-Identifier: BSD-3-Clause
// Reads a topology file (docs/reference/topologies.md).
#pragma once

#include <gale/option.h>

// A value for a parameter that the command line gives by other means than --set.
typedef struct {
	const char *name, *value;
	const char *written; // what messages call it, such as "-i"
} load_argument;

typedef struct {
	gale_list sets; // NAME=VALUE; a name that is repeated makes a list
	const load_argument *arguments; // ended by { 0 }; or NULL
	// The parameter `format` or, if there is none, the format of each print to standard output.
	const char *format;
	const char *name; // instead of the file's own

	// If not NULL, gets the plugins and resource files that the topology names: keys as they
	// were written, and items where they were found. It lasts as long as the topology.
	gale_list *files;
	// Where those files are now, by the same keys, after they were copied to another machine.
	gale_list moved;
} load_options;

// Reads a parameter's value from a file, or else from the environment variable of that name.
// Returns NULL with *value set, or what is wrong, which never quotes the value. Free either.
char *parameter_fetch(bool from_file, const char *source, char **value);

// Never returns NULL: an error is left in the topology, for gale_check to report.
gale_topology *topology_load(const char *path, const load_options *options);

// The same from memory. `path` is used in messages and to find relative files.
gale_topology *topology_load_text(const char *path, const char *text, size_t size,
				  const load_options *options);

typedef struct {
	const char *name, *help; // the help may be empty
	gale_list defaults;
	bool required;
} load_parameter;

typedef struct {
	const char *text; // may be empty
	gale_list examples;
	const load_parameter *parameters;
	size_t parameter_count;
} load_description;

// Reads only what a file says about itself: no plugin is loaded and no secret is fetched. Returns
// an empty topology, which owns the texts and holds any error.
gale_topology *topology_describe(const char *path, load_description *about);
