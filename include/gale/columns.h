// SPDX-License-Identifier: BSD-3-Clause
// The fields that a sink writes: those that its user names, or else all, and then the marks.
#pragma once

#include <gale/buffer.h>
#include <gale/option.h>

// In declare: these ask for the named fields and the marks, or refuse the topology at `option`.
// Given no names, gale_use_columns asks for all.
GALE_API bool gale_use_columns(gale_node *node, const char *option, gale_list names);
GALE_API bool gale_use_only_columns(gale_node *node, const char *option, gale_list names);

// In prepare: returns those fields, with their offsets in the input. The caller frees `fields`.
GALE_API gale_schema gale_columns(const gale_task *task, gale_list names);
// The same in declare, after gale_use_columns, when there are no offsets yet.
GALE_API gale_schema gale_offered_columns(const gale_node *node, gale_list names);

// Writes the names of the marks that are true in a row, with spaces between.
GALE_API void gale_format_marks(gale_buffer *out, const gale_schema *columns, const void *row);
