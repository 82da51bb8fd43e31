// SPDX-License-Identifier: BSD-3-Clause
// The first rows of a table, kept while the rest are only counted.
#pragma once

#include <gale/gale.h>

struct ranking {
	const gale_schema *input, *columns;
	const gale_field *sort; // greatest first, ties by the columns; NULL for order of arrival
	size_t limit; // 0 keeps all

	void **rows;
	size_t count;
	uint64_t seen;
	bool full; // rows[limit - 1] is the row to beat
};

// Returns the bytes of memory that this took, if the limit does not bound them.
size_t ranking_add(struct ranking *ranking, const void *row);
void ranking_finish(struct ranking *ranking); // sorts `rows` and cuts them to the limit
void ranking_clear(struct ranking *ranking);
