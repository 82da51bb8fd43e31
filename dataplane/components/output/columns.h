// SPDX-License-Identifier: BSD-3-Clause
// Choosing the fields that a sink writes, and keeping rows beyond their callback.
#pragma once

#include <gale/buffer.h>
#include <gale/gale.h>

// In declare: these ask for the named fields and the marks; the second for all if none is named.
bool columns_use_only(gale_node *node, const char *option, gale_list names);
bool columns_use(gale_node *node, const char *option, gale_list names);

// In prepare: those fields, at their offsets in the input. Free `fields`.
gale_schema columns_of(const gale_task *task, gale_list names);

// The rows with their text and bytes in one block, to free(); *size is its size.
void *rows_copy(const gale_schema *schema, const void *rows, size_t count, size_t *size);

// The names of the marks that are true in a row, with spaces between.
void format_marks(gale_buffer *out, const gale_schema *columns, const void *row);
