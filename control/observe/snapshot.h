// SPDX-License-Identifier: BSD-3-Clause
// A topology's statistics at one moment. JSON, Prometheus, `gale top`, the bottleneck and the tuner
// are all views of this struct. docs/reference/metrics.md defines each member under the same name,
// and members.c says how each is exported and merged.
//
// A snapshot owns all that it points to, so it may outlive its worker and pass to another thread.
// An `int` is an identifier, and is -1 where there is none. Only a text marked so can be NULL.
#pragma once

#include "dataplane/runtime/arena.h"

#define SNAPSHOT_LIST(type)                                                                        \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count;                                                                      \
	}

#define SNAPSHOT_FOREACH(item, list)                                                               \
	for (__typeof__(*(list).items) *item = (list).items;                                       \
	     item && item < (list).items + (list).count; item++)

struct snapshot_packets {
	uint64_t received, malformed, non_ip, filtered, counted, dropped;
};

// Running totals. All kinds of item share this struct, and leave at zero what they do not count.
struct snapshot_counts {
	uint64_t ns; // the time that they cover
	uint64_t tuples; // what `rate` is of
	uint64_t executed, emitted, acked, failed, timed_out, shed, undelivered, batches;
	uint64_t busy_ns, backpressured_ns, preempted_ns, paused_ns, involuntary_switches, stalls;
	uint64_t samples, full_ring_samples, throttled_ns;
	struct snapshot_packets packets;
};

struct snapshot_histogram {
	uint64_t count, sum, p50, p99, p999, max;
	double mean;
};

enum snapshot_span { WHOLE_RUN, LAST_SECOND, LAST_MINUTE, SNAPSHOT_SPANS };

// The counts of one span of time, and the rates, shares and quantiles that follow from them.
struct snapshot_period {
	struct snapshot_counts counts;
	double rate, busy, backpressured, holding_back, throttled, preempted, paused;
	double cycles_per_tuple;
	// The topology, a task and an lcore each have two histograms, named here in that order.
	// A port has only the first.
	union {
		struct snapshot_histogram first, arrival_to_sink_ns, queue_wait_ns, batch_size,
			ring_wait_ns;
	};
	union {
		struct snapshot_histogram second, complete_ns, service_ns, latency_ns;
	};
};

// One second of history: `rate` for the topology, and the rest for an lcore.
struct snapshot_second {
	double rate, busy;
	uint64_t latency_from;
	SNAPSHOT_LIST(uint64_t) latency;
};

struct snapshot_place {
	int lcore, cpu, worker;
	const char *host; // NULL outside a cluster, where there is no `worker` either
};

struct snapshot_counter {
	const char *name;
	uint64_t value;
};

struct snapshot_note {
	const char *name, *text;
};

// What a component has counted with gale_loss_new.
struct snapshot_own_loss {
	const char *cause, *unit;
	uint64_t counts[SNAPSHOT_SPANS];
};

enum loss_kind {
	LOSS_DROPPED,
	LOSS_SHED,
	LOSS_UNDELIVERED,
	LOSS_DECLARED,
	LOSS_TREES,
	LOSS_CLUSTER
};

struct snapshot_loss {
	const char *where, *cause, *unit;
	uint64_t count;
	enum loss_kind kind; // not exported
};

struct snapshot_losses {
	struct snapshot_loss *items;
	size_t count;
};

struct snapshot_component {
	const char *name, *type /* or NULL */, *kind;
	uint64_t parallelism, pending;
	bool rebalanceable;
	SNAPSHOT_LIST(struct snapshot_counter) counters;
	SNAPSHOT_LIST(struct snapshot_note) notes;
	SNAPSHOT_LIST(struct snapshot_own_loss) losses;
	struct snapshot_period period[SNAPSHOT_SPANS];
};

struct snapshot_lcore {
	struct snapshot_place place;
	SNAPSHOT_LIST(const char *) tasks;
	SNAPSHOT_LIST(struct snapshot_second) history;
	struct snapshot_period period[SNAPSHOT_SPANS];
};

