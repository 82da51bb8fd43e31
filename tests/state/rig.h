// SPDX-License-Identifier: BSD-3-Clause
// Plays events into real topologies, and collects what comes out as lines of text.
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
	unsigned lcores; // and tasks of the spout; 1 by default
	int64_t lateness;
	bool tracked, live;
	bool uses_behind; // and its watermarks lag by chance
	bool no_event_time;
	unsigned rebalance_to; // the first bolt's tasks, from halfway on
	// After the events, the spout advances to this time and waits for this many rows.
	int64_t linger_at;
	size_t linger_for;

	gale_topology *topology;
	const char *last; // the component to subscribe to
	int64_t *watermarks; // before each turn
	atomic_uint *acks; // of each turn
	atomic_size_t rows_out, counted; // `counted` sums the output field `count`
	atomic_size_t events_acked;
	atomic_uint halfway; // tasks of the spout that wait there
	atomic_bool rebalanced;
	atomic_bool acked_early, failed, out_of_time;
	struct lines output; // fields, with a space between
	char *error;
};

void rig_begin(struct rig *rig);

// Adds a bolt after the last. Options are "name=value" or "name.key=value", with ; between.
void rig_add(struct rig *rig, const char *type, const char *options);

// False, with `error` set, if the topology was refused or the run failed.
bool rig_run(struct rig *rig);
void rig_free(struct rig *rig);

// The watermark that an event arrives behind.
int64_t rig_watermark(const struct rig *rig, size_t event);

// One of a few texts of many lengths, the first of them empty.
gale_text rig_word(unsigned number);

void lines_add(struct lines *lines, const char *format, ...) GALE_PRINTF(2, 3);
void lines_sort(struct lines *lines);
void lines_free(struct lines *lines);
// Asserts that they are the same, in order.
void lines_expect(const struct lines *found, const struct lines *expected, const char *context);
