// SPDX-License-Identifier: BSD-3-Clause
// The rows that are kept for one key: plain lists, and a queue that sorts them by time.
#pragma once

#include <gale/ack.h>
#include <gale/prefetch.h>

enum { LEFT, RIGHT, SIDES }; // dedupe and delta have only a left input

// The start of a packed row (format.h). Checkpoints hold it as it is, so a change needs a new
// version of the store.
struct kept_header {
	int64_t time; // its event time
	int64_t at; // its place in the order: its time or, if it is late, the watermark as it came
	uint32_t sequence; // how many rows of its key came before it; this may wrap
	uint8_t side;
	uint8_t marks; // a bit for each, from GALE_MARK_LATE
	enum __attribute__((packed)) { ROW_KEPT, ROW_IN_QUEUE, ROW_IN_HEAP } place;
	bool matched;
};

// The packed fields follow the header, and then the bytes of their views.
struct kept_row {
	struct kept_row *next; // in a list, or the left child in a heap
	union {
		struct kept_row *previous; // in a list, unless it is the first
		struct kept_row *right; // in a heap
	};
	gale_hold hold;
	struct kept_header header;
};

struct kept_list {
	struct kept_row *first, *last;
	union {
		struct kept_row *heap; // in a queue: the rows that came far out of order
		struct kept_row *cursor; // in a join's list: where an interrupted scan goes on
	};
};

// A prefetch does not fault, so the row may be NULL.
static inline void row_prefetch(const struct kept_row *row)
{
	gale_prefetch(row, 2 * (size_t)GALE_CACHE_LINE);
}

static inline void list_append(struct kept_list *list, struct kept_row *row)
{
	row->next = NULL;
	row->previous = list->last;
	*(list->first ? &list->last->next : &list->first) = row;
	list->last = row;
}

static inline struct kept_row *list_pop(struct kept_list *list)
{
	struct kept_row *row = list->first;
	list->first = row->next;
	if (list->first)
		row_prefetch(list->first->next);
	return row;
}

// Rows with equal times are ordered by their values, which `formats` describes for each side. With
// `by_arrival`, they keep the order in which they came instead.
struct queue_order {
	const gale_schema *formats[SIDES];
	bool by_arrival;
};

void queue_push(const struct queue_order *order, struct kept_list *queue, struct kept_row *row);
struct kept_row *queue_first(const struct queue_order *order, const struct kept_list *queue);
// Removes the row that queue_first has just returned.
void queue_remove(const struct queue_order *order, struct kept_list *queue, struct kept_row *first);
