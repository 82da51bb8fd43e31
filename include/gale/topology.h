// SPDX-License-Identifier: BSD-3-Clause
// A topology is a graph of spouts and bolts. Build it on one thread: add components, set their
// options, subscribe each bolt to its sources, and call gale_run (gale/run.h). The first error is
// kept and later calls do nothing, so check once, at gale_check or gale_start. Strings are copied.
#pragma once

#include <gale/component.h>
#include <gale/grouping.h>

GALE_API gale_topology *gale_topology_new(const char *name);
GALE_API void gale_topology_free(gale_topology *topology);
GALE_API const char *gale_error(const gale_topology *topology); // the first error, or NULL

// Sets a setting of the whole topology, such as cores, memory, ackers or timeout
// (docs/reference/api.md).
GALE_API void gale_configure(gale_topology *topology, const char *setting, const char *value);

// These add a component, given its type or the name of a standard or plugin type.
GALE_API gale_node *gale_add(gale_topology *topology, const char *name, const gale_type *type);
GALE_API gale_node *gale_add_named(gale_topology *topology, const char *name, const char *type);

// Sets an option, or adds an item to a list. Besides those of its type, every component has
// parallelism, pin (a CPU for each task, in turn) and tick.
GALE_API void gale_set(gale_node *node, const char *option, const char *value);
GALE_API void gale_set_entry(gale_node *node, const char *option, const char *key,
			     const char *value);
GALE_API void gale_set_argument(gale_node *node, void *argument); // for gale_argument

typedef struct {
	const char *component;
	const char *stream; // NULL for "default"
	// shuffle, fields, symmetric, all, global, none, direct, local_or_shuffle, partial_key, or
	// the name of an exported grouping. NULL means fields if there are any, else what the bolt
	// declares, else local_or_shuffle.
	const char *grouping;
	const gale_grouping *custom; // instead of a name
	const char *fields; // comma-separated
	bool drop; // when the bolt falls behind, drop and count rows instead of waiting
} gale_source;

GALE_API void gale_subscribe(gale_node *bolt, const gale_source *source);

// GALE_FROM(count, "split", .fields = "word")
#define GALE_FROM(bolt, ...) gale_subscribe((bolt), &(gale_source){ .component = __VA_ARGS__ })

// Validates the topology and fixes its shape. It cannot be changed afterwards.
GALE_API bool gale_check(gale_topology *topology);
