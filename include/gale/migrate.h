// SPDX-License-Identifier: BSD-3-Clause
// A rebalance replaces a bolt's tasks, and these functions let its `migrate` callback move state to
// the new tasks, which the names call heirs. The lcores are paused and the new tasks prepared, so
// the old task may write to their gale_state. It is cleaned up afterwards, without a flush.
#pragma once

#include <gale/ack.h>

GALE_API unsigned gale_heir_count(const gale_task *task);
GALE_API gale_task *gale_heir(gale_task *task, unsigned index);

// Returns the new task that would receive this input row. Only the row's key fields are read.
GALE_API gale_task *gale_heir_of(gale_task *task, const void *row);

// Adds the rows of `hold` to `into`, a hold of the new task. The old task's own holds are acked
// once migrate has returned.
GALE_API void gale_bequeath(gale_task *task, gale_hold hold, gale_task *heir, gale_hold *into);
