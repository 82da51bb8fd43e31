// SPDX-License-Identifier: BSD-3-Clause
// A multiset counts how often each value has occurred, for exact quantiles and distinct counts.
// It is a B+ tree whose inner nodes hold the totals of their children. Adding a value and finding
// the value of a rank both take logarithmic time, so a key with millions of values never holds its
// lcore to grow or to sort.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

struct multiset_entry {
	uint64_t value, count;
};

// A zeroed multiset is empty. It needs no arena until it has two different values.
struct multiset {
	struct multiset_entry only;
	struct multiset_node *root;
	uint64_t different; // values
};

// These return false if the arena has no memory. `piece` is from multiset_first_piece or
// _next_piece.
bool multiset_add(struct multiset *multiset, gale_arena *arena, struct multiset_entry entry);
bool multiset_merge(struct multiset *multiset, gale_arena *arena, gale_bytes piece);
void multiset_clear(struct multiset *multiset, gale_arena *arena);

// Finds the least value that `fraction` of all values do not exceed. False if there are none.
bool multiset_quantile(const struct multiset *multiset, double fraction, uint64_t *value);

// A multiset is exported in pieces of up to 1 KB. Both calls set *rest to what remains, or to NULL.
gale_bytes multiset_first_piece(const struct multiset *multiset, const struct multiset_node **rest);
gale_bytes multiset_next_piece(const struct multiset_node **rest);
