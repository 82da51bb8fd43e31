// SPDX-License-Identifier: BSD-3-Clause
// A topology holds what the user wrote (settings, nodes, options and sources) and, after
// gale_check, the graph that the runtime executes. One thread builds and checks it. Its memory
// comes from one arena and is freed with it; only the arrays that grow are on the heap.
#pragma once

#include <jansson.h>

#include <gale/declare.h>
#include <gale/device.h>
#include <gale/topology.h>

#include "dataplane/base/machine.h"

#include "dataplane/runtime/arena.h"
#include "dataplane/runtime/graph.h"

enum { PLACEMENT_VERSION = 1 };
enum { MAX_COMPONENTS = 4096, MAX_NAME = 64, MAX_PARALLELISM = 4096 };

// The text of one option as the user wrote it, with gale_set, gale_set_entry or gale_configure.
struct raw_option {
	const char *option, *key, *value; // key is NULL outside a map
	const char *place; // "file:line", or NULL
};

struct raw_options {
	struct raw_option *items;
	size_t count;
};

// One input as the user wrote it, with gale_subscribe.
struct source {
	gale_source written;
	const char *place;
};

// The options that every component has.
struct common_options {
	int64_t parallelism, tick;
	gale_list pin;
	bool one_per_machine;
	gale_list labels;
};

extern const gale_option_table common_option_table;

// How an output stream was declared, from which layout.c computes its offsets.
struct output_plan {
	enum { LAYOUT_STRUCT, LAYOUT_ENGINE, LAYOUT_PASSTHROUGH } layout;
	gale_field *fields; // GALE_MAX_FIELDS at most
	uint32_t inherited; // how many of them, at the start, come from the input
	const char **origins; // the input's names for those fields
	uint32_t carried; // how many of them, at the end, the engine fills in
	struct output_copy {
		const char *name, *origin;
		unsigned input;
		const struct output_copy *next;
	} const *copies; // from gale_declare_copy
};

struct gale_node {
	struct component component;
	gale_topology *topology;
	const char *place;
	struct raw_options raw_options;
	struct source *sources;
	size_t source_count;

	// From gale_check on.
	struct common_options common;
	int *pins; // from the placement file or common.pin: a CPU for each task, in turn
	unsigned pin_count;
	struct output_plan *plans; // one for each output stream
	gale_node *owner; // in a first stage, the node that declared it; otherwise NULL
	gale_node *stage; // its first stage, which receives its inputs instead; or NULL
	gale_device *devices;
	size_t device_count;
	int numa_node; // the NUMA node of its first device, or -1
	const char *group; // from gale_declare_group, or NULL
	const char *remark; // from gale_declare_remark, or NULL
	const struct gale_calendar *calendar; // from gale_declare_calendar, or NULL
	bool real_time; // a spout upstream reads a device, so rows arrive at their own time
	bool shares_files; // from gale_declare_files
	const char *sampled_path; // with `sample_rate`, for gale_offered_rate
	double (*sample_rate)(const char *path); // or NULL
	bool keyed, symmetric;
	gale_list key; // from gale_declare_key; with `input_keys`, that of the first input
	gale_list whole_key; // the first key that it declared, of which `key` may be a part
	gale_list *input_keys; // from gale_declare_input_key, or NULL
	unsigned wanted_tasks;
	unsigned upstream_order; // what reorders its input, for gale_offered_order downstream
	bool follows_interleaving; // a bolt upstream emits its keys in no fixed order
	bool time_order_is_required; // order_is_required, and not only within each key
	unsigned depth; // the most components before it on any path
	enum { NODE_NEW, NODE_VISITING, NODE_DECLARED } progress;
	bool needs_release;
};

// The settings of a whole topology: gale_configure, the top level of a file, and run options.
struct settings {
	const char *cores, *lcores;
	int64_t width;
	int64_t memory;
	bool busy_poll;
	bool auto_pin;
	int64_t duration, drain;
	int64_t ackers, max_pending, timeout;
	const char *pin_ackers;
	int64_t ring, batch;
	const char *placement;
	const char *stats, *http;
	bool exact_name;
	gale_list eal;
	const char *state;
	int64_t checkpoint;
	gale_list forget;
	const char *user;
	int64_t workers;
};

struct gale_topology {
	struct graph graph;
	struct arena arena;
	char *error;
	const char *place;
	const char *file; // the file that it was loaded from, or NULL
	const char *folder; // where relative resources are; NULL for the working directory
	struct raw_options raw_options;
	gale_node **nodes; // the user's `written_count` nodes, then first stages and the acker
	size_t node_count, written_count;

