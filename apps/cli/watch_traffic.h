// SPDX-License-Identifier: BSD-3-Clause
// What `gale watch` has counted: the totals and recent rates of each flow, and of all traffic.
//
// The entries are limited, in three tiers. A flow that has no room of its own loses its client's
// port, which leaves all counts by host and by service exact. If that tier is full too, it keeps
// only the fields that many such flows share, so that a flood still shows its target and a scan its
// source. Nothing is dropped, so the totals stay exact.
//
// An address that a flow loses in this way is itemised: the flow counts a second time, in an entry
// that has only that address. Addresses are far fewer than flows, so each keeps its whole traffic.
//
// The sink's I/O thread adds to it, and the view's thread takes copies.
#pragma once

#include <gale/component.h>

enum watch_unit { WATCH_BYTES, WATCH_PACKETS, WATCH_UNITS };

// The periods of the rates: 2, 10 and 40 seconds.
enum { WATCH_PERIODS = 3, WATCH_HISTORY = 512 };

enum watch_field {
	WATCH_SRC = 1 << 0,
	WATCH_DST = 1 << 1,
	WATCH_SPORT = 1 << 2,
	WATCH_DPORT = 1 << 3,
	WATCH_PROTO = 1 << 4,
	WATCH_ALL_FIELDS = (1 << 5) - 1,
};

struct watch_key {
	gale_ip src, dst;
	uint16_t sport, dport;
	uint8_t proto;
	uint8_t folded; // the watch_field bits that stand for many values; those fields are zero
	uint8_t itemised; // the folded addresses whose traffic is also in entries of their own
	uint8_t only; // in such an entry, WATCH_SRC or WATCH_DST; else 0
};

struct watch_amounts {
	double rate[WATCH_PERIODS][WATCH_UNITS]; // a second
	uint64_t total[WATCH_UNITS];
};

struct watch_flow {
	struct watch_key key;
	struct watch_amounts amounts;
};

struct watch_second {
	uint64_t amount[WATCH_UNITS];
	bool lossy;
};

// The counts at one moment. Zero-initialise one, and free `flows`.
struct watch_counts {
	struct watch_flow *flows;
	size_t flow_count, capacity;
	struct watch_amounts all;
	uint64_t folded_packets; // in the last tier
	double peak[WATCH_UNITS]; // of any second
	struct watch_second history[WATCH_HISTORY]; // the latest whole second is first
	gale_time time; // the end of that second, or 0
	double seconds; // that the counts cover
};

// What the sink passes on.
struct watch_event {
	struct watch_key key;
	int64_t second; // since the epoch
	uint64_t amount[WATCH_UNITS];
	enum {
		WATCH_ROW, // a flow's amounts in that second
		WATCH_TICK, // all seconds before that one are complete
		WATCH_STEP, // time has stepped back
		WATCH_END,
	} kind;
	bool lossy;
};

struct watch_traffic;

// A live input's first and last second are partial, and a capture's are not.
struct watch_traffic *watch_traffic_new(bool live);
void watch_traffic_free(struct watch_traffic *traffic);

// Call it first. Returns how much of the bytes on offer it and its view may come to use.
size_t watch_traffic_begin(struct watch_traffic *traffic, size_t bytes);
void watch_traffic_add(struct watch_traffic *traffic, const struct watch_event *events,
		       size_t count);

// A number that changes whenever another second is complete.
uint64_t watch_traffic_version(const struct watch_traffic *traffic);
void watch_traffic_read(struct watch_traffic *traffic, struct watch_counts *counts);

// The sink. Its argument is the watch_traffic, and its input has each flow's counts of each second.
extern const gale_type *const watch_sink_type;
