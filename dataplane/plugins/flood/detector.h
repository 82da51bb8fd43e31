// SPDX-License-Identifier: BSD-3-Clause
// The state of `flood_detector`, which is one task. It gathers each second's totals and samples
// (window.c), and judges them once the second is over (judge.c).
#pragma once

#include <gale/prefix.h>
#include <gale/state.h>
#include <gale/table_pool.h>

#include "flood.h"

enum { FLOOD_MARKS = GALE_ROLE_COUNT - GALE_MARK_PARTIAL, FLOOD_TOP = 5 };

struct flood_options {
	struct flood_limits limits;
	gale_list prefixes, except;
	int64_t spread, ipv4_prefix, ipv6_prefix;

	gale_prefix_map *watched, *excepted; // NULL if the list is empty
	gale_ip masks[2]; // of those lengths, for IPv6 and for IPv4
	unsigned samples_input;
};

struct flood_amount {
	uint64_t packets, bytes;
};

struct flood_total {
	struct flood_amount amount;
	uint64_t hosts;
};

struct flood_window {
	int64_t start;
	gale_table *hosts, *prefixes; // flood_total by address; the hosts only if they are busy
	bool incomplete; // memory had no room for some totals
	bool marks[FLOOD_MARKS];
	struct flood_level {
		struct flood_sample *samples;
		size_t count, capacity;
	} levels[FLOOD_LEVELS];
	unsigned lowest_level; // those below it were dropped
	size_t sample_count;
};

// A place in a window's samples or tables. A zeroed one is at the start.
struct flood_cursor {
	unsigned level;
	size_t index;
	gale_table_cursor table;
};

struct flood_row {
	gale_time window;
	gale_ip dst;
	uint64_t pps, bps, hosts;
	gale_text target, kind, sports, dports, sources;
	bool marks[FLOOD_MARKS];
};

enum flood_shortage { SHORT_OF_TOTALS, SHORT_OF_SAMPLES, SHORTAGES };

struct flood_detector {
	gale_task *task;
	const struct flood_options *options;
	// For the open windows. Totals must not crowd out the samples, which stand in for them.
	gale_account account, sample_account;
	gale_table_pool prefix_tables; // of judged windows, for the next
	struct flood_window **windows; // earliest first
	struct flood_window **slots; // the array that `windows` is a part of
	size_t slot_count, window_count, max_samples;
	int64_t watermark;
	struct flood_judge *judge; // of the window that is closing, or NULL
	gale_counter *untracked;
	bool has_warned[SHORTAGES];
	uint64_t late_packets;
	const gale_field *sample_fields[GALE_COUNT(flood_sample_fields)]; // in its input
	struct {
		size_t window;
		unsigned part;
		struct flood_cursor cursor;
	} saving;
};

// Counts something that had no room, and warns the first time.
void flood_note_shortage(struct flood_detector *detector, enum flood_shortage what);

// Finds or opens a window. Returns NULL if there is no room for it.
struct flood_window *window_at(struct flood_detector *detector, int64_t start);
struct flood_window *window_take_first(struct flood_detector *detector);
void window_add_sample(struct flood_detector *detector, struct flood_window *window,
		       const struct flood_sample *sample);
// Adds up to a batch of totals to one of its tables, and returns false if some had no room.
bool window_add_totals(struct flood_window *window, gale_table *table, const gale_ip *addresses,
		       const struct flood_total *totals, unsigned count);
const struct flood_sample *window_next_sample(const struct flood_window *window,
					      struct flood_cursor *cursor);
// Frees some of it, and returns true once it is gone.
bool window_dismantle(struct flood_detector *detector, struct flood_window *window);

static inline gale_prefix flood_prefix_of(const struct flood_options *options, const gale_ip *ip)
{
	const bool is4 = gale_ip_is4(ip);
	gale_prefix prefix = { *ip, is4 ? options->ipv4_prefix : options->ipv6_prefix };
	for (size_t i = 0; i < sizeof *ip; i++)
		prefix.ip.bytes[i] &= options->masks[is4].bytes[i];
	return prefix;
}

// Whether this much traffic could be an attack of any kind.
static inline bool flood_is_busy(const struct flood_limits *limits, struct flood_amount amount)
{
	const double packets = (double)amount.packets, bytes = (double)amount.bytes;
	return packets >= limits->syns || packets >= limits->packets ||
	       bytes >= limits->reflected_bytes || bytes >= limits->bytes;
}

// The judge takes over the window. judge_step returns true once it has emitted a row for each
// attack and freed both, and false if it had to yield first. judge_cancel frees them at once.
struct flood_judge *judge_new(struct flood_detector *detector, struct flood_window *window);
bool judge_step(struct flood_judge *judge);
void judge_cancel(struct flood_judge *judge);

void flood_keep_state(struct flood_detector *detector); // from prepare
