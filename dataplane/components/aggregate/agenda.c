// SPDX-License-Identifier: BSD-3-Clause
// Each open window has an entry in both a table and a binary heap.
#include "agenda.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "heap.h"

static bool comes_before(void *heap, size_t left, size_t right)
{
	const struct agenda_entry *entries = heap;
	const struct period *a = &entries[left].period, *b = &entries[right].period;
	return a->due != b->due ? a->due < b->due : a->index < b->index;
}

static void swap(void *heap, size_t left, size_t right)
{
	struct agenda_entry *entries = heap, entry = entries[left];
	entries[left] = entries[right];
	entries[right] = entry;
}

static const struct heap_order first_due = { comes_before, swap };

void agenda_free(struct agenda *agenda)
{
	gale_table_free(agenda->by_period);
	free(agenda->heap);
}

void *agenda_find(struct agenda *agenda, struct period period)
{
	if (agenda->recent.item && memcmp(&agenda->recent.period, &period, sizeof(period)) == 0)
		return agenda->recent.item;
	void *value = NULL;
	if (agenda->count && period.due <= agenda->last_due)
		gale_table_find(agenda->by_period, &period, 0, 1, &value);
	agenda->recent = (struct agenda_entry){ period, value ? *(void **)value : NULL };
	return agenda->recent.item;
}

bool agenda_add(struct agenda *agenda, struct period period, void *item)
{
	if (!agenda->by_period)
		agenda->by_period = gale_table_new(NULL, sizeof(period), sizeof(item));
	void *value;
	if (!gale_table_add(agenda->by_period, &period, 0, 1, &value))
		return false;
	*(void **)value = item;
	agenda->last_due = agenda->count ? MAX(agenda->last_due, period.due) : period.due;

	if (agenda->count == agenda->capacity) {
		agenda->capacity = 2 * agenda->capacity + 8;
		agenda->heap = gale_resize(agenda->heap, agenda->capacity, sizeof(*agenda->heap));
	}
	agenda->heap[agenda->count] = agenda->recent = (struct agenda_entry){ period, item, value };
	heap_raise(first_due, agenda->heap, agenda->count++);
	return true;
}

void *agenda_take_first(struct agenda *agenda)
{
	if (!agenda->count)
		return NULL;
	struct agenda_entry first = agenda->heap[0];
	agenda->heap[0] = agenda->heap[--agenda->count];
	heap_sink(first_due, agenda->heap, agenda->count);

	if (agenda->recent.item == first.item)
		agenda->recent.item = NULL;
	gale_table_remove(agenda->by_period, first.value);
	return first.item;
}
