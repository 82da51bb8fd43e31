// SPDX-License-Identifier: BSD-3-Clause
// The functions that a type's `declare` callback calls, to check its options, choose its input
// fields and describe its output. It runs once for each component, after those of its sources, on
// the thread that builds the topology. Only names and kinds are known then. Offsets and `unused`
// are set later, so look the fields up again in open or prepare, with gale_input and gale_output.
#pragma once

#include <gale/component.h>

// Rejects the topology with an error that names the component and the place where `option` was set.
// `option` may be NULL, or "option.key" for an entry of a map. Returns false.
GALE_API bool gale_refuse(gale_node *node, const char *option, const char *format, ...)
	GALE_PRINTF(3, 4);

GALE_API bool gale_option_given(const gale_node *node, const char *option);
GALE_API const char *gale_node_name(const gale_node *node);

// These allocate zeroed memory and text, which are freed with the topology.
GALE_API void *gale_node_alloc(gale_node *node, size_t count, size_t size);
GALE_API const char *gale_node_sprintf(gale_node *node, const char *format, ...) GALE_PRINTF(2, 3);

GALE_API void gale_declare_traits(gale_node *node, unsigned traits);

// Gives `gale check` some lines to print after the placement, such as the table that a sink needs.
GALE_API void gale_declare_remark(gale_node *node, const char *text);

// Components that name the same group share memory, so a cluster keeps them in one worker.
GALE_API void gale_declare_group(gale_node *node, const char *group);

// These describe the inputs. gale_offered returns the fields that all inputs have in common or, if
// the type has GALE_MIXED_INPUTS, the fields of the one input.
GALE_API unsigned gale_offered_inputs(const gale_node *node);
GALE_API const gale_schema *gale_offered(const gale_node *node, unsigned input);
GALE_API unsigned gale_offered_tasks(const gale_node *node); // the most tasks that any source has
GALE_API bool gale_offered_stored(const gale_node *node); // every spout upstream has GALE_STORED
GALE_API bool gale_offered_live(const gale_node *node); // a GALE_LIVE spout is upstream
// Returns 0 if some rows may still be in their spout's order. Otherwise it returns the trait of the
// nearest bolts that reorder them, GALE_RANKS or GALE_REORDERS, and a sink need not keep order.
GALE_API unsigned gale_offered_order(const gale_node *node);
// Whether rows with equal values in these fields come in an order that no bolt leaves to chance.
// After a bolt that reorders, that holds only if they include its key, unchanged.
GALE_API bool gale_offered_key_order(const gale_node *node, gale_list key);
// No bolt reorders the rows, but on every path a fields or shuffle grouping has dealt them to
// several tasks. They then arrive interleaved by chance, unless they are merged by event time.
GALE_API bool gale_offered_scattered(const gale_node *node);

// Declares that the component reads a field; fields that nobody reads are not computed or copied.
// If the input has no such field, it refuses the topology at `option` and returns NULL.
GALE_API const gale_field *gale_use(gale_node *node, const char *option, const char *field);
// Does the same in one input only, for a type with GALE_MIXED_INPUTS.
GALE_API const gale_field *gale_use_in(gale_node *node, const char *option, unsigned input,
				       const char *field);
// Does the same for the field with a role. If there is none, it just returns NULL.
GALE_API const gale_field *gale_use_role(gale_node *node, gale_role role);
GALE_API void gale_use_all(gale_node *node);
// Like gale_use, but the field is read only if a later bolt reads the field `output` of a stream
// that has been declared or, with NULL, subscribes to that stream. In prepare, check `unused`.
GALE_API bool gale_use_for(gale_node *node, const char *field, unsigned stream, const char *output);

// Adds an output stream and returns its index. With a schema, rows are that struct. With NULL,
// the engine lays out the fields given to gale_declare_field.
GALE_API unsigned gale_declare_stream(gale_node *node, const char *name, const gale_schema *schema)
	GALE_SYMBOL("gale_declare_stream_2");

// Adds a stream whose rows begin with a copy of an input row, followed by any fields added with
// gale_declare_field. An added field hides an input field of the same name.
GALE_API unsigned gale_declare_passthrough(gale_node *node, const char *name);

// Adds a field to a stream, at an offset that the engine chooses. If a field with a role has the
// name of a user's column, it gets a leading _, so look it up with gale_schema_role. Returns false
// if it refused the topology.
GALE_API bool gale_declare_field(gale_node *node, unsigned stream, gale_field field)
	GALE_SYMBOL("gale_declare_field_2");

// Adds a field that the bolt fills from the field `origin` of one input. It has that field's kind
// and no role, and the origin is in use if the new field is. Returns false if it refused.
GALE_API bool gale_declare_copy(gale_node *node, unsigned stream, const char *name, unsigned input,
				const char *origin);

// The number of lcores that the topology may spread over.
GALE_API unsigned gale_width(const gale_node *node);
// True if the topology has several workers, so that input may come over the network.
GALE_API bool gale_spans_workers(const gale_node *node);

// Sets the default number of tasks, which the user can override. Returns the number that will run.
GALE_API unsigned gale_declare_parallelism(gale_node *node, unsigned tasks);

// Declares that rows with equal values in these fields must reach the same task; with no fields,
// all rows must. This becomes the default grouping of each input, and a grouping that would split a
// key is refused. A second call may name fewer of the fields, to bring more keys to one task.
// Returns false if it refused the topology.
GALE_API bool gale_declare_key(gale_node *node, const char *option, gale_list fields);

// The same for one input of a type with GALE_MIXED_INPUTS, whose inputs name the key differently.
// Call it for each input in order. The keys must agree in length and in their kinds, though
// integers may differ in width.
GALE_API bool gale_declare_input_key(gale_node *node, const char *option, unsigned input,
				     gale_list fields);

// The same for a key with two ends, such as that of a connection, whose rows must reach one task in
// both directions. The fields are pairs, each naming one end and then the other, and an odd field
// at the end belongs to both: { "src", "dst", "sport", "dport", "proto" }.
GALE_API bool gale_declare_symmetric_key(gale_node *node, const char *option, gale_list fields);

// Inserts a first stage, such as a pre-aggregation, before this component. It is named NAME.suffix,
// shares this component's options, and has a task beside each source task. Its `declare` runs now,
// and its default stream becomes this component's only input. A further stage goes between the
// two. Returns false if refused.
GALE_API bool gale_declare_stage(gale_node *node, const char *suffix, const gale_type *type);
