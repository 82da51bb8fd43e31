// SPDX-License-Identifier: BSD-3-Clause
// A grouping decides which of a bolt's tasks get each row. To write your own, fill in a
// gale_grouping. Each sending task has its own state, and calls `choose` on its lcore once a batch.
#pragma once

#include <gale/option.h>
#include <gale/schema.h>

typedef struct gale_choices gale_choices;

typedef struct {
	const char *name;
	size_t state_size;
	// `fields` are those named in the subscription; if there are none, any field may be read.
	// Returns false if the grouping cannot work with them.
	bool (*prepare)(void *state, const gale_schema *schema, gale_list fields, unsigned targets);
	void (*choose)(void *state, const void *rows, unsigned count, gale_choices *choices);
} gale_grouping;

// Sends a row to the target with this index. A row may go to any number of targets; choose the
// rows in ascending order.
GALE_API void gale_choose(gale_choices *choices, unsigned row, unsigned target);

#define GALE_EXPORT_GROUPING(grouping)                                                             \
	__attribute__((constructor)) static void gale_export_##grouping(void)                      \
	{                                                                                          \
		gale_register_grouping(GALE_ABI, &(grouping));                                     \
	}

GALE_API void gale_register_grouping(unsigned abi, const gale_grouping *grouping);
