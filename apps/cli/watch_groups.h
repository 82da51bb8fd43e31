// SPDX-License-Identifier: BSD-3-Clause
// Filters, groups and ranks the flows of `gale watch`. It works on a copy of the counts, so that a
// change of the question loses nothing.
#pragma once

#include <gale/expr.h>

#include "apps/cli/watch_traffic.h"

enum watch_grouping {
	BY_CONVERSATION,
	BY_FLOW,
	BY_SRC,
	BY_DST,
	BY_HOST,
	BY_NETWORK,
	BY_PORT,
	BY_PROTO,
	WATCH_GROUPINGS,
};

// The first three are the periods of the rates.
enum watch_order { SORT_2S, SORT_10S, SORT_40S, SORT_TOTAL, SORT_FLOWS, SORT_KEY };

// As the command line spells them. Each list ends with NULL.
extern const char *const watch_grouping_names[], *const watch_order_names[];

enum { WATCH_DEEPEST = 8, WATCH_NETWORK4 = 24, WATCH_NETWORK6 = 64 };

// A group's key has its one address in `src`, and its one port in `dport`.
struct watch_scope {
	enum watch_grouping grouping;
	struct watch_key key;
};

struct watch_query {
	enum watch_grouping grouping;
	enum watch_order order;
	enum watch_unit unit;
	gale_expr *filter; // or NULL
	struct watch_scope opened[WATCH_DEEPEST]; // only the flows that are in all of these count
	size_t depth;
};

struct watch_group {
	struct watch_key key;
	struct watch_amounts both;
	struct watch_amounts back; // the part that goes to the key's `src`, if there are directions
	uint32_t flows;
};

// Zero-initialise one, and free `groups`.
struct watch_ranking {
	struct watch_group *groups; // the best ones, in order
	size_t count, all_groups;
	struct watch_amounts matched; // by the filter and the opened rows, if there are any
	double folded_share; // of all packets, which the rows without * may lack
};

bool watch_has_directions(enum watch_grouping grouping);
double watch_sorted_value(const struct watch_query *query, const struct watch_group *group);

void watch_rank(const struct watch_counts *counts, const struct watch_query *query, size_t most,
		struct watch_ranking *ranking);

// Compiles an expression over a flow's key, or words such as `udp port 53 not 10.0.0.0/8`. Returns
// NULL with a message in *error, which the caller frees.
gale_expr *watch_compile_filter(const char *text, char **error);
