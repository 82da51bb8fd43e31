// SPDX-License-Identifier: BSD-3-Clause
// Copies selected rows from a producer's layout into a consumer's.
#pragma once

#include "dataplane/runtime/edge.h"

// Copies the first `size` bytes of each row.
void gather_span(const struct selection *rows, size_t from_step, char *to, size_t to_step,
		 size_t size);
void gather_rows(const struct subscription *subscription, const struct selection *rows, char *into);

// Copies the bytes that the rows' views point at into the arena, until it holds `limit` bytes.
// Returns how many rows were done, at least one.
unsigned gather_views(const struct subscription *subscription, char *rows, unsigned count,
		      struct arena *arena, size_t limit);
// The same, and faster, for views that are followed by their padding.
unsigned gather_padded_views(const struct subscription *subscription, char *rows, unsigned count,
			     struct arena *arena, size_t limit);

static inline struct selection selection_slice(const struct selection *rows, unsigned first,
					       unsigned count, size_t row_size)
{
	const size_t skipped = rows->picks ? 0 : first;
	return (struct selection){ rows->rows + skipped * row_size,
				   rows->anchors ? rows->anchors + skipped : NULL,
				   rows->picks ? rows->picks + first : NULL, count, rows->padded };
}
