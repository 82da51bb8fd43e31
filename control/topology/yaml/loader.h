// SPDX-License-Identifier: BSD-3-Clause
// What the parts of the loader share. The topology keeps only the first error, and after one these
// functions return empty results, so their callers need not check each step.
#pragma once

#include "control/topology/topology.h"
#include "control/topology/yaml/document.h"
#include "control/topology/yaml/load.h"

struct yaml_parameter {
	const char *name;
	gale_list values;
	bool required;
	bool is_switch; // its default is true or false
	bool set; // on the command line
	bool used; // its values have been put in somewhere
};

struct loader {
	gale_topology *topology;
	const char *path;
	const load_options *options;
	struct yaml_parameter *parameters;
	size_t parameter_count;
	size_t expanded; // bytes that expanding parameters has produced
	const char **written_files, **found_files; // for load_options.files
	size_t file_count;
};

// Refuses the topology, naming the line of `at` unless that is NULL. Returns false.
bool loader_refuse(struct loader *loader, const struct yaml_item *at, const char *format, ...)
	GALE_PRINTF(3, 4);

static inline bool loader_failed(const struct loader *loader)
{
	return gale_error(loader->topology) != NULL;
}

// Moves an array, which may be NULL, from the heap into the topology's memory.
void *loader_keep(struct loader *loader, void *array, size_t size);

// The declaration of a node's option, or of a setting if `node` is NULL. NULL if there is none.
const gale_option *loader_find_option(const gale_node *node, const char *name);

// Reads the `parameters` map (or NULL) and applies --set.
void parameters_read(struct loader *loader, const struct yaml_item *declared);

// Whether the parameter that a text item names has a value or, if it is a switch, is true.
bool parameter_given(struct loader *loader, const struct yaml_item *name);

// Reads one entry of that map as it is written.
load_parameter parameter_describe(struct loader *loader, struct yaml_entry entry);

bool has_parameter(const struct loader *loader, const char *name);

// Returns a single value with its parameters expanded. `what` names it in messages.
const char *expand_text(struct loader *loader, const struct yaml_item *item, const char *what);

// The same, except that a text which is only "${name}" gives all values of that parameter.
gale_list expand_values(struct loader *loader, const struct yaml_item *item, const char *what);

// Returns a structure as JSON, with the parameters in its texts expanded.
const char *expand_json(struct loader *loader, const struct yaml_item *item);

// Whether a text begins with a parameter that the command line set.
bool starts_with_set(const struct loader *loader, const struct yaml_item *item);
