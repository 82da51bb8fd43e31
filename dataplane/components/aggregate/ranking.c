// SPDX-License-Identifier: BSD-3-Clause
// While rows are offered, the items form a heap with the worst on top, followed by any that tie
// with the worst. Afterwards they are sorted in runs of RUN items, one run a call, and the runs are
// merged as rows are taken.
#include "ranking.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/value.h>

#include "../views.h"
#include "heap.h"
#include "order.h"
#include "prefetch.h"

enum { RUN = 128, FIRST_RUN = 4, SHORT_RANKING = 32 };

struct ranking_item {
	uint64_t score; // of the first ranked field: higher is better
	char *row;
};

// The next item of a sorted run, and the rest of that run.
struct ranking_head {
	struct ranking_item item;
	const struct ranking_item *next, *end;
};

static uint64_t score_of(const struct rank_order *order, const void *row)
{
	return order_score(order->ranked[0]->kind, gale_field_in(row, order->ranked[0]),
			   order->smallest);
}

static int compare_field(const gale_field *field, const char *left, const char *right)
{
	return gale_compare(field->kind, left + field->offset, right + field->offset);
}

static int compare_ranked(const struct rank_order *order, const char *left, const char *right)
{
	int sign = 0;
	for (unsigned i = 0; !sign && i < order->count; i++)
		sign = order->smallest ? compare_field(order->ranked[i], left, right)
				       : compare_field(order->ranked[i], right, left);
	return sign;
}

bool rank_is_tie(const struct rank_order *order, const void *left, const void *right)
{
	return compare_ranked(order, left, right) == 0;
}

static int compare_rows(const struct rank_order *order, const char *left, const char *right)
{
	int sign = compare_ranked(order, left, right);
	for (unsigned i = 0; !sign && i < order->ties->count; i++)
		if (!order->ties->fields[i].hidden)
			sign = compare_field(&order->ties->fields[i], left, right);
	return sign;
}

// Sorts the better item first.
static inline int compare_items(const void *left, const void *right, void *order)
{
	const struct ranking_item *a = left, *b = right;
	if (a->score != b->score)
		return a->score > b->score ? -1 : 1;
	return compare_rows(order, a->row, b->row);
}

static inline bool is_better(const struct ranking *ranking, const struct ranking_item *a,
			     const struct ranking_item *b)
{
	return compare_items(a, b, (void *)ranking->order) < 0;
}

static struct ranking_item *item_at(const struct ranking *ranking, size_t at)
{
	return &ranking->runs[at / RUN][at % RUN];
}

static inline bool item_is_worse(void *ranking, size_t a, size_t b)
{
	return is_better(ranking, item_at(ranking, b), item_at(ranking, a));
}

static void swap_items(void *ranking, size_t a, size_t b)
{
	struct ranking_item item = *item_at(ranking, a);
	*item_at(ranking, a) = *item_at(ranking, b);
	*item_at(ranking, b) = item;
}

static bool head_is_better(void *context, size_t a, size_t b)
{
	const struct ranking *ranking = context;
	return is_better(ranking, &ranking->heads[a].item, &ranking->heads[b].item);
}

static void swap_heads(void *context, size_t a, size_t b)
{
	struct ranking_head *heads = ((struct ranking *)context)->heads, head = heads[a];
	heads[a] = heads[b];
	heads[b] = head;
}

static const struct heap_order worst_item = { item_is_worse, swap_items };
static const struct heap_order best_head = { head_is_better, swap_heads };

// A copy of a row is followed by the bytes of its views.
static size_t size_of_copy(const struct rank_order *order, const char *row)
{
	return order->schema->size + (order->has_views ? views_size(order->schema, row) : 0);
}

static char *copy_row(struct ranking *ranking, const char *row)
{
	const struct rank_order *order = ranking->order;
	char *copy = gale_arena_alloc(ranking->arena, size_of_copy(order, row));
	if (!copy)
		return NULL;
	char *views = mempcpy(copy, row, order->schema->size);
	if (order->has_views)
		views_copy(order->schema, row, copy, views);
	return copy;
}

// This also allocates the heads, so that the budget cannot refuse memory during the sort.
static bool add_run(struct ranking *ranking)
{
	size_t runs = ranking->count / RUN,
	       each = sizeof(struct ranking_item *) + sizeof(struct ranking_head);
	if (runs == ranking->run_capacity) {
		size_t capacity = 2 * runs + 1;
		struct ranking_item **larger = gale_arena_alloc(ranking->arena, capacity * each);
		if (!larger)
			return false;
		if (runs) {
			memcpy(larger, ranking->runs, runs * sizeof(struct ranking_item *));
			gale_arena_recycle(ranking->arena, ranking->runs, runs * each);
		}
		ranking->runs = larger;
		ranking->heads = (struct ranking_head *)(larger + capacity);
		ranking->run_capacity = capacity;
	}
	if (runs && !ranking->runs[runs])
		ranking->runs[runs] =
			gale_arena_alloc(ranking->arena, RUN * sizeof(struct ranking_item));
	return !runs || ranking->runs[runs];
}

