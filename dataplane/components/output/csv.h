// SPDX-License-Identifier: BSD-3-Clause
// Rows as CSV (RFC 4180, with LF). The marks share a last column, "mark".
#pragma once

#include <gale/buffer.h>

// Adds the header line if `row` is NULL. For a terminal, control characters are spelled out.
void csv_add_line(gale_buffer *out, const gale_schema *columns, bool terminal, const void *row);
