// SPDX-License-Identifier: BSD-3-Clause
// Rows as CSV (RFC 4180, with LF). The marks share a last column, "mark".
#pragma once

#include <gale/buffer.h>

void csv_header(gale_buffer *out, const gale_schema *columns, bool terminal);
void csv_rows(gale_buffer *out, const gale_schema *columns, bool terminal, const void *rows,
	      size_t count);
