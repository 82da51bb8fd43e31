// SPDX-License-Identifier: BSD-3-Clause
// What parse remembers about each file or device. Their lines are interleaved in any order, so only
// an origin's own stamps can tell its year, or show that time has stepped back.
#pragma once

#include <gale/gale.h>
#include <gale/table.h>
#include <gale/time.h>
#include <gale/time_reader.h>

#include "parse.h"

struct parse_origin {
	gale_event_clock clock;
	// For a partition: the gale_clock of its last line in this run, and that line's field with
	// GALE_ROLE_NEXT.
	int64_t heard_at;
	gale_time next;
	gale_time_reader times[]; // one for each field, of any kind
};

struct parse_origins {
	const struct parse_options *options;
	struct parse_origin *current;
	struct parse_origin *unnamed; // for input without origins, or if the budget has no room
	gale_table *named; // NULL for input without origins
	gale_table_cursor eviction;
	gale_time others; // the greatest watermark that an origin had when another took its turn
	gale_event_clock leader; // that origin's clock, as it was then
	bool has_start; // the gap before the first line has been dealt with
	bool loaded; // from another task, so a second one's must be combined with it
	gale_table_cursor saving;

	// For partitions.
	gale_time published; // the watermark, which may be behind `others`
	int64_t heard_at,
		woke_at; // the gale_clock of the last line, and of the first after a silence
};

void origins_prepare(struct parse_origins *origins, gale_task *task, bool named);
void origins_keep(struct parse_origins *origins, gale_task *task); // origins_store.c
void origins_free(struct parse_origins *origins);

// Makes an origin the current one. The name must be padded, as input views are.
void origins_select(struct parse_origins *origins, gale_text name);

// The same, without making it current. It is the unnamed one if there is no room.
struct parse_origin *origins_find(struct parse_origins *origins, gale_text name);

// For partitions: notes that lines have come, before they are parsed.
void origins_hear(struct parse_origins *origins, int64_t now);

void origins_publish(struct parse_origins *origins, gale_task *task); // after each batch

// Passes on the step back that the current origin's clock has just seen at `time`.
void origins_step(struct parse_origins *origins, gale_task *task, gale_time time);

// Moves the watermark on without a line. Lines before that time are then late.
void origins_advance(struct parse_origins *origins, gale_task *task, gale_time time);

void origins_finish(const struct parse_origins *origins, gale_task *task);

// A line of the current origin is late if it is before this time.
static inline gale_time origins_watermark(const struct parse_origins *origins)
{
	const gale_time own = gale_event_clock_watermark(&origins->current->clock);
	const gale_time common =
		origins->options->partitioned ? origins->published : origins->others;
	return own.ns > common.ns ? own : common;
}
