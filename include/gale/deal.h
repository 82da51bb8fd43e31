// SPDX-License-Identifier: BSD-3-Clause
// Deals a list of sources to a spout's tasks: item i goes to task i modulo the number of tasks.
#pragma once

#include <gale/option.h>

// In declare: runs one task unless the user says otherwise, and refuses the topology at `option` if
// a task would be left with nothing.
GALE_API bool gale_declare_deal(gale_node *node, const char *option, gale_list all);

// In open: this task's items, which point into `all`. False, after gale_abort, if there are none.
GALE_API bool gale_deal(gale_task *task, gale_list all, gale_list *hand);
GALE_API void gale_hand_free(gale_list *hand);

// For a list that changes while the topology runs, where one removal would shift every later index:
// whether this task gets an item, by a hash of it that is the same on every machine.
GALE_API bool gale_dealt_by_name(const gale_task *task, const char *item);
