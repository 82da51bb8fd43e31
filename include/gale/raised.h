// SPDX-License-Identifier: BSD-3-Clause
// A bolt that raises alerts tells the web page which of them stand now. Its output cannot do that:
// the page sees only a sample of it, and nothing of the run before a restart.
#pragma once

#include <gale/schema.h>

enum { GALE_RAISED_SHOWN = 100 }; // more rows than this from one task are of no use to a reader

// Replaces what the task has shown so far with copies of these rows, which stand for `total` raised
// alerts. Call it from a callback, a few times a second at most. The names of the fields must last
// as long as the topology.
GALE_API void gale_show_raised(gale_task *task, const gale_schema *schema, const void *rows,
			       unsigned count, uint64_t total);
