// SPDX-License-Identifier: BSD-3-Clause
// What an aggregate is to do, worked out from its options when the topology is built.
//
// Each key has a state made of cells, all of which start as zeros and merge exactly. The results
// that the user asked for are read from those: a mean is a sum and a count. A state travels between
// stages, panes and tasks as a partial row: the key's fields, and a field for each cell.
#pragma once

#include <gale/declare.h>

#include "order.h"

enum { MOST_KEYS = 64, MOST_RESULTS = 64, MOST_ARGUMENTS = 8, MOST_PANES = 4096 };

enum cell_type {
	// One word each. The least and the greatest are both kept as a greatest (see cell_flip).
	CELL_COUNT,
	CELL_SUM,
	CELL_LEAST,
	CELL_GREATEST,
	CELL_OR,
	// Bytes in a partial row.
	CELL_REAL_SUM,
	CELL_DISTINCT,
	CELL_QUANTILES,
};

struct cell {
	enum cell_type type;
	gale_list fields; // of the input
	gale_kind kind; // of the first of those
	uint32_t offset; // in a state
	const char *name; // in a partial row
	// From the user's rows, a sum also counts them and a least also finds the greatest, so that
	// each state is visited half as often.
	const struct cell *passenger;
	bool is_passenger;
};

enum function { COUNT, SUM, MIN, MAX, OR, MEAN, RATE, QUANTILE, DISTINCT };

struct result {
	const char *name;
	enum function function;
	gale_kind kind;
	const struct cell *cell;
	const struct cell *count; // of a mean
	const struct cell *least, *greatest; // which bound a quantile
	double fraction;
};

struct plan {
	gale_list by, compute;
	int64_t window, slide, rows, idle, max_age;

	gale_field keys[MOST_KEYS];
	struct cell cells[3 * MOST_RESULTS + 1];
	struct result results[MOST_RESULTS];
	unsigned cell_count, result_count;
	uint32_t state_size;
	gale_schema partial;

	int64_t span; // panes in a window
	const char *time; // the input's event time, or NULL
	bool records; // it has rows, idle or max_age
	bool two_stages;
	bool has_sketches;
	bool live;
	bool takes_overflow; // the input has such a mark
	bool marks_overflow;
	const struct cell *tally; // a count, where a key may be left without rows
};

static inline bool cell_is_word(const struct cell *cell)
{
	return cell->type <= CELL_OR;
}

static inline bool cell_is_sketch(const struct cell *cell)
{
	return cell->type >= CELL_DISTINCT;
}

// Unsigned, and so narrow that at least four billion rows of one key are needed to overflow a word.
static inline bool sum_is_narrow(gale_kind kind)
{
	return kind == GALE_BOOL || kind <= GALE_U32;
}

static inline uint64_t cell_flip(const struct cell *cell)
{
	return order_flip(cell->kind, cell->type == CELL_LEAST);
}

static inline bool plan_needs_time(const struct plan *plan)
{
	return plan->window || plan->idle || plan->max_age;
}

// These return false once they have refused the topology.
bool plan_check_options(struct plan *plan, gale_node *node);
// `node` is the stage that gets the user's rows.
bool plan_read_input(struct plan *plan, gale_node *node);
bool plan_compute(struct plan *plan, gale_node *node);
bool plan_declare_output(const struct plan *plan, gale_node *node);
