// SPDX-License-Identifier: BSD-3-Clause
// The options of join, and what its declare callback makes of them.
#pragma once

#include "keyed.h"

enum { JOIN_INNER, JOIN_LEFT };

struct join_options {
	struct keyed_options keyed;
	int kind;
	int64_t window, before, after;
	bool once;
	const char *prefix;
	gale_list defaults;

	// Without options for time, rows match if their windows begin together. Those need not be
	// aligned to the epoch, so this is an interval of no length, and not a `window`.
	int64_t shared_period;
	const char *matched; // the name of that field, in a left join
	size_t column_count;
	struct join_column {
		const char *origin, *name; // in the right input and in the output
		gale_text missing; // room for a value of any kind
	} * columns;
};

bool join_declare(gale_node *node, void *values);
