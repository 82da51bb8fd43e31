// SPDX-License-Identifier: BSD-3-Clause
// Deals a list of sources to a spout's tasks: item i goes to task i modulo the number of tasks.
#pragma once

#include <gale/option.h>

// In declare: runs one task unless the user says otherwise, and refuses the topology at `option` if
// a task would be left with nothing.
GALE_API bool gale_declare_deal(gale_node *node, const char *option, gale_list all);

// In the declare of a GALE_REPLICATED spout whose tasks share these files or folders, and read them
// so many times: runs fewer tasks if the input is small, unless the user has chosen the cores.
// Where gale_order_matters, only the first of its tasks may emit, so that nothing has to be merged.
GALE_API void gale_declare_files(gale_node *node, gale_list paths, int64_t passes);

// In declare: about how many rows a second of event time the spout upstream has, if that reads a
// capture of moderate size and the user has not chosen the cores; otherwise 0. It is a guess from
// the capture's start, so use it only to choose a number of tasks.
GALE_API double gale_offered_rate(const gale_node *node);

// In open: gives this task's share, whose items point into `all`. Free it with gale_hand_free.
// False, after gale_abort, if the share is empty.
GALE_API bool gale_deal(gale_task *task, gale_list all, gale_list *share);
GALE_API void gale_hand_free(gale_list *share);

// Whether this task gets an item, by its gale_stable_hash. Use it for a list that changes while the
// topology runs, where one removal would shift every later index.
GALE_API bool gale_dealt_by_name(const gale_task *task, const char *item);

// In migrate: the new task that gets an item. That goes by its place if it is in `all`, and
// otherwise by its name.
GALE_API gale_task *gale_dealt_heir(gale_task *task, gale_list all, const char *item);

// A hash that is the same on every machine and in every release, so it may be stored. It is FNV-1a,
// with the high bits folded into the low ones so that a remainder of it is well spread.
static inline uint64_t gale_stable_hash(const void *data, size_t size)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
	return hash ^ hash >> 32;
}
