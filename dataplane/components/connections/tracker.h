// SPDX-License-Identifier: BSD-3-Clause
// One task's table of connections. A packet that finds its connection overdue ends it and begins
// the next, so the rows depend only on the input. Timers end those that get no further packet.
#pragma once

#include <stdatomic.h>

#include <gale/counter.h>
#include <gale/emit.h>
#include <gale/table.h>

#include "input.h"
#include "row.h"

struct tracker_options {
	int64_t tcp_idle, udp_idle, interim;
	unsigned first_log; // the first stream of the protocols; set by declare
};

struct tracker_shared {
	atomic_bool warned_of_table, warned_of_payload; // they guard nothing else
};

struct tracker {
	gale_task *task;
	struct connections_input input;
	int64_t timeouts[TIMEOUT_COUNT], interim;
	int64_t watermark;

	gale_table *table;
	gale_timers *timers;
	gale_account account; // of those two
	gale_account details; // of names and troubles, which a full table must leave room for
	gale_arena troubles;
	struct protocols *protocols;
	bool inspects; // some field or stream needs payload
	const gale_field *early_fragments; // of the input, or NULL if it is not carried

	struct connection_writer writer;
	gale_out out; // between tracker_begin and tracker_end

	gale_table_cursor eviction_cursor, flush_cursor;
	// Until this time, a packet may belong to a connection that was ended for lack of memory.
	int64_t evicted_until;
	gale_counter *open, *begun, *evicted, *unanalysed;
};

// Returns false after gale_abort. Call tracker_close in either case.
bool tracker_open(struct tracker *tracker, gale_task *task);
void tracker_close(struct tracker *tracker);

// The functions below emit, and must be called between these two.
void tracker_begin(struct tracker *tracker);
void tracker_end(struct tracker *tracker);

// Returns false after gale_abort.
bool tracker_add(struct tracker *tracker, const char *rows, unsigned count);

// Each call of the next two deals with at most this many connections.
enum { TRACKER_STEP = 32 };

// Fires some of the timers that the watermark has passed. Returns true once none is left.
bool tracker_expire(struct tracker *tracker);

// Ends some of the open connections. Returns true once all have been. Unless `goes_on` is set,
// their entries are left for tracker_close, and the tracker can take no more packets.
bool tracker_end_all(struct tracker *tracker, bool goes_on);
