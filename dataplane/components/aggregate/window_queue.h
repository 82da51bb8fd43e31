// SPDX-License-Identifier: BSD-3-Clause
// The windows that are open: a hash table finds one by its period, and a priority queue yields them
// in the order in which they are due to close. Only periods with rows are stored, so a jump in time
// costs nothing. It belongs to one task.
#pragma once

#include <gale/table.h>

// Time is cut into periods of equal length, numbered from the epoch.
struct period {
	int64_t due; // the item closes once the watermark has passed this period
	int64_t late; // 1 if its rows came after period `index` had closed
	int64_t index; // the period that the rows' times lie in
};

// A zeroed one is empty. `recent` caches the last look-up.
struct window_queue {
	gale_table *by_period;
	struct window_queue_entry {
		struct period period;
		void *item;
		void *value; // in by_period
	} * heap, recent;
	size_t count, capacity;
	int64_t last_due; // no item is due later, so a look-up past it can skip the table
};

// The approximate memory used for each item, which the caller charges to the budget.
enum { WINDOW_QUEUE_ITEM_BYTES = 128 };

void window_queue_free(struct window_queue *queue);

// Returns the item of a period, or NULL.
void *window_queue_find(struct window_queue *queue, struct period period);

// Adds the item of a period that has none yet. Returns false if the system is out of memory.
bool window_queue_add(struct window_queue *queue, struct period period, void *item);

// Returns the earliest `due` of any item, or INT64_MAX if there are none.
static inline int64_t window_queue_first_due(const struct window_queue *queue)
{
	return queue->count ? queue->heap[0].period.due : INT64_MAX;
}

// Removes and returns the item with the least `due`, and then the least `index`; NULL if empty.
void *window_queue_take_first(struct window_queue *queue);
