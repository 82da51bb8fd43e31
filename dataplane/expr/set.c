// SPDX-License-Identifier: BSD-3-Clause
// `x in [...]`: addresses go through a prefix map, and all else through sorted, disjoint ranges.
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/value.h>

#include "dataplane/expr/term.h"

// With up to this many ranges, a pass over the column for each is faster than a binary search.
enum { FEW_RANGES = 6 };

struct expr_range {
	union expr_value low, high;
};

struct expr_set {
	gale_kind kind;
	size_t count;
	struct expr_range *ranges;
	gale_prefix *prefixes;
	gale_prefix_map *map;
};

struct expr_set *set_new(gale_kind kind)
{
	struct expr_set *set = gale_alloc(1, sizeof(*set));
	set->kind = kind;
	return set;
}

void set_free(struct expr_set *set)
{
	if (set == NULL)
		return;
	gale_prefix_map_free(set->map);
	free(set->prefixes);
	free(set->ranges);
	free(set);
}

void set_add(struct expr_set *set, const struct term *low, const struct term *high)
{
	GALE_APPEND(set->ranges, set->count, (struct expr_range){ low->value, high->value });
}

void set_add_prefix(struct expr_set *set, gale_prefix prefix)
{
	GALE_APPEND(set->prefixes, set->count, prefix);
}

static void in_prefixes(const struct term *term, struct expr_batch batch)
{
	bool *restrict results = term->column;
	uint32_t found[GALE_BATCH_MAX];
	gale_prefix_map_find(term->set->map, term->operands[0]->column, sizeof(gale_ip),
			     batch.count, found);
	for (size_t i = 0; i < batch.count; i++)
		results[i] = found[i] != GALE_NO_PREFIX;
}

static void in_few_integers(const struct term *term, struct expr_batch batch)
{
	bool *restrict results = term->column;
	const uint64_t *values = term->operands[0]->column;
	memset(results, 0, batch.count);
	for (size_t r = 0; r < term->set->count; r++) {
		uint64_t low = term->set->ranges[r].low.u64;
		uint64_t span = term->set->ranges[r].high.u64 - low;
		for (size_t i = 0; i < batch.count; i++)
			results[i] |= values[i] - low <= span;
	}
}

static inline bool at_most(gale_kind kind, const void *left, const void *right)
{
	if (kind == GALE_U64)
		return *(const uint64_t *)left <= *(const uint64_t *)right;
	return gale_compare(kind, left, right) <= 0;
}

__attribute__((always_inline)) static inline void search(const struct term *term,
							 struct expr_batch batch, gale_kind kind)
{
	bool *restrict results = term->column;
	const char *value = term->operands[0]->column;
	size_t size = gale_kind_size(kind);
	for (size_t i = 0; i < batch.count; i++, value += size) {
		const struct expr_range *range = term->set->ranges;
		for (size_t left = term->set->count; left > 1; left -= left / 2)
			range += at_most(kind, &range[left / 2].low, value) * (left / 2);
		results[i] = (int)at_most(kind, &range->low, value) &
			     (int)at_most(kind, value, &range->high);
	}
}

static void in_unsigned(const struct term *term, struct expr_batch batch)
{
	search(term, batch, GALE_U64);
}

static void in_ranges(const struct term *term, struct expr_batch batch)
{
	search(term, batch, term->set->kind);
}

static int compare_ranges(const void *left, const void *right, void *kind)
{
	return gale_compare(*(const gale_kind *)kind, left, right);
}

static void merge_ranges(struct expr_set *set)
{
	qsort_r(set->ranges, set->count, sizeof(*set->ranges), compare_ranges, &set->kind);
	struct expr_range *kept = set->ranges;
	for (const struct expr_range *next = kept + 1; next < set->ranges + set->count; next++) {
		if (!at_most(set->kind, &next->low, &kept->high))
			*++kept = *next;
		else if (at_most(set->kind, &kept->high, &next->high))
			kept->high = next->high;
	}
	set->count = (size_t)(kept + 1 - set->ranges);
}

kernel *set_finish(struct expr_set *set)
{
	if (set->kind == GALE_IP) {
		set->map = gale_prefix_map_new(set->prefixes, (uint32_t)set->count, SIZE_MAX);
		return in_prefixes;
	}
	if (set->count == 0)
		return in_few_integers; // which then reads no value
	merge_ranges(set);
	if (set->count <= FEW_RANGES && (gale_kind_is_integer(set->kind) || set->kind == GALE_TIME))
		return in_few_integers;
	return set->kind == GALE_U64 ? in_unsigned : in_ranges;
}
