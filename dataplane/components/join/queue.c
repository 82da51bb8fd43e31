// SPDX-License-Identifier: BSD-3-Clause
// Most rows come in order, or nearly so, and go at the end of a list or close to it. The others go
// into a skew heap, so that a busy key with disordered rows costs a logarithm for each.
#include "queue.h"

#include <gale/value.h>

enum { LONGEST_SEARCH = 16 };

static int compare_values(const gale_schema *format, const void *one, const void *other)
{
	int order = 0;
	for (uint32_t i = 0; !order && i < format->count; i++) {
		const gale_field *field = &format->fields[i];
		order = gale_compare(field->kind, gale_field_in(one, field),
				     gale_field_in(other, field));
	}
	return order;
}

static bool precedes(const struct queue_order *order, const struct kept_row *one,
		     const struct kept_row *other)
{
	const struct kept_header *a = &one->header, *b = &other->header;
	if (a->at != b->at)
		return a->at < b->at;
	if (order->by_arrival)
		return (int32_t)(a->sequence - b->sequence) < 0;
	if (a->side != b->side)
		return a->side < b->side;
	if (a->time != b->time)
		return a->time < b->time;
	return (compare_values(order->formats[a->side], a, b) ?: a->marks - b->marks) < 0;
}

static struct kept_row *meld(const struct queue_order *order, struct kept_row *one,
			     struct kept_row *other)
{
	struct kept_row *root, **link = &root;
	while (one && other) {
		const bool swaps = precedes(order, other, one);
		struct kept_row *top = swaps ? other : one;
		other = swaps ? one : other;
		one = top->right;
		top->right = top->next;
		*link = top;
		link = &top->next;
	}
	*link = one ?: other;
	return root;
}

void queue_push(const struct queue_order *order, struct kept_list *queue, struct kept_row *row)
{
	row->header.place = ROW_IN_QUEUE;
	if (!queue->first || !precedes(order, row, queue->last)) {
		list_append(queue, row);
		return;
	}
	struct kept_row *after = queue->last;
	for (unsigned i = 0; after != queue->first && precedes(order, row, after->previous); i++) {
		if (i == LONGEST_SEARCH) {
			row->header.place = ROW_IN_HEAP;
			row->next = row->right = NULL;
			queue->heap = meld(order, queue->heap, row);
			return;
		}
		after = after->previous;
	}
	row->next = after;
	row->previous = after->previous;
	*(after == queue->first ? &queue->first : &after->previous->next) = row;
	after->previous = row;
}

// The heap's rows all precede the last of the list, so it is empty if the list is.
struct kept_row *queue_first(const struct queue_order *order, const struct kept_list *queue)
{
	return queue->heap && precedes(order, queue->heap, queue->first) ? queue->heap
									 : queue->first;
}

void queue_remove(const struct queue_order *order, struct kept_list *queue, struct kept_row *first)
{
	if (first->header.place == ROW_IN_HEAP)
		queue->heap = meld(order, first->next, first->right);
	else
		list_pop(queue);
	first->header.place = ROW_KEPT;
}