	// From gale_check on.
	struct settings settings;
	struct machine machine; // loaded by gale_check, unless a test has set it
	int *cpus; // one for each lcore
	int *eal_lcores; // the EAL id of each lcore if `lcores` is set; otherwise NULL
	unsigned cpu_count;
	unsigned width;
	json_t *placement; // from the placement file: CPUs by component
	struct port_uses *ports; // made by the first component that names a port; or NULL
	unsigned subscription_count;
	bool checked, started;
	bool abandoned; // an lcore failed to stop and may still read it, so it is not freed
};

static inline gale_node *node_of(const struct component *component)
{
	return (gale_node *)component;
}

// The node under whose name a component's state is saved. A stage that only reduces rows may be
// missing from the next run, so its state goes to its owner.
static inline const gale_node *state_keeper_of(const struct component *component)
{
	const gale_node *node = node_of(component);
	return node->owner && !(component->traits & GALE_REORDERS) ? node->owner : node;
}

static inline bool keeps_own_state(const struct component *component)
{
	return state_keeper_of(component) == node_of(component);
}

// With four lcores or more, each acker gets its own lcore, up to half of all lcores.
static inline unsigned dedicated_acker_lcores(unsigned lcores, unsigned ackers)
{
	return lcores <= MOST_PAIRED_ACKERS ? 0 : ackers < lcores / 2 ? ackers : lcores / 2;
}

// node.c

// These record the first error, as "place: message" and "place: node: message", and return false.
// The second takes a NULL node for a setting, and the node's own place if `place` is NULL.
bool topology_refuse(gale_topology *topology, const char *place, const char *format, ...)
	GALE_PRINTF(3, 4);
bool node_refuse(gale_topology *topology, const gale_node *node, const char *place,
		 const char *format, ...) GALE_PRINTF(4, 5);
void *topology_alloc(gale_topology *topology, size_t count, size_t size); // zeroed
const char *topology_copy(gale_topology *topology, const char *text); // accepts NULL
gale_node *topology_find(const gale_topology *topology, const char *name);
gale_node *node_new(gale_topology *topology, const char *name, const gale_type *type);
bool graph_append(gale_node *node, unsigned tasks); // gives a declared node its task ids

// options.c

// Parses a node's options into its two option structs, or with a NULL node, the topology's
// settings. `table` describes `values`. Unknown names are refused, and defaults are applied.
bool options_read(gale_topology *topology, gale_node *node, const gale_option_table *table,
		  void *values);
const gale_option *options_find(const gale_option_table *table, const char *name);
const char *option_place(const struct raw_options *raw_options, const char *option); // or NULL
bool option_is_given(const struct raw_options *raw_options, const char *option);

// These are the steps of gale_check. Each returns false once it has refused the topology.

bool node_declare(gale_node *node); // declare.c; its sources must have been declared
bool inputs_connect(gale_node *node); // inputs.c: subscriptions, and the fields they offer
bool inputs_group(gale_node *node); // inputs.c: their groupings, once declare has run
// inputs.c: whether equal values of two kinds reach the same task, as integers do at any width.
bool kinds_hash_alike(gale_kind one, gale_kind other);

bool pins_load(gale_topology *topology); // pins.c: the placement file
bool pins_resolve(gale_node *node); // pins.c
bool pins_all_used(gale_topology *topology); // pins.c
void inputs_connect_acker(gale_node *acker); // inputs.c
bool layout_topology(gale_topology *topology); // layout.c: fields in use, offsets, conversions

// These are in layout.c. The first two mark fields of a topology's own schemas as used.
const gale_field *schema_use(const gale_schema *schema, const char *name); // or NULL
void schema_use_all(const gale_schema *schema);
// Returns the end of a message about an unknown field: a near match, or else the known names.
const char *schema_hint(gale_node *node, const gale_schema *schema, const char *typed);

void order_note(gale_node *node); // order.c: once its declare has run
// order.c: whether all rows of each of its keys come from one task of the bolt that last reordered
// them.
bool order_has_one_sender(const gale_node *node);
// order.c: tells a source what order the node and the bolts after it need.
void order_require(const gale_node *node, const struct subscription *input);

// carry.c: the fields that the engine passes through a bolt (dataplane/runtime/carry.h).
void carry_declare_fields(gale_node *node); // once its declare has run
void carry_use_upstream(gale_node *node); // once it is known which of its fields are read
void carry_lay_out(gale_node *node); // once its inputs and its own fields are laid out
// outputs.c: adds a field, under another name if its own is taken.
void outputs_add_carried(gale_node *node, unsigned stream, gale_field field);
