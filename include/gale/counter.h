// SPDX-License-Identifier: BSD-3-Clause
// Named numbers in the statistics, each summed over the component's tasks. Make a counter in open
// or prepare; asking again gives the same one. One thread at a time may write it, and any may read
// it.
#pragma once

#include <gale/base.h>

typedef struct {
	uint64_t value;
} gale_counter;

typedef struct {
	const char *name;
	// A total only grows, and a rebalance carries it over to the new tasks. A gauge is a level,
	// such as the number of open files, which each task sets for itself.
	enum { GALE_TOTAL, GALE_GAUGE } kind;
	// What it is about, which decides where else the statistics show it
	// (docs/reference/metrics.md).
	enum {
		GALE_OF_COMPONENT,
		GALE_OF_PACKETS, // what became of packets: received, dropped, malformed, ...
		GALE_OF_PORT, // the port that `label` names
	} subject;
	const char *label;
} gale_counter_spec;

GALE_API gale_counter *gale_counter_make(gale_task *task, gale_counter_spec spec);

// Short forms for a total and a gauge of the component. gale_counter_new also takes the names
// packets.TERM and port.LABEL.WHAT, for totals of those subjects.
GALE_API gale_counter *gale_counter_new(gale_task *task, const char *name);

static inline gale_counter *gale_gauge_new(gale_task *task, const char *name)
{
	return gale_counter_make(task, (gale_counter_spec){ name, GALE_GAUGE });
}

static inline void gale_counter_set(gale_counter *counter, uint64_t value)
{
	__atomic_store_n(&counter->value, value, __ATOMIC_RELAXED);
}

static inline uint64_t gale_counter_get(const gale_counter *counter)
{
	return __atomic_load_n(&counter->value, __ATOMIC_RELAXED);
}

static inline void gale_count(gale_counter *counter, uint64_t amount)
{
	gale_counter_set(counter, gale_counter_get(counter) + amount);
}
