// SPDX-License-Identifier: BSD-3-Clause
// Keeps the best rows of all that it is offered, and gives them back in order. No call takes long,
// even for millions of rows.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

enum { MOST_RANKED_FIELDS = 16 };

// A total order: by the ranked fields, then by all fields, ascending.
struct rank_order {
	const gale_schema *schema;
	const gale_field *ranked[MOST_RANKED_FIELDS];
	unsigned count;
	bool smallest;
	bool has_views;
};

struct ranking {
	const struct rank_order *order;
	gale_arena arena;
	size_t limit, count;
	struct item **runs; // the items, a fixed number at a time
	size_t run_capacity;

	// While rows are taken: the sorted runs that are not used up.
	struct head *heads;
	size_t sorted_runs, head_count;
};

// Keeps a copy if the row is among the `limit` best so far. False if the account refuses.
bool ranking_offer(struct ranking *ranking, const void *row);

// After the last offer, call this until it is true.
bool ranking_sort_some(struct ranking *ranking);

// The next best row, or NULL. It lasts as long as the arena.
const void *ranking_take(struct ranking *ranking);
