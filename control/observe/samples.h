// SPDX-License-Identifier: BSD-3-Clause
// Keeps the latest rows that the engine's taps have copied (runtime/tap.h). A stream that leads to
// a sink is always sampled, so that a page has results as soon as it opens. Any other is sampled
// only while somebody peeks at it.
#pragma once

#include <jansson.h>

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/tap.h"

// The latest batches of one stream. They are numbered in order, from 0.
struct stream_sample {
	struct tap_batch *oldest, *newest;
	uint64_t first, end; // the number of the oldest, and that of the next to come
	size_t bytes;
	bool is_result;
	int64_t wanted_until; // a gale_clock
};

// Any thread may use it while it holds the lock.
struct samples {
	struct engine *engine;
	pthread_mutex_t lock;
	struct stream_sample **streams; // by component index and stream
};

// These three take the lock themselves.
void samples_init(struct samples *samples, struct engine *engine);
void samples_destroy(struct samples *samples);
void samples_renew(struct samples *samples); // SAMPLES_PER_SECOND times a second

// Brings a stream's sample up to date, and has it sampled for the next seconds.
const struct stream_sample *samples_read(struct samples *samples, const struct component *component,
					 unsigned stream);

// Whether it is a bolt of the user's that no other component reads from.
bool component_is_sink(const struct graph *graph, const struct component *component);

// Describes the fields that are in use, as [{name, kind, role?, mark?, nanoseconds?}].
json_t *samples_describe(const gale_schema *schema);
