// SPDX-License-Identifier: BSD-3-Clause
// What `gale flows` and `gale connections` share. Each builds a chain of standard components:
//
//	packets -> [connections] -> lookup... -> filter -> project -> aggregate -> top -> output
//
// A stage is there only if an option asks for it.
#pragma once

#include <gale/topology.h>

#include "apps/cli/input.h"

#define FLOWS_SPOUT "packets"

// The spout's options beyond INPUT, and those of the stages after it.
extern const cli_option flows_input_options[], flows_query_options[];
#define FLOWS_OPTIONS                                                                              \
	cli_input_options, flows_input_options, flows_query_options, cli_format_options,           \
		cli_run_options

// clang-format off
#define FLOWS_PRINT_TOPOLOGY_OPTION \
	{ "print-topology", NULL, "print the topology as a file for `gale run`, and stop" }
// clang-format on

// One item of --by.
struct flows_key {
	const char *column; // its name in the results
	const char *field; // its name in the aggregate
	const char *expression; // that computes `field`, or NULL
	const char *label; // that computes `column` from `field` afterwards, or NULL
};

// A result and its function.
struct flows_definition {
	const char *name, *value;
};

// A topology under construction. Its texts are freed with the topology.
struct flows_chain {
	const cli_call *call;
	gale_topology *topology;
	gale_node *spout;
	gale_source ends[2]; // what the next stage reads; there are two only right after `host`
	size_t end_count;
	const char *window; // its length, or NULL
	const char *rows_from; // the component whose rows the summary counts
	bool has_host; // the rows have a field `host`
	bool counts_both_ends; // every packet that is counted is there for both of its hosts

	struct flows_key *keys;
	size_t key_count;
	struct flows_definition *computed; // from --compute
	size_t computed_count;
	gale_node *aggregate; // or NULL
	const char **results; // the names of the aggregate's results
	size_t result_count;
};

// Checks the options' values, and makes a topology with the spout. Functions here that return false
// have printed an error; pass that on to flows_finish.
bool flows_begin(struct flows_chain *chain, const cli_call *call);
// Ends the chain, for a verb that runs the topology itself.
gale_topology *flows_take_topology(struct flows_chain *chain);
// Runs the topology, or prints it. `noun` is what the line of totals calls a row, or NULL for no
// such line. Returns the exit status.
int flows_finish(struct flows_chain *chain, bool built, const char *noun);

// These add a component that reads the chain's end. Only a stage becomes the new end.
gale_node *flows_add_branch(const struct flows_chain *chain, const char *name, const char *type);
gale_node *flows_add_stage(struct flows_chain *chain, const char *name, const char *type);

// Such an option asks for a table, unless --format differs.
bool flows_has_table_option(const cli_call *call);
const char *flows_spout_type(const cli_call *call);
bool flows_prints_table(const cli_call *call);

// These read a value of --by into the chain's keys, and all of --compute.
bool flows_read_keys(struct flows_chain *chain, const char *by);
bool flows_read_computed(struct flows_chain *chain);
const struct flows_key *flows_find_key(const struct flows_chain *chain, const char *column);
// Whether a name stands in an expression, outside its texts, alone or with a suffix such as _asn.
bool flows_mentions(const char *expression, const char *name);

// Adds the stages for --lookup, --where and `host`. With `writes`, also the sink for --write.
bool flows_add_selection(struct flows_chain *chain, bool writes);
void flows_add_write(const struct flows_chain *chain);

// Adds the aggregate by the chain's keys. flows_add_result gives it a result, unless a key or
// --compute has that name. Call flows_add_computed last, for --compute.
void flows_add_aggregate(struct flows_chain *chain, const char *name);
void flows_add_result(struct flows_chain *chain, const char *name, const char *function);
void flows_add_times(struct flows_chain *chain, const char *first, const char *last);
void flows_add_computed(struct flows_chain *chain);

// Adds `top` if the options ask for it, and writes prefixes as text. `sort` is the field to rank by
// without --sort. Then it adds `print` and returns that, or NULL if rows are only exported.
gale_node *flows_add_output(struct flows_chain *chain, const char *sort);
gale_node *flows_add_export(const struct flows_chain *chain);

// As gale_run, with a progress bar on a terminal and, if asked for, a summary at the end. That
// counts the rows of the component `rows_from`, and calls each a `noun`.
int flows_run(gale_topology *topology, bool wants_summary, const char *rows_from, const char *noun);
