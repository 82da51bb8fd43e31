// SPDX-License-Identifier: BSD-3-Clause
// A test rig that feeds events into real topologies, and collects their output as lines of text.
#pragma once

#include <stdatomic.h>

#include <gale/gale.h>

struct event {
	gale_time time;
	uint64_t behind;
	gale_ip address;
	gale_text word;
	uint32_t size;
	uint16_t port;
	uint8_t small;
	int32_t delta;
	double real;
	gale_text other;
};

struct lines {
	char **items;
	size_t count;
};

// The spout's tasks take turns to play this many events, each turn with its own message id.
enum { RIG_TURN = 50 };

struct rig {
	const struct event *events;
	size_t count;
	unsigned lcores; // also the number of spout tasks; 1 by default
	int64_t lateness;
	bool tracked, live;
	bool uses_behind; // events carry `behind`, and the spout's watermarks lag at random
	bool no_event_time;
	unsigned rebalance_to; // if set, the first bolt gets this many tasks halfway through
	// After the events, the spout advances to this time and waits for this many rows.
	int64_t linger_at;
	size_t linger_for;

	gale_topology *topology;
	const char *last; // the component to subscribe to
	int64_t *watermarks; // the watermark before each turn
	atomic_uint *acks; // how often each turn was acked
	atomic_size_t rows_out, counted; // `counted` sums the output field `count`
	atomic_size_t events_acked;
	atomic_uint halfway; // how many spout tasks are waiting for the rebalance
	atomic_bool rebalanced;
	atomic_bool acked_early, failed, out_of_time;
	struct lines output; // a line for each row, with spaces between its fields
	char *error;
};

void rig_begin(struct rig *rig);

// Adds a bolt after the last. Options are "name=value" or "name.key=value", with ; between.
void rig_add(struct rig *rig, const char *type, const char *options);

// False, with `error` set, if the topology was refused or the run failed.
bool rig_run(struct rig *rig);
void rig_free(struct rig *rig);

// Returns the watermark at the time when an event arrives.
int64_t rig_watermark(const struct rig *rig, size_t event);

// One of a few texts of many lengths, the first of them empty.
gale_text rig_word(unsigned number);

void lines_add(struct lines *lines, const char *format, ...) GALE_PRINTF(2, 3);
void lines_sort(struct lines *lines);
void lines_free(struct lines *lines);
// Asserts that they are the same, in order.
void lines_expect(const struct lines *found, const struct lines *expected, const char *context);
