// SPDX-License-Identifier: BSD-3-Clause
// What the parts of the loader share. After a fault their results are empty, so they go on without
// checking, as the builder's callers do.
#pragma once

#include "control/topology/topology.h"
#include "control/topology/yaml/document.h"
#include "control/topology/yaml/load.h"

struct parameter {
	const char *name;
	const char **values;
	size_t count;
	bool set; // on the command line
};

struct loader {
	gale_topology *topology;
	const char *path;
	const load_options *options;
	struct parameter *parameters;
	size_t parameter_count;
	size_t expanded; // bytes that parameters have made
	const char **written_files, **found_files;
	size_t file_count;
};

// Returns false.
bool loader_refuse(struct loader *loader, const struct item *at, const char *format, ...)
	GALE_PRINTF(3, 4);

// Reads the `parameters` map (or NULL) and applies --set.
void parameters_read(struct loader *loader, const struct item *declared);
void parameters_free(struct loader *loader);

// A single value, with its parameters put in; `what` names it in messages.
const char *expand_text(struct loader *loader, const struct item *item, const char *what);

// The values of a text that may be a list parameter alone.
gale_list expand_values(struct loader *loader, const struct item *item, const char *what);

// Whether a text begins with a parameter that the command line set.
bool starts_with_set(const struct loader *loader, const struct item *item);
