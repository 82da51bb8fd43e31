// SPDX-License-Identifier: BSD-3-Clause
// A spout and a bolt that tests steer through a struct, and helpers to run them.
#pragma once

#include <stdatomic.h>
#include <unistd.h>

#include <gale/gale.h>

#include "control/worker/worker.h"

enum { PROBE_TASKS = 8 };

struct number {
	uint64_t value, key;
};

// Each task emits 0 to count - 1, with key = value % keys, and with its value as id if tracked.
struct feed {
	uint64_t count, keys;
	bool tracked;
	bool stays; // open after the last one, until stopped
	bool replays; // from inside fail
	atomic_uint_fast64_t emitted, acked, failed;
	atomic_uint opens, closes, activations, deactivations;
	_Atomic int64_t failed_after; // from the first emit
	gale_failure why;
};

// Passes on what `execute` takes, or everything. It checks the order from each sender.
struct probe {
	unsigned (*execute)(gale_task *task, const struct number *rows, unsigned count);
	void (*tick)(gale_task *task);
	uint64_t copies; // extra ones of each row
	atomic_uint_fast64_t seen, sum, disorder, seen_by[PROBE_TASKS];
	atomic_uint ticks, flushes, cleanups;
	atomic_bool gate; // for the test's own use
};

// A probe task's state.
struct probe_state {
	gale_hold hold;
	int64_t since;
	uint64_t next[64]; // by sender
};

extern const gale_type feed_type, probe_type;

// With this many lcores, on whatever CPUs there are.
gale_topology *topology_on(unsigned lcores);
gale_node *add_feed(gale_topology *topology, const char *name, struct feed *feed);
gale_node *add_probe(gale_topology *topology, const char *name, struct probe *probe,
		     const char *source);
int nth_cpu(unsigned index); // going round

// Runs to the end and frees the topology. Returns the error, good until the next call, or NULL.
const char *run_to_end(gale_topology *topology);
const char *finish(gale_topology *topology, gale_worker *worker);

// Waits up to a minute; returns whether it came true.
#define EVENTUALLY(condition)                                                                      \
	({                                                                                         \
		const int64_t deadline_ = gale_clock() + 60 * GALE_SECOND;                         \
		bool true_;                                                                        \
		while (!(true_ = (condition)) && gale_clock() < deadline_)                         \
			usleep(200);                                                               \
		true_;                                                                             \
	})
