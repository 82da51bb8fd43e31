// SPDX-License-Identifier: BSD-3-Clause
// A pick keeps some fields of the one row that comes first in an order: for first, last, min_by and
// max_by, and for the min or max of a text or an address. Rows are compared by the ordering fields
// and then by the other kept fields, so the winner does not depend on the order of arrival.
//
// The kept fields are encoded as bytes: the order_score of the first, then each value or the size
// of each view, then the bytes of the views. That is also their form in a partial row.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

struct pick {
	struct pick_field {
		const char *name;
		gale_kind kind;
		uint32_t offset; // in the encoding
		uint32_t size; // of its value; 0 for a view
	} * fields;
	unsigned count; // the ordering fields come first
	uint32_t size; // of the encoding, without the bytes of views
	bool least; // the least row wins, and not the greatest
	bool has_views; // the encoding is then stored in an arena, and not in the state itself
};

// Finds or adds a field, and returns its index. `fields` must have room for it.
unsigned pick_add_field(struct pick *pick, const gale_field *field);

// The size of a pick's state. A zeroed state has no row.
size_t pick_state_size(const struct pick *pick);

// These offer `count` rows to the picks that lie at `offset` in their states. For pick_rows,
// `columns` has the offset of each field in a row; for pick_merge, `column` has encodings. They
// return how many rows were offered before the arena ran out of memory.
unsigned pick_rows(const struct pick *pick, const uint16_t *columns, const char *rows,
		   size_t stride, void *const *states, size_t offset, unsigned count,
		   gale_arena *arena);
unsigned pick_merge(const struct pick *pick, const char *column, size_t stride, void *const *states,
		    size_t offset, unsigned count, gale_arena *arena);

// Starts to fetch the encodings of picks with views, so that their cache misses overlap.
void pick_prefetch(void *const *states, size_t offset, unsigned count);

// Returns the encoding, which is empty if there is no row.
gale_bytes pick_bytes(const struct pick *pick, const void *state);

// Copies one field of an encoding that is not empty to `value`. A view points into the encoding.
void pick_read(const struct pick *pick, const uint8_t *encoding, unsigned field, void *value);

void pick_clear(const struct pick *pick, void *state, gale_arena *arena);
