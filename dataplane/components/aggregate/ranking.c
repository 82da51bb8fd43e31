// SPDX-License-Identifier: BSD-3-Clause
// While rows are offered, the items form a heap with the worst on top. Afterwards they are sorted
// in runs of RUN items, one run a call, and the runs are merged as rows are taken.
#include "ranking.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/value.h>

#include "../views.h"
#include "heap.h"
#include "order.h"

enum { RUN = 128 };

struct ranking_item {
	uint64_t score; // of the first ranked field, if that is a number: higher is better
	char *row;
};

// The next item of a sorted run, and the rest of that run.
struct ranking_head {
	struct ranking_item item;
	const struct ranking_item *next, *end;
};

static uint64_t score_of(const struct rank_order *order, const void *row)
{
	gale_kind kind = order->ranked[0]->kind;
	const void *value = gale_field_in(row, order->ranked[0]);
	if (kind > GALE_TIME || (kind == GALE_DOUBLE && isnan(*(const double *)value)))
		return 0;
	uint64_t bits = (uint64_t)gale_load_integer(kind, value);
	return (kind == GALE_DOUBLE ? order_double(bits) : bits) ^
	       order_flip(kind, order->smallest);
}

static int compare_field(const gale_field *field, const char *left, const char *right)
{
	return gale_compare(field->kind, left + field->offset, right + field->offset);
}

static int compare_rows(const struct rank_order *order, const char *left, const char *right)
{
	int sign = 0;
	for (unsigned i = 0; !sign && i < order->count; i++)
		sign = order->smallest ? compare_field(order->ranked[i], left, right)
				       : compare_field(order->ranked[i], right, left);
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

static bool item_is_worse(void *ranking, size_t a, size_t b)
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
	char *copy = gale_arena_alloc(&ranking->arena, size_of_copy(order, row));
	if (!copy)
		return NULL;
	char *views = mempcpy(copy, row, order->schema->size);
	if (order->has_views)
		views_move(order->schema, copy, views);
	return copy;
}

// This also allocates the heads, so that the budget cannot refuse memory during the sort.
static bool add_run(struct ranking *ranking)
{
	size_t runs = ranking->count / RUN,
	       each = sizeof(struct ranking_item *) + sizeof(struct ranking_head);
	if (runs == ranking->run_capacity) {
		size_t capacity = 2 * runs + 1;
		struct ranking_item **larger = gale_arena_alloc(&ranking->arena, capacity * each);
		if (!larger)
			return false;
		if (runs) {
			memcpy(larger, ranking->runs, runs * sizeof(struct ranking_item *));
			gale_arena_recycle(&ranking->arena, ranking->runs, runs * each);
		}
		ranking->runs = larger;
		ranking->heads = (struct ranking_head *)(larger + capacity);
		ranking->run_capacity = capacity;
	}
	if (!ranking->runs[runs])
		ranking->runs[runs] = gale_arena_alloc(
			&ranking->arena, MIN(RUN, ranking->limit) * sizeof(struct ranking_item));
	return ranking->runs[runs];
}

static bool add_item(struct ranking *ranking, struct ranking_item item)
{
	if ((ranking->count % RUN == 0 && !add_run(ranking)) ||
	    !(item.row = copy_row(ranking, item.row)))
		return false;
	*item_at(ranking, ranking->count++) = item;
	return true;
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
	struct ranking_item *worst = item_at(ranking, 0);
	if (!is_better(ranking, &item, worst))
		return true;
	if (!(item.row = copy_row(ranking, row)))
		return false;
	gale_arena_recycle(&ranking->arena, worst->row, size_of_copy(ranking->order, worst->row));
	*worst = item;
	heap_sink(worst_item, ranking, ranking->count);
	return true;
}

bool ranking_sort_some(struct ranking *ranking)
{
	size_t done = ranking->sorted_runs * RUN;
	if (done >= ranking->count)
		return true;
	struct ranking_item *run = ranking->runs[ranking->sorted_runs++];
	size_t count = MIN(RUN, ranking->count - done);
	qsort_r(run, count, sizeof(*run), compare_items, (void *)ranking->order);
	ranking->heads[ranking->head_count] = (struct ranking_head){ run[0], run + 1, run + count };
	heap_raise(best_head, ranking, ranking->head_count++);
	return false;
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
