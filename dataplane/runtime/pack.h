// SPDX-License-Identifier: BSD-3-Clause
// Rows as they leave the process: their bytes with the views' pointers zeroed, and then what the
// views pointed at, one field after another.
#pragma once

#include "dataplane/runtime/graph.h"

// The layout of rows, as far as packing needs it.
struct packed_layout {
	size_t row_size;
	const uint32_t *views; // offsets
	unsigned view_count;
};

static inline struct packed_layout packed_layout_of(const struct subscription *subscription)
{
	return (struct packed_layout){ subscription->delivered.size, subscription->views,
				       subscription->view_count };
}

size_t pack_views_size(struct packed_layout layout, const char *rows, unsigned count);

// Copies the views of `rows` to `bytes`, and zeroes their pointers in `copy`, which may be `rows`
// and need not be aligned.
void pack_views(struct packed_layout layout, const char *rows, unsigned count, char *copy,
		char *bytes);

// Points the views of the rows into `bytes`. Returns NULL, or what is wrong with them.
const char *unpack_views(struct packed_layout layout, char *rows, unsigned count, const char *bytes,
			 size_t size);
