// SPDX-License-Identifier: BSD-3-Clause
// A load test from one port to another. One topology makes UDP frames, sends them with `transmit`,
// reads them with `packets` and counts them. The caller's thread runs trials on it.
#pragma once

#include <hwloc/bitmap.h>

#include <gale/topology.h>

#include "control/observe/snapshot.h"

enum { LOAD_MIN_SIZE = 64, LOAD_MAX_SIZE = 9216, LOAD_MAX_TRIALS = 16, LOAD_MAX_RECEIVERS = 16 };

struct load_settings {
	const char *send, *receive; // ports
	uint32_t size; // of a frame, with its FCS
	int64_t duration; // of a trial
	hwloc_const_bitmap_t cores; // the first sends; the others receive, or the first does too
};

// What one receiving task saw of a trial. The time is from making a frame to counting it.
struct load_latency {
	int cpu;
	struct snapshot_histogram ns;
};

struct load_trial {
	double target; // frames a second; 0 for as fast as the port takes them
	double rate; // as reached
	uint64_t sent, received;
	struct load_latency cores[LOAD_MAX_RECEIVERS];
	unsigned core_count;
};

struct load_result {
	struct load_trial trials[LOAD_MAX_TRIALS]; // the first is at a low rate
	unsigned count;
	const struct load_trial *best; // the fastest without loss, or NULL
	bool finished; // the search was not interrupted
};

struct load_test;

// A CPU of each of the first five cores that this process may use, to be freed.
hwloc_bitmap_t load_default_cores(void);

// Adds the components to a topology, which must be freed before the test is.
struct load_test *load_test_new(gale_topology *topology, struct load_settings settings);
void load_test_free(struct load_test *test);

// Searches for the highest rate without loss, as in RFC 2544, while the topology runs. It ends
// early if the worker stops, or if nothing arrives at the low rate. Each trial is passed to `show`.
void load_test_search(struct load_test *test, gale_worker *worker, struct load_result *result,
		      void (*show)(const struct load_trial *trial));

static inline uint64_t load_lost(const struct load_trial *trial)
{
	return trial->sent > trial->received ? trial->sent - trial->received : 0;
}
