// SPDX-License-Identifier: BSD-3-Clause
// Copies values between rows and states. The work is done one column of a burst at a time, so that
// each inner loop does one operation on one kind of value, whatever the user asked for.
#pragma once

#include <gale/buffer.h>
#include <gale/table.h>

#include "plan.h"
#include "wide_fold.h"

// The most rows handled at once, chosen so that they and their states stay in the L1 and L2 caches.
enum { BURST = 256 };

// The offset of a field that a row does not have, or that nobody reads.
#define ABSENT UINT32_MAX

// A table's key is the `by` fields without padding. A text or bytes field is stored as its 32-bit
// size, and its bytes follow the last field. If it is the only field, its bytes are the key.
struct key_layout {
	struct key_part {
		const char *name;
		uint32_t offset, size;
		bool view;
	} parts[MAX_KEYS];
	unsigned count, views;
	uint32_t size;
};

// The offsets, in the rows of one schema, of the fields that an aggregate reads or writes.
struct row_layout {
	enum row_form { USER_ROWS, PARTIAL_ROWS, RESULT_ROWS } form;
	const gale_schema *schema;
	size_t stride;
	uint32_t keys[MAX_KEYS];
	uint32_t whole_key; // where a row holds the key in the table's format, or ABSENT
	// For a key without views: the runs of its fields that are also neighbours in the row.
	struct key_span {
		uint32_t in_key, in_row, size;
	} spans[MAX_KEYS];
	unsigned span_count;
	uint32_t values[MAX_ACCUMULATORS]; // by accumulator; by result in RESULT_ROWS
	uint16_t pick_columns[MAX_RESULTS * MAX_ARGUMENTS]; // the fields of all picks, in USER_ROWS
	struct wide_fold wide;
	uint32_t time, behind, late, overflow, partial, lossy, reason;
	bool inherits_partial, inherits_lossy; // write_values sets these marks from the input's
	double rate_ns; // the time that a rate is taken over
};

// Orders the key's fields as they are in `input`, so that the key can often be read in place.
void key_layout_init(struct key_layout *key, gale_list names, const gale_schema *input);
// This sets only what the functions on keys need.
void row_layout_init_keys(struct row_layout *layout, const gale_schema *schema,
			  const struct key_layout *key);
void row_layout_init(struct row_layout *layout, enum row_form form, const gale_schema *schema,
		     const struct aggregate_plan *plan, const struct key_layout *key);

// Keys as gale_table_add takes them. keys_read points into the rows, or else copies to `buffer`.
struct key_array {
	const void *first;
	size_t stride;
};

struct key_array keys_read(const struct key_layout *key, const struct row_layout *from,
			   const char *rows, unsigned count, gale_buffer *buffer);

// Writes the keys of states into rows. If `table` is NULL, it writes zeros and empty views.
void keys_write(const struct key_layout *key, const gale_table *table, void *const *states,
		unsigned count, const struct row_layout *to, char *rows);

void keys_copy(const struct key_layout *key, const struct row_layout *from, const char *source,
	       unsigned count, const struct row_layout *to, char *rows);

// Adds each row to one accumulator of its state. Returns false if a sum overflowed 64 bits.
bool fold_numbers(const struct accumulator *acc, const struct row_layout *from, const char *column,
		  void *const *states, unsigned count);

// Does the same for a sketch. Returns how many rows were added before the arena ran out of memory.
unsigned fold_sketch(const struct accumulator *acc, const struct row_layout *from, const char *rows,
		     uint32_t offset, void *const *states, unsigned count, gale_arena *arena);

// Adds `times` rows whose numbers are all zero to a state. The arena must not refuse memory.
void fold_zeros(const struct aggregate_plan *plan, void *state, uint64_t times, gale_arena *arena);

// Writes accumulators to partial rows, or results to result rows. Views point into the states.
void write_values(const struct aggregate_plan *plan, void *const *states, unsigned count,
		  const struct row_layout *to, char *rows);

// Writes the results of no rows: 0, an empty text, or NaN for a double that is not a sum or a rate.
void write_empty_results(const struct aggregate_plan *plan, const struct row_layout *to, char *rows,
			 unsigned count);

// Sets a field, unless it is ABSENT, to one value in all rows.
void write_constant(const struct row_layout *to, uint32_t offset, const void *value, size_t size,
		    char *rows, unsigned count);

// After write_values: sets the marks partial and lossy, or leaves them as the input had them.
void write_marks(const struct row_layout *to, bool partial, bool lossy, char *rows, unsigned count);

// Runs `action(size)` with a kind's size as a constant, so that memcpy compiles to a move or two.
// clang-format off
#define WITH_SIZE(size, action)                                                                    \
	switch (size) {                                                                            \
	case 1: action(1); break;                                                                  \
	case 2: action(2); break;                                                                  \
	case 4: action(4); break;                                                                  \
	case 6: action(6); break;                                                                  \
	case 8: action(8); break;                                                                  \
	default: action(16); break;                                                                \
	}
// clang-format on
