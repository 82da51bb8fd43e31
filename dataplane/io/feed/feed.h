// SPDX-License-Identifier: BSD-3-Clause
// What the two sides of a feed share. A parcel belongs to the task from when it is received until
// it is sent back; when stopping, the task no longer runs and all belong to the thread.
#pragma once

#include <sys/queue.h>

#include <gale/feed.h>
#include <gale/gale.h>

#include "dataplane/io/slots.h"

// A record that failed.
struct replay {
	STAILQ_ENTRY(replay) link;
	struct parcel *parcel;
	int64_t due;
	uint32_t failures;
};

STAILQ_HEAD(replays, replay);

struct parcel {
	gale_parcel public;
	TAILQ_ENTRY(parcel) outstanding;
	struct parcel *next; // in a chain on its way back
	uint8_t *fates; // of each record, unless it is lean
	struct replay *replays; // of each record, from the first failure on
	size_t cost;
	unsigned emitted, settled;
	uint32_t slot;
	bool last; // it is empty, and marks the end of input
	size_t origin_size;
	char origin[];
};

// Queue n holds the records that wait FIRST_DELAY << n, so that each is in order of time. The last
// queue holds those with one attempt left.
enum { DELAY_STEPS = 10, LAST_CHANCE = DELAY_STEPS };

enum { BURST_MIN = 8 };

struct feed_task_side {
	struct slots parcels;
	struct parcel *in_hand, *finished;
	struct replays replays[LAST_CHANCE + 1];
	size_t replay_count;
	const struct replay *on_trial;
	unsigned burst; // the most trees to start in one turn
	unsigned awaited; // lean parcels that are being read again
	bool ended;
	gale_counter *replayed, *rejected;
};

struct feed_thread_side {
	gale_io *io;
	TAILQ_HEAD(, parcel) outstanding;
	struct parcel *unsent; // the first of `outstanding` that the ring has not taken
	struct parcel *returned;
	size_t held, reserved, limit;
	bool starved;
};

struct gale_feed {
	gale_task *task;
	gale_io *io;
	gale_feed_settings settings;
	bool active; // written by the task, which then signals the thread
	struct feed_task_side lcore;
	char apart[64];
	struct feed_thread_side thread;
};
