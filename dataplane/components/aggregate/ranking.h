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
	bool keeps_ties; // rows that equal the last one kept, on the ranked fields, are kept too
	bool has_views; // false if the schema has no text or bytes, which makes copies quicker
};

// Set the first three members, and zero the rest. Clearing the arena frees it, and many rankings
// may share one.
struct ranking {
	const struct rank_order *order;
	gale_arena *arena;
	size_t limit, count;
	struct ranking_item **runs; // the items, in arrays of a fixed size
	uint32_t run_capacity;
	uint32_t first_run_size; // the first array starts small, since most rankings have few rows

	// While rows are taken: the sorted runs that are not used up.
	struct ranking_head *heads;
	uint32_t sorted_runs, head_count;
};

// Whether two rows are equal on the ranked fields.
bool rank_is_tie(const struct rank_order *order, const void *left, const void *right);

// Starts to fetch the first items of several rankings, so that their cache misses overlap.
void ranking_prefetch(void *const *rankings, unsigned count);

// Keeps a copy if the row is among the `limit` best so far. False if the account refuses.
bool ranking_offer(struct ranking *ranking, const void *row);

// Whether a ranking that has reached its limit would keep the row as a tie.
bool ranking_ties_with_last(const struct ranking *ranking, const void *row);

// To keep the first `limit` rows in their order of arrival, use only these two.
bool ranking_append(struct ranking *ranking, const void *row);
const void *ranking_appended(const struct ranking *ranking, size_t index);

// After the last offer, call this until it is true.
bool ranking_sort_some(struct ranking *ranking);

// The next best row, or NULL. It lasts as long as the arena.
const void *ranking_take(struct ranking *ranking);
