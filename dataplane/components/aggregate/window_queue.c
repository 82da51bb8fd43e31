// SPDX-License-Identifier: BSD-3-Clause
// Each open window has an entry in both a table and a binary heap.
#include "window_queue.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "heap.h"

static bool comes_before(void *heap, size_t left, size_t right)
{
	const struct window_queue_entry *entries = heap;
	const struct period *a = &entries[left].period, *b = &entries[right].period;
	return a->due != b->due ? a->due < b->due : a->index < b->index;
}

static void swap(void *heap, size_t left, size_t right)
{
	struct window_queue_entry *entries = heap, entry = entries[left];
	entries[left] = entries[right];
	entries[right] = entry;
}

static const struct heap_order first_due = { comes_before, swap };

void window_queue_free(struct window_queue *queue)
{
	gale_table_free(queue->by_period);
	free(queue->heap);
}

void *window_queue_find(struct window_queue *queue, struct period period)
{
	if (queue->recent.item && memcmp(&queue->recent.period, &period, sizeof(period)) == 0)
		return queue->recent.item;
	void *value = NULL;
	if (queue->count && period.due <= queue->last_due)
		gale_table_find(queue->by_period, &period, 0, 1, &value);
	queue->recent = (struct window_queue_entry){ period, value ? *(void **)value : NULL };
	return queue->recent.item;
}

bool window_queue_add(struct window_queue *queue, struct period period, void *item)
{
	if (!queue->by_period)
		queue->by_period = gale_table_new(NULL, sizeof(period), sizeof(item));
	void *value;
	if (!gale_table_add(queue->by_period, &period, 0, 1, &value))
		return false;
	*(void **)value = item;
	queue->last_due = queue->count ? MAX(queue->last_due, period.due) : period.due;

	if (queue->count == queue->capacity) {
		queue->capacity = 2 * queue->capacity + 8;
		queue->heap = gale_resize(queue->heap, queue->capacity, sizeof(*queue->heap));
	}
	queue->heap[queue->count] = queue->recent =
		(struct window_queue_entry){ period, item, value };
	heap_raise(first_due, queue->heap, queue->count++);
	return true;
}

void *window_queue_take_first(struct window_queue *queue)
{
	if (!queue->count)
		return NULL;
	struct window_queue_entry first = queue->heap[0];
	queue->heap[0] = queue->heap[--queue->count];
	heap_sink(first_due, queue->heap, queue->count);

	if (queue->recent.item == first.item)
		queue->recent.item = NULL;
	gale_table_remove(queue->by_period, first.value);
	return first.item;
}
