// SPDX-License-Identifier: BSD-3-Clause
// The lcore's side of gale/help.h.
#pragma once

#include "dataplane/runtime/lcore.h"

// Call it after a round without work. Returns true if it has done some for another lcore's task.
bool lcore_help(struct lcore *lcore);