static bool grow_first_run(struct ranking *ranking)
{
	const size_t old = ranking->first_run_size, each = sizeof(struct ranking_item);
	size_t size = MIN(MAX(4 * old, FIRST_RUN), RUN);
	if (old < ranking->limit)
		size = MIN(size, ranking->limit);
	struct ranking_item *larger = gale_arena_alloc(ranking->arena, size * each);
	if (!larger)
		return false;
	if (old) {
		memcpy(larger, ranking->runs[0], old * each);
		gale_arena_recycle(ranking->arena, ranking->runs[0], old * each);
	}
	ranking->runs[0] = larger;
	ranking->first_run_size = size;
	return true;
}

static bool make_room(struct ranking *ranking)
{
	const size_t count = ranking->count;
	return (count % RUN || add_run(ranking)) &&
	       (count < ranking->first_run_size || count >= RUN || grow_first_run(ranking));
}

static void free_row(struct ranking *ranking, char *row)
{
	gale_arena_recycle(ranking->arena, row, size_of_copy(ranking->order, row));
}

// Any number of ties may be dropped at once, so their rows are freed only as their places are
// reused.
static void push_item(struct ranking *ranking, struct ranking_item item)
{
	struct ranking_item *place = item_at(ranking, ranking->count++);
	if (place->row)
		free_row(ranking, place->row);
	*place = item;
}

static bool add_item(struct ranking *ranking, struct ranking_item item)
{
	if (!make_room(ranking) || !(item.row = copy_row(ranking, item.row)))
		return false;
	push_item(ranking, item);
	return true;
}

void ranking_prefetch(void *const *rankings, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		__builtin_prefetch(((const struct ranking *)rankings[i])->runs);
	for (unsigned i = 0; i < count; i++) {
		const struct ranking *ranking = rankings[i];
		if (ranking->count)
			prefetch_object(ranking->runs[0],
					ranking->count * sizeof(struct ranking_item));
	}
}

bool ranking_ties_with_last(const struct ranking *ranking, const void *row)
{
	return ranking->order->keeps_ties &&
	       rank_is_tie(ranking->order, row, item_at(ranking, 0)->row);
}

bool ranking_append(struct ranking *ranking, const void *row)
{
	return ranking->count == ranking->limit ||
	       add_item(ranking, (struct ranking_item){ .row = (char *)row });
}

const void *ranking_appended(const struct ranking *ranking, size_t index)
{
	return item_at(ranking, index)->row;
}

bool ranking_offer(struct ranking *ranking, const void *row)
{
	struct ranking_item item = { score_of(ranking->order, row), (char *)row };
	if (ranking->count < ranking->limit) {
		if (!add_item(ranking, item))
			return false;
		heap_raise(worst_item, ranking, ranking->count - 1);
		return true;
	}
	if (ranking_ties_with_last(ranking, row))
		return add_item(ranking, item);
	if (!is_better(ranking, &item, item_at(ranking, 0)))
		return true;
	if ((ranking->order->keeps_ties && !make_room(ranking)) ||
	    !(item.row = copy_row(ranking, row)))
		return false;
	const struct ranking_item worst = *item_at(ranking, 0);
	*item_at(ranking, 0) = item;
	heap_sink(worst_item, ranking, ranking->limit);
	if (ranking_ties_with_last(ranking, worst.row)) {
		push_item(ranking, worst);
	} else {
		free_row(ranking, worst.row);
		ranking->count = ranking->limit;
	}
	return true;
}

// There may be millions of short rankings, one for each key, and each is taken at once. So its rows
// are prefetched, and it is sorted by insertion, which takes half the time of qsort_r.
static void sort_short_run(const struct ranking *ranking, struct ranking_item *run, size_t count)
{
	for (size_t i = 0; i < count; i++)
		prefetch_object(run[i].row, ranking->order->schema->size);
	for (size_t i = 1, at; i < count; i++) {
		const struct ranking_item item = run[i];
		for (at = i; at && is_better(ranking, &item, &run[at - 1]); at--)
			run[at] = run[at - 1];
		run[at] = item;
	}
}

bool ranking_sort_some(struct ranking *ranking)
{
	size_t done = ranking->sorted_runs * RUN;
	if (done >= ranking->count)
		return true;
	struct ranking_item *run = ranking->runs[ranking->sorted_runs++];
	size_t count = MIN(RUN, ranking->count - done);
	if (ranking->count <= SHORT_RANKING)
		sort_short_run(ranking, run, count);
	else
		qsort_r(run, count, sizeof(*run), compare_items, (void *)ranking->order);
	ranking->heads[ranking->head_count] = (struct ranking_head){ run[0], run + 1, run + count };
	heap_raise(best_head, ranking, ranking->head_count++);
	return done + count == ranking->count;
}

const void *ranking_take(struct ranking *ranking)
{
	if (!ranking->head_count)
		return NULL;
	struct ranking_head *best = ranking->heads;
	const void *row = best->item.row;
	if (best->next < best->end)
		best->item = *best->next++;
	else
		*best = ranking->heads[--ranking->head_count];
	__builtin_prefetch(best->item.row);
	heap_sink(best_head, ranking, ranking->head_count);
	return row;
}
