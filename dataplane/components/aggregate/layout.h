// SPDX-License-Identifier: BSD-3-Clause
// Moving between rows and states, a column of a batch at a time: each loop then does one thing to
// one kind of value, whatever the user asked for.
#pragma once

#include <gale/buffer.h>
#include <gale/table.h>

#include "plan.h"

// The rows handled at once, so that they and their states stay in the nearest caches.
enum { STRIP = 256 };

// The offset of a field that a row does not have, or that nobody reads.
#define ABSENT UINT32_MAX

// A table's key: the `by` fields without padding. A view lies there as its size, with its bytes
// after all the fields, unless it is the only one.
struct key_layout {
	struct key_part {
		uint32_t offset, size;
		bool view;
	} parts[MOST_KEYS];
	unsigned count, views;
	uint32_t size;
};

// Where the things that an aggregate reads or writes lie in the rows of one schema.
struct row_layout {
	enum row_form { USER_ROWS, PARTIAL_ROWS, RESULT_ROWS } form;
	const gale_schema *schema;
	size_t stride;
	uint32_t keys[MOST_KEYS];
	uint32_t whole_key; // where the table's key lies as it is, or ABSENT
	uint32_t values[3 * MOST_RESULTS + 1]; // for each cell; for each result in RESULT_ROWS
	uint32_t time, behind, late, overflow, reason;
};

// The key takes the order of the fields in `input`, where it can then often be read in place.
void key_layout_init(struct key_layout *key, const struct plan *plan, const gale_schema *input);
void row_layout_init(struct row_layout *layout, enum row_form form, const gale_schema *schema,
		     const struct plan *plan, const struct key_layout *key);

// What gale_table_add takes: the keys in place, or gathered in `buffer`.
struct keys {
	const void *first;
	size_t stride;
};

struct keys keys_read(const struct key_layout *key, const struct row_layout *from, const char *rows,
		      unsigned count, gale_buffer *buffer);

// Writes the keys of a table's values; without a table, one of zeros and empty views.
void keys_write(const struct key_layout *key, const gale_table *table, void *const *states,
		unsigned count, const struct row_layout *to, char *rows);

void keys_copy(const struct key_layout *key, const struct row_layout *from, const char *source,
	       unsigned count, const struct row_layout *to, char *rows);

// Adds rows to one cell of their states. False if a sum went past 64 bits.
bool fold_numbers(const struct cell *cell, const struct row_layout *from, const char *column,
		  void *const *states, unsigned count);

// Returns how many rows it added before the arena refused one.
unsigned fold_sketch(const struct cell *cell, const struct row_layout *from, const char *rows,
		     uint32_t offset, void *const *states, unsigned count, gale_arena *arena);

// Writes the cells of partial rows, or the results. Views are good while the states stay unchanged.
void write_values(const struct plan *plan, void *const *states, unsigned count,
		  const struct row_layout *to, char *rows);

// Sets a field, unless it is ABSENT, to one value in all rows.
void write_constant(const struct row_layout *to, uint32_t offset, const void *value, size_t size,
		    char *rows, unsigned count);

// Runs `action(size)` with the size of a kind as a constant, so that memcpy is a move or two.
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
