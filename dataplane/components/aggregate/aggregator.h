// SPDX-License-Identifier: BSD-3-Clause
// A task of an aggregate, and the groups (states by key) that its windows or records are made of.
#pragma once

#include <gale/gale.h>

#include "layout.h"

struct aggregator;

// Windows (windows.c), which include the whole input, or records (records.c).
struct mode {
	void (*open)(struct aggregator *self);
	void (*close)(struct aggregator *self);
	bool (*add)(struct aggregator *self, const char *rows,
		    unsigned count); // false after an abort
	bool (*advance)(struct aggregator *self); // the watermark has moved: is there work?
	bool (*work)(struct aggregator *self); // emits what is due; true once that is all out
	bool (*is_behind)(const struct aggregator *self); // with what was due at `earlier`
	void (*migrate)(struct aggregator *self);
};

extern const struct mode windows_mode, records_mode;

struct aggregator {
	gale_task *task;
	const struct plan *plan;
	const struct mode *mode;
	union {
		struct windows *windows;
		struct records *records;
	};

	struct key_layout key;
	struct row_layout input, partial, output;
	uint32_t state_size; // the plan's cells, and what the mode keeps after them
	bool first_stage;
	bool by_clock; // the input has no event time
	bool tracked;
	bool flushing; // everything is due
	bool sum_went_past;
	int64_t watermark;
	int64_t earlier; // the watermark before it last brought work
	int64_t grain; // the watermark matters at multiples of this

	// Keys are refused before sketches are, so that a flood does not spoil the keys it finds.
	gale_account key_account, sketch_account;
	gale_buffer key_buffer, row_buffer;
	gale_counter *late_rows, *overflow_rows;
};

struct groups {
	gale_table *table; // NULL until there is a key
	gale_account *key_account;
	gale_arena sketches;
	// The state of an aggregate without a key; otherwise of all keys that found no room.
	void *lone;
	bool lone_in_use;
};

struct groups_cursor {
	gale_table_cursor table;
	bool past_lone;
};

// `lone` is room for a zeroed state.
struct groups groups_new(struct aggregator *self, void *lone);

// Finds the states of up to STRIP rows, and adds the rows to them. Both are false after an abort.
// A row whose sketch has no room to grow goes to the lone state after all.
bool groups_find(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		 const char *rows, unsigned count, void **states);
bool groups_fold(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		 const char *rows, unsigned count, void **states);

// Both of those, for any number of rows.
bool groups_add(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		const char *rows, unsigned count);

// Up to `room` more states, and none at the end. The lone one comes last, by itself.
unsigned groups_walk(const struct aggregator *self, const struct groups *groups,
		     struct groups_cursor *cursor, void **states, unsigned room);

// Writes the keys, values and overflow mark of states: of the table, or the lone one by itself.
void groups_write(const struct aggregator *self, const struct groups *groups, void *const *states,
		  unsigned count, const struct row_layout *to, char *rows);

// groups_write, as partial rows that last until the next call.
const char *groups_export(struct aggregator *self, const struct groups *groups, void *const *states,
			  unsigned count);

// In migrate: the task that is to have a state.
struct aggregator *groups_heir(struct aggregator *self, const struct groups *groups, void *state);

// Makes a state's cells empty again.
void groups_reset(const struct aggregator *self, struct groups *groups, void *state);

// As gale_table_dismantle.
bool groups_dismantle(struct groups *groups);

// How many states to write between looks at the clock: a sketch can take microseconds.
static inline unsigned aggregator_stint(const struct aggregator *self)
{
	return self->plan->has_sketches ? 16 : STRIP;
}
