// SPDX-License-Identifier: BSD-3-Clause
// What is open for periods of time, to be found by its period and taken as it falls due. Only
// periods with rows are here, so a jump in time costs nothing.
#pragma once

#include <gale/table.h>

// Periods are numbered from the epoch.
struct period {
	int64_t due; // the one that the watermark has to pass
	int64_t late; // 1 if it holds rows that came after their own period had closed
	int64_t index;
};

// Zero-initialise one.
struct agenda {
	gale_table *by_period;
	struct agenda_entry {
		struct period period;
		void *item;
		void *value; // in by_period
	} * heap, recent;
	size_t count, capacity;
	int64_t last_due; // nothing is due later
};

// Roughly what the agenda takes for each item. Its owner charges that to the budget.
enum { AGENDA_ITEM_BYTES = 128 };

void agenda_free(struct agenda *agenda);

// NULL if there is none.
void *agenda_find(struct agenda *agenda, struct period period);

// For a period that has no item yet; false if the system has no memory for it.
bool agenda_add(struct agenda *agenda, struct period period, void *item);

// The first due, and among those the earliest. INT64_MAX when it is empty.
static inline int64_t agenda_first_due(const struct agenda *agenda)
{
	return agenda->count ? agenda->heap[0].period.due : INT64_MAX;
}

// NULL when it is empty.
void *agenda_take_first(struct agenda *agenda);
