// SPDX-License-Identifier: BSD-3-Clause
// A tap copies some of a stream's rows for the observer, and never makes an lcore wait.
//
// The observer opens a tap by giving it credit, in bytes. Each task of the component spends that on
// copies of the batches that it emits, and pushes them on a lock-free list. Without credit a batch
// costs one load, so an observer that is absent or stuck costs neither time nor memory.
//
// Taps belong to the engine and not to tasks, so a move or a rebalance does not disturb them.
#pragma once

#include <stdatomic.h>

#include "dataplane/base/memory.h"
#include "dataplane/runtime/graph.h"

struct engine;
struct gale_stream;

enum { TAP_VIEW_MAX = 64 << 10 }; // a longer text or bytes value is cut

// Consecutive rows of one task, followed by the bytes of their views. Release it with free().
struct tap_batch {
	struct tap_batch *next;
	size_t bytes; // all that it occupies
	unsigned count;
	bool cut; // a value was longer than TAP_VIEW_MAX
	bool spent_credit; // so the rows that follow it may have been missed
	_Alignas(8) char rows[];
};

struct tap {
	OWN_CACHE_LINE _Atomic int64_t credit;
	_Atomic(struct tap_batch *) newest; // tap_rows releases it, and tap_take acquires it
	const gale_schema *schema;
};

// What a task last gave to gale_show_raised.
struct tap_raised {
	gale_schema schema;
	uint64_t total;
	struct tap_batch *batch;
	gale_field fields[];
};

void taps_init(struct engine *engine);
void taps_destroy(struct engine *engine);

// For anything but one of the component's declared streams, this gives a tap that never opens.
struct tap *tap_of(const struct engine *engine, const struct component *component,
		   const struct output *output);

static inline bool tap_is_open(const struct tap *tap)
{
	return __builtin_expect(atomic_load_explicit(&tap->credit, memory_order_relaxed) > 0, 0);
}

void tap_rows(struct tap *tap, const char *rows, unsigned count); // on an lcore

// The rest is for the observer.

static inline void tap_set_credit(struct tap *tap, int64_t bytes)
{
	// An unchanged credit is not stored, so that the lcores keep the line in their caches.
	if (atomic_load_explicit(&tap->credit, memory_order_relaxed) != bytes)
		atomic_store_explicit(&tap->credit, bytes, memory_order_relaxed);
}

struct tap_batch *tap_take(struct tap *tap); // the list of all batches so far, oldest first

// Borrows a task's raised alerts, or gets NULL. Hold shape_lock until they have been returned.
struct tap_raised *tap_borrow_raised(gale_task *task);
void tap_return_raised(gale_task *task, struct tap_raised *raised);
void tap_raised_free(struct tap_raised *raised); // accepts NULL