struct snapshot_task {
	const char *name, *component;
	struct snapshot_place place; // it has no lcore or CPU while it moves
	double ring_fill;
	uint64_t stuck_ns;
	struct snapshot_period period[SNAPSHOT_SPANS];
};

struct snapshot_edge {
	const char *from, *to, *stream, *grouping, *overflow;
	double ring_fill;
	struct snapshot_period period[SNAPSHOT_SPANS];
};

struct snapshot_port {
	const char *name;
	struct snapshot_place place;
	SNAPSHOT_LIST(struct snapshot_counter) counters;
	struct snapshot_period period[SNAPSHOT_SPANS];
};

struct snapshot_stall {
	const char *time, *task /* or NULL */, *cause;
	struct snapshot_place place;
	uint64_t duration_ns;
};

struct snapshot_cpu {
	int cpu, core, cache, node;
};

struct snapshot_machine {
	const char *host;
	SNAPSHOT_LIST(struct snapshot_cpu) cpus;
};

// What a cluster adds about each of its workers, as far as `gale top` shows it.
struct snapshot_worker {
	int worker;
	const char *machine, *state, *last_error;
	uint64_t restarts;
};

struct snapshot_bottleneck {
	const char *kind, *task /* or NULL */, *summary, *advice;
	int cpu, worker;
	const char *title;
};

struct snapshot_memory {
	uint64_t state, buffers, budget, heap;
};

// All zero for a run that takes none.
struct snapshot_checkpoints {
	uint64_t interval_ns, taken, failed, bytes, duration_ns, age_ns;
};

struct snapshot {
	struct arena arena; // holds the texts and lists
	const char *name, *state, *time, *host /* NULL in a cluster */;
	int version, pid;
	double uptime, seconds;
	bool busy_poll, auto_pin;
	struct snapshot_bottleneck bottleneck;
	struct snapshot_period period[SNAPSHOT_SPANS];
	uint64_t lost; // the sum of `losses`, which are those of the whole run
	struct snapshot_losses losses;
	uint64_t lost_workers, lost_tuples; // of a cluster
	struct snapshot_memory memory;
	struct snapshot_checkpoints checkpoints;
	SNAPSHOT_LIST(struct snapshot_counter) packets; // the six terms, and any of a plugin's own
	SNAPSHOT_LIST(struct snapshot_second) history;
	SNAPSHOT_LIST(struct snapshot_component) components;
	SNAPSHOT_LIST(struct snapshot_lcore) lcores;
	SNAPSHOT_LIST(struct snapshot_task) tasks;
	SNAPSHOT_LIST(struct snapshot_edge) edges;
	SNAPSHOT_LIST(struct snapshot_port) ports;
	SNAPSHOT_LIST(struct snapshot_stall) stalls;
	SNAPSHOT_LIST(struct snapshot_machine) machines;
	SNAPSHOT_LIST(struct snapshot_worker) workers;
};

void snapshot_free(struct snapshot *snapshot); // accepts NULL

// The item of that name, or NULL, in a list whose items begin with `name`.
#define SNAPSHOT_FIND(list, name)                                                                  \
	((__typeof__((list).items))snapshot_find(&(list), sizeof(*(list).items), name))
void *snapshot_find(const void *list, size_t item_size, const char *name);

// The rest is for the code that builds a snapshot.

// Returns a new, zeroed item. Pointers to the list's earlier items are no longer valid.
#define SNAPSHOT_APPEND(snapshot, list)                                                            \
	((__typeof__((list).items))snapshot_append(snapshot, &(list), sizeof(*(list).items)))
void *snapshot_append(struct snapshot *snapshot, void *list, size_t item_size);
const char *snapshot_text(struct snapshot *snapshot, const char *format, ...) GALE_PRINTF(2, 3);

// Sorts the stalls, adds up the losses and gives the verdict. Call it once all else is filled in.
void snapshot_analyse(struct snapshot *snapshot);
