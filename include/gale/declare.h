// SPDX-License-Identifier: BSD-3-Clause
// For a type's declare callback, which runs once a component, after those of its sources.
// Only names and kinds are known here. Offsets are final, and `unused` is set, from open and
// prepare on: look the fields up again there (gale_input, gale_output).
#pragma once

#include <gale/component.h>

// Refuses the topology, naming the component and the place where `option` (or NULL) was given;
// for an entry of a map, "option.key". Returns false.
GALE_API bool gale_refuse(gale_node *node, const char *option, const char *format, ...)
	GALE_PRINTF(3, 4);

GALE_API bool gale_option_given(const gale_node *node, const char *option);
GALE_API const char *gale_node_name(const gale_node *node);

// Zeroed memory, and text, that last as long as the topology.
GALE_API void *gale_node_alloc(gale_node *node, size_t count, size_t size);
GALE_API const char *gale_node_sprintf(gale_node *node, const char *format, ...) GALE_PRINTF(2, 3);

GALE_API void gale_declare_traits(gale_node *node, unsigned traits);

// Components that name the same group share memory, so a cluster keeps all their tasks in one
// worker.
GALE_API void gale_declare_group(gale_node *node, const char *group);

// The fields on offer: those that all inputs have in common, whatever `input` is, unless the type
// has GALE_MIXED_INPUTS.
GALE_API unsigned gale_offered_inputs(const gale_node *node);
GALE_API const gale_schema *gale_offered(const gale_node *node, unsigned input);
GALE_API unsigned gale_offered_tasks(const gale_node *node); // the most that any source has
GALE_API bool gale_offered_live(const gale_node *node); // a GALE_LIVE spout is upstream
// GALE_RANKS or GALE_REORDERS, after the nearest such bolts upstream; 0 if any rows may still be in
// their spout's order. A sink that keeps order can declare GALE_UNORDERED unless it is 0.
GALE_API unsigned gale_offered_order(const gale_node *node);

// Asks for an input field; only those asked for are computed and carried. If there is none of
// that name, it refuses the topology at `option` and returns NULL.
GALE_API const gale_field *gale_use(gale_node *node, const char *option, const char *field);
// The same for the field with this role. NULL, and no refusal, if the input has none.
GALE_API const gale_field *gale_use_role(gale_node *node, gale_role role);
GALE_API void gale_use_all(gale_node *node);

// Adds an output stream and returns its index. With a schema, rows are that struct. With NULL,
// the engine lays out the fields given to gale_declare_field.
GALE_API unsigned gale_declare_stream(gale_node *node, const char *name, const gale_schema *schema);

// Adds a stream whose rows begin with an input row, byte for byte, followed by any fields given
// to gale_declare_field. One of those hides an input field of the same name.
GALE_API unsigned gale_declare_passthrough(gale_node *node, const char *name);

// Copies the field, but for its offset. Where a field with a role and a user's column have the same
// name, the former gets a leading _, so look it up with gale_schema_role. False if it refused the
// topology.
GALE_API bool gale_declare_field(gale_node *node, unsigned stream, gale_field field);

// The number of lcores that the topology may spread over.
GALE_API unsigned gale_width(const gale_node *node);
// True if an input may come over the network, so that a first stage pays even for one task.
GALE_API bool gale_spans_workers(const gale_node *node);

// How many tasks to run unless the user says; returns the number that will run.
GALE_API unsigned gale_declare_parallelism(gale_node *node, unsigned tasks);

// Rows that agree in these input fields must reach one task; with no fields, all rows must.
// It is the grouping of each input for which the user names none; one that would break it is
// refused. False if it refused the topology.
GALE_API bool gale_declare_key(gale_node *node, const char *option, gale_list fields);

// Puts a first stage before this component: one task of `type` beside each source task, named
// NAME.suffix, with this component's options struct. Its declare runs now, and from then on its
// default stream is this component's only input. False if it refused the topology.
GALE_API bool gale_declare_stage(gale_node *node, const char *suffix, const gale_type *type);
