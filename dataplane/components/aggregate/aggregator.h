// SPDX-License-Identifier: BSD-3-Clause
// The state of one aggregate task, and `struct groups`, which maps keys to their states. Each pane
// of a window has one such map, and all records share one. Only the task's callbacks use them.
#pragma once

#include <gale/gale.h>
#include <gale/state.h>
#include <gale/table_pool.h>

#include "layout.h"

struct aggregator;

// The two ways to cut the input: windows.c (the whole input counts as one window) and records.c.
struct aggregate_mode {
	void (*open)(struct aggregator *self); // it also registers the mode's stores
	void (*close)(struct aggregator *self);
	bool (*add)(struct aggregator *self, const char *rows, unsigned count); // false if aborted
	bool (*advance)(struct aggregator *self); // true if the new watermark makes something due
	bool (*work)(struct aggregator *self); // emits what is due; true once it has finished
	bool (*is_behind)(const struct aggregator *self); // work due at previous_watermark remains
	void (*restart)(struct aggregator *self); // after a flush, when time has stepped back
};

extern const struct aggregate_mode windows_mode, records_mode;

// A state is exported as one partial row, and one more for each further piece of its multisets.
struct groups_cursor {
	gale_table_cursor table;
	bool past_keyless;
	void *exporting; // the state whose further pieces come next, or NULL
	unsigned next_acc;
	const struct multiset_node *rest; // of the accumulator before next_acc
};

struct aggregator {
	gale_task *task;
	const struct aggregate_plan *plan;
	const struct aggregate_mode *mode;
	union {
		struct windows *windows;
		struct records *records;
	};

	struct key_layout key;
	struct row_layout input, partial, output;
	struct row_layout
		prefixed; // partial rows that are saved after some bytes of the mode's own
	gale_schema prefixed_schema;
	struct groups_cursor save_cursor;
	uint32_t state_size; // the accumulators, plus the mode's own data after them
	bool first_stage;
	bool by_clock; // the input has no event time, so the wall clock is used
	bool tracked;
	bool flushing; // a flush is under way, so everything is due
	bool stepping; // that flush is for a step back of the wall clock
	bool sum_overflowed;
	bool has_rows, has_loaded_watermark;
	int64_t watermark;
	int64_t first_time; // with by_clock: the earliest time that it has had
	int64_t clock_read_at; // with by_clock: the gale_clock at which the watermark was read
	int64_t down_since; // without event time: when the restored state was saved; else INT64_MAX
	int64_t previous_watermark; // its value before the last advance that made work
	int64_t resolution; // work falls due only at multiples of this many nanoseconds

	// With separate accounts, a flood of new keys cannot stop existing keys' sketches growing.
	gale_account key_account, sketch_account;
	gale_buffer key_buffer, row_buffer;
	void *empty_state; // stays zero
	gale_counter *late_rows, *overflow_rows;
};

bool aggregator_advance(struct aggregator *self, gale_time time); // true if that makes work
void aggregator_restart(struct aggregator *self); // on a new timeline, after a step back

void aggregator_keep_progress(struct aggregator *self);
// Completes a store of partial rows, which follow its opaque bytes if it has any, and keeps it.
void aggregator_keep(struct aggregator *self, gale_store store);
void aggregator_set_loading(struct aggregator *self, bool loading); // around each load of states

void wall_clock_report_downtime(struct aggregator *self); // call it before any window closes
bool wall_clock_follow(struct aggregator *self); // true if that makes work
void wall_clock_poll(struct aggregator *self); // follows it, and sets a timer for the next time
void wall_clock_finish_step(struct aggregator *self); // once `stepping` has closed all windows

struct groups {
	gale_table *table; // NULL until the first key is added
	gale_account *key_account;
	gale_table_pool *pool; // that its table comes from and returns to, or NULL
	gale_arena sketches;
	// The only state if there is no key. Otherwise it collects the keys that overflowed memory.
	void *keyless;
	bool keyless_in_use;
};

// `keyless` points to zeroed memory for one state.
struct groups groups_new(struct aggregator *self, void *keyless);

// groups_find looks up the states of up to BURST rows, and groups_fold adds the rows to them. A row
// whose key or sketch does not fit goes to the keyless state. Both return false if the run aborted.
bool groups_find(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		 const char *rows, unsigned count, void **states);
bool groups_fold(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		 const char *rows, unsigned count, void **states);

// Calls both of those, for any number of rows.
bool groups_add(struct aggregator *self, struct groups *groups, const struct row_layout *from,
		const char *rows, unsigned count);

// Returns up to `room` more states, or 0 at the end. The keyless state comes last, by itself.
unsigned groups_walk(const struct aggregator *self, const struct groups *groups,
		     struct groups_cursor *cursor, void **states, unsigned room);

// Writes the keys, values and overflow mark of states that one groups_walk returned.
void groups_write(const struct aggregator *self, const struct groups *groups, void *const *states,
		  unsigned count, const struct row_layout *to, char *rows);

// Writes up to `room` more partial rows, and stores the state of each in `states`. Returns their
// number, or 0 at the end.
unsigned groups_export_some(const struct aggregator *self, const struct groups *groups,
			    struct groups_cursor *cursor, const struct row_layout *to, char *rows,
			    void **states, unsigned room);

// Empties a state's accumulators.
void groups_reset(const struct aggregator *self, struct groups *groups, void *state);

// Frees a few megabytes at most, and returns true once everything is freed or back in its pool.
bool groups_dismantle(struct groups *groups);

static inline size_t table_key_size(const struct key_layout *key)
{
	return key->views ? GALE_TEXT_KEY : key->size;
}

// How many states to handle between checks of the clock. One sketch can take microseconds.
static inline unsigned aggregator_step(const struct aggregator *self)
{
	return self->plan->has_sketches ? 16 : BURST;
}
