// SPDX-License-Identifier: BSD-3-Clause
// What join, dedupe, delta and sort share: each key's rows, given to the operator in order of time.
//
// A row waits in its key's queue until the watermark has passed it. Each key has one timer, for its
// first waiting row or for the operator's next deadline, and timers fire in order. The operator
// thus sees the same events in the same order however its input was batched or spread over tasks.
// All of this belongs to one task, whose state begins with a struct keyed.
#pragma once

#include <gale/timers.h>

#include "format.h"
#include "queue.h"

enum { MARKS = GALE_ROLE_COUNT - GALE_MARK_LATE, MOST_STREAMS = 2 };
#define MARK(role) (1U << ((role)-GALE_MARK_LATE))

enum { ORDER_TIME, ORDER_ARRIVAL };
#define ORDER_CHOICES GALE_CHOICES("time", "arrival")

// An operator's options begin with this.
struct keyed_options {
	gale_list by[SIDES];
	int64_t within;
	int order;

	unsigned sides;
	bool forgets; // `within` was given
	bool by_clock; // it goes by the wall clock, since the input has no event time
	bool ties_by_arrival;
	const char *meaning; // of its state, for checkpoints
};

struct keyed_entry {
	gale_timer timer;
	int64_t last; // if `remembered`: the place in time of the row that is remembered
	uint32_t arrivals;
	bool remembered; // by dedupe or delta
	struct kept_list lists[]; // the operator's, and then the queue if rows are sorted
};

struct keyed;

struct keyed_ops {
	unsigned lists;
	unsigned marks_apart; // a row with one of these takes no part
	const char *advice; // for when the budget is used up
	// Emits what a row brings about when its turn has come. If that is much, it returns false
	// and is called again. `entry` is NULL for a row that takes no part, because of its marks
	// or because it did not fit in memory.
	bool (*visit)(struct keyed *self, struct keyed_entry *entry, struct kept_row *row);
	// Then puts the row on one of the operator's lists, or releases it.
	void (*keep)(struct keyed *self, struct keyed_entry *entry, struct kept_row *row);
	// Gives the time at which `expire` is next needed, or returns false.
	bool (*deadline)(const struct keyed *self, const struct keyed_entry *entry, int64_t *time);
	// Does a little of what is due then. All rows up to and including that time have been kept.
	void (*expire)(struct keyed *self, struct keyed_entry *entry);
	// Optional: the watermark of its output, once it has dealt with everything before `time`.
	int64_t (*promise)(const struct keyed *self, int64_t time);
};

struct keyed_input {
	const gale_schema *schema;
	const gale_field *time, *behind, *marks[MARKS];
	gale_field *key, *packed_key; // the fields of the key in an input row and in a packed one
	struct row_format format;
};

struct keyed {
	gale_task *task;
	const struct keyed_options *options;
	const struct keyed_ops *ops;
	struct keyed_input inputs[SIDES];
	unsigned sides;
	struct key_format key;
	struct queue_order order;
	bool sorts, tracked;

	gale_account account;
	gale_arena arena;
	gale_table *table;
	gale_timers *timers;
	size_t rows; // in the arena

	int64_t watermark;
	int64_t latest; // the last place in time of any row
	bool behind; // timers are due
	size_t most_while_behind; // rows and keys

	// These are valid during one callback.
	gale_out outs[MOST_STREAMS];
	unsigned streams;
	struct kept_row *released; // emitted rows may still point into these
	gale_anchor incoming_anchor;
	struct kept_row *incoming; // a row of the current batch, whose views are not copied

	// Where a save goes on: after these rows, with the next key.
	gale_buffer unsaved;
	gale_table_cursor saving;
	gale_schema saved_keys; // of dedupe's store

	const gale_field *behind_out, *marks_out[MARKS];
	gale_counter *late, *overflow, *kept_rows, *kept_keys;
};

// keyed_declare.c

// Uses an input's event time, marks and how far behind its rows are.
void keyed_declare_input(gale_node *node, unsigned side);
// Adds a field with a role to a passthrough stream, unless the left input has that role.
bool keyed_declare_role(gale_node *node, unsigned stream, gale_field field);
extern const gale_field keyed_overflow_mark;
// Whether a field is the user's data, and not only there for the engine.
bool keyed_is_column(const gale_field *field);
// All that dedupe and delta declare alike, with a passthrough stream for each name.
bool keyed_declare_single(gale_node *node, struct keyed_options *options, bool prefers_arrival,
			  gale_list streams);
// Spells a duration exactly, for the meaning of the state.
const char *keyed_duration_text(gale_node *node, int64_t ns);

// stores.c

void keyed_add_stores(struct keyed *self);

// keyed.c

// The left format gets every field that is in use, and the right one only its key. The operator
// adds what else it needs, and then calls keyed_start.
void keyed_prepare(gale_task *task, const struct keyed_options *options,
		   const struct keyed_ops *ops, unsigned streams);
// If the output field `name` is in use, packs `origin` and adds the copy from one to the other.
void keyed_copy_field(struct keyed *self, unsigned side, const char *origin, const char *name,
		      struct format_copies *copies);
void keyed_start(struct keyed *self);

void keyed_cleanup(gale_task *task);
unsigned keyed_execute(gale_task *task, const void *rows, unsigned count);
void keyed_watermark(gale_task *task, gale_time time);
gale_step keyed_resume(gale_task *task);
void keyed_tick(gale_task *task);
gale_step keyed_flush(gale_task *task);

#define KEYED_CALLBACKS                                                                            \
	.execute = keyed_execute, .watermark = keyed_watermark, .resume = keyed_resume,            \
	.tick = keyed_tick, .flush = keyed_flush

// Returns an anchor to a row, and to another unless that is NULL.
gale_anchor keyed_anchor(struct keyed *self, const struct kept_row *row,
			 const struct kept_row *other);
// Emits a row that has the fields of a left row and these marks.
char *keyed_emit(struct keyed *self, unsigned stream, const struct kept_row *row,
		 gale_anchor anchor, unsigned marks);
// Copies a packed row and its views to the arena. Returns NULL if it does not fit.
struct kept_row *keyed_copy(struct keyed *self, const struct kept_header *packed);
// Acks a row that is on no list, and frees it at the end of the callback.
void keyed_release(struct keyed *self, struct kept_row *row);
// The `keep` of an operator that has no lists.
void keyed_keep_nothing(struct keyed *self, struct keyed_entry *entry, struct kept_row *row);
// Sets a key's timer, or removes the key if nothing is left of it.
void keyed_schedule(struct keyed *self, struct keyed_entry *entry);

static inline struct kept_list *keyed_queue(const struct keyed *self, struct keyed_entry *entry)
{
	return &entry->lists[self->ops->lists];
}

// dedupe and delta remember a key for `within` after a row.
bool keyed_remembers(const struct keyed *self, const struct keyed_entry *entry,
		     const struct kept_row *row);
bool keyed_forgets_at(const struct keyed *self, const struct keyed_entry *entry, int64_t *time);
