// SPDX-License-Identifier: BSD-3-Clause
// Keeps the best rows of all that it is offered, and gives them back in order. No call takes long,
// even for millions of rows.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

enum { MOST_RANKED_FIELDS = 16 };

// Rows are compared by the ranked fields, and then by the fields of `ties`, ascending.
struct rank_order {
	const gale_schema *schema, *ties;
	const gale_field *ranked[MOST_RANKED_FIELDS];
	unsigned count;
	bool smallest; // the smallest values rank first
	bool has_views; // false if the schema has no text or bytes, which makes copies quicker
};

// Set the first three members, and zero the rest. Clearing the arena frees it.
struct ranking {
	const struct rank_order *order;
	gale_arena arena;
	size_t limit, count;
	struct ranking_item **runs; // the items, in arrays of a fixed size
	size_t run_capacity;

	// While rows are taken: the sorted runs that are not used up.
	struct ranking_head *heads;
	size_t sorted_runs, head_count;
};

// Keeps a copy if the row is among the `limit` best so far. False if the account refuses.
bool ranking_offer(struct ranking *ranking, const void *row);

// To keep the first `limit` rows in their order of arrival, use only these two.
bool ranking_append(struct ranking *ranking, const void *row);
const void *ranking_appended(const struct ranking *ranking, size_t index);

// After the last offer, call this until it is true.
bool ranking_sort_some(struct ranking *ranking);

// The next best row, or NULL. It lasts as long as the arena.
const void *ranking_take(struct ranking *ranking);
