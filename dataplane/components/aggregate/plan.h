// SPDX-License-Identifier: BSD-3-Clause
// An aggregate's plan is worked out from its options in `declare`, and is read-only afterwards.
//
// Each key has a state, which is an array of accumulators. They start as zeros and merge exactly.
// The user's results are computed from them: a mean needs a sum and a count. A state moves between
// stages, panes or tasks as a partial row, which has the key and one field for each accumulator.
#pragma once

#include <gale/declare.h>

#include "../transform/project.h"
#include "order.h"
#include "periods.h"
#include "pick.h"

enum { MAX_KEYS = 64, MAX_RESULTS = 64, MAX_ARGUMENTS = 8 };

// A result is partial, lossy or sampled if one of its input rows is.
enum { INHERITED_MARKS = 3, MAX_ACCUMULATORS = 3 * MAX_RESULTS + 1 + INHERITED_MARKS };

enum acc_type {
	// These take one 64-bit word. A minimum is stored as the maximum of flipped values.
	ACC_COUNT,
	ACC_SUM,
	ACC_LEAST,
	ACC_GREATEST,
	ACC_OR,
	// These are larger, and travel in a partial row as fields of kind GALE_BYTES.
	ACC_REAL_SUM,
	ACC_SQUARES,
	ACC_PICK,
	// These are called sketches here. They grow, in an arena.
	ACC_DISTINCT,
	ACC_QUANTILES,
	ACC_MULTISET,
	ACC_VIEW_PICK,
};

struct accumulator {
	enum acc_type type;
	gale_list fields; // the input fields that it reads
	gale_kind kind; // of the first of those
	bool of_hashes; // a multiset holds the hashes of its fields, and not the values of one
	uint32_t offset; // in a state
	const char *name; // in a partial row
	struct pick pick;
	unsigned first_column; // of the pick's fields, in a row_layout's pick_columns
	// One loop can update two accumulators, which halves the visits to each state: a sum with
	// the count, or a minimum with the maximum. Partial rows are not folded in this way.
	const struct accumulator *fused; // the one that this one's loop also updates, or NULL
	bool is_fused; // another accumulator's loop updates this one
};

enum function {
	COUNT,
	SUM,
	MIN,
	MAX,
	OR,
	MEAN,
	RATE,
	STDDEV,
	STDDEV_POP,
	QUANTILE,
	EXACT_QUANTILE,
	DISTINCT,
	EXACT_DISTINCT,
	FIRST,
	LAST,
	MIN_BY,
	MAX_BY
};

struct result {
	const char *name;
	enum function function;
	gale_kind kind;
	const struct accumulator *acc;
	const struct accumulator *count, *sum; // of a mean or a standard deviation
	const struct accumulator *least, *greatest; // a quantile is clamped to these
	double fraction;
	unsigned picked; // the index of its field in a pick
	gale_role mark; // if it is the OR of an input's mark
	gale_meaning meaning;
};

struct aggregate_plan {
	gale_list by, compute; // `by` comes first, for sort_declare_before
	struct window_options given;
	int64_t rows, idle, max_age, fill;
	bool clock, count_empty;
	bool overflow; // it goes on when memory is full; declare sets this for live input

	struct project_options arguments; // computes those that are expressions
	struct periods periods; // its panes
	bool windowed;
	int64_t input_period; // with count_empty: the step of the input's windows
	gale_field keys[MAX_KEYS];
	struct accumulator accs[MAX_ACCUMULATORS];
	struct result results[MAX_RESULTS + INHERITED_MARKS];
	unsigned acc_count, result_count;
	uint32_t state_size;
	gale_schema partial;
	gale_list task_key; // what the last stage's tasks are grouped by
	const char *meaning; // of its states, in words; a checkpoint of other states is refused

	const char *time; // the name of the input's event time field, or NULL
	bool records; // one of the options rows, idle and max_age is set
	bool two_stages;
	bool has_sketches, has_multisets;
	bool has_view_keys;
	bool lends_views; // its result rows point into its states
	bool live;
	bool takes_overflow; // the input has a field with the role GALE_MARK_OVERFLOW
	bool marks_overflow; // the output has one
	const struct accumulator
		*row_count; // for count_empty, and for keys whose rows all overflowed
};

static inline bool acc_is_word(const struct accumulator *acc)
{
	return acc->type <= ACC_OR;
}

static inline bool acc_is_sketch(const struct accumulator *acc)
{
	return acc->type >= ACC_DISTINCT;
}

static inline bool acc_is_pick(const struct accumulator *acc)
{
	return acc->type == ACC_PICK || acc->type == ACC_VIEW_PICK;
}

// True for unsigned kinds of up to 32 bits. Their sums are not checked for overflow, which would
// take at least four billion rows of one key.
static inline bool sum_is_narrow(gale_kind kind)
{
	return kind == GALE_BOOL || kind <= GALE_U32;
}

static inline uint64_t acc_flip(const struct accumulator *acc)
{
	return order_flip(acc->kind, acc->type == ACC_LEAST);
}

static inline bool plan_inherits(const struct aggregate_plan *plan, gale_role mark)
{
	for (unsigned i = 0; i < plan->result_count; i++)
		if (plan->results[i].mark == mark)
			return true;
	return false;
}

static inline bool plan_needs_time(const struct aggregate_plan *plan)
{
	return plan->windowed || plan->idle || plan->max_age;
}

// These refuse the topology and return false if the options or the input are wrong.
bool plan_check_options(struct aggregate_plan *plan, gale_node *node);
// `node` is the stage that receives the user's rows: the first, if there are two.
bool plan_read_input(struct aggregate_plan *plan, gale_node *node);
bool plan_compute(struct aggregate_plan *plan, gale_node *node);
bool plan_declare_output(const struct aggregate_plan *plan, gale_node *node);
