// SPDX-License-Identifier: BSD-3-Clause
// Draws rows in aligned columns.
#pragma once

#include <gale/buffer.h>

struct grid {
	const gale_schema *columns;
	bool human; // rounded units and short times, for a terminal

	size_t widths[GALE_MAX_FIELDS + 1]; // they only grow; the marks come last
	char date[sizeof "2000-01-01"]; // of the times shown without one
	gale_buffer cell;
};

// With a `window` field, its value goes into a caption instead of a column. Unless `heading` is
// set, the names of the columns are repeated only if these have changed.
void grid_draw(struct grid *grid, gale_buffer *out, void *const *rows, size_t count,
	       const gale_field *window, bool heading);
