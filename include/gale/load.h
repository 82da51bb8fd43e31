// SPDX-License-Identifier: BSD-3-Clause
// For a component that loads a file in `declare`, so that `gale check` finds what is wrong with it.
// There is no task yet to reserve memory for, or to warn through.
#pragma once

#include <gale/arena.h>

// Returns an account without a task, whose limit is the memory budget. In `setup`, reserve what it
// has used.
GALE_API gale_account gale_node_account(const gale_node *node);

// Prints a warning that names the component.
GALE_API void gale_node_warn(const gale_node *node, const char *format, ...) GALE_PRINTF(2, 3);
