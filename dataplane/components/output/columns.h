// SPDX-License-Identifier: BSD-3-Clause
// Choosing the fields that a sink writes.
#pragma once

#include <gale/buffer.h>
#include <gale/gale.h>

// In declare: these ask for the named fields and the marks. Given no names, columns_use asks for
// all.
bool columns_use_only(gale_node *node, const char *option, gale_list names);
bool columns_use(gale_node *node, const char *option, gale_list names);

// In prepare: returns those fields, with their offsets in the input. The caller frees `fields`.
gale_schema columns_of(const gale_task *task, gale_list names);

// The names of the marks that are true in a row, with spaces between.
void format_marks(gale_buffer *out, const gale_schema *columns, const void *row);
