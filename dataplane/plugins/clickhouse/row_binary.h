// SPDX-License-Identifier: BSD-3-Clause
// Writes a batch's rows in ClickHouse's format RowBinary.
#pragma once

#include "batch.h"
#include "types.h"

struct row_binary_result {
	unsigned rows, left_out;
	// About the first row that was left out: the field that its column cannot hold, and where
	// its value is in the batch.
	unsigned misfit;
	const char *misfit_value;
	const char *dropped_mark; // one that is true in some row and has no column, or NULL
};

enum { REFUSED_ROWS_MAX = 100 };

// The rows that the server has refused, in ascending order. They are numbered from 0, among the
// rows that fit their columns.
struct refused_rows {
	unsigned count, numbers[REFUSED_ROWS_MAX];
};

// There is one conversion for each of the batch's fields. Refused rows are in none of the counts.
struct row_binary_result row_binary_write(gale_buffer *out, const struct batch_view *batch,
					  const struct conversion *conversions,
					  const struct refused_rows *refused);

void row_binary_add_size(gale_buffer *out, uint64_t size);
void row_binary_add_string(gale_buffer *out, const char *text, size_t size);

// Writes a value of a batch as text.
void row_binary_show(gale_buffer *out, const struct conversion *conversion, const char *value);
