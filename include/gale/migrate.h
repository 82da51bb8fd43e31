// SPDX-License-Identifier: BSD-3-Clause
// For a bolt's migrate callback. The lcores are parked and the new tasks are prepared, so the old
// task may write to their gale_state. It is cleaned up afterwards, without a flush.
#pragma once

#include <gale/ack.h>

GALE_API unsigned gale_heir_count(const gale_task *task);
GALE_API gale_task *gale_heir(gale_task *task, unsigned index);

// The new task that will get this input row, of which only the key fields are read.
GALE_API gale_task *gale_heir_of(gale_task *task, const void *row);

// Makes `into`, a hold of the heir, also keep what `hold` keeps. The old task's holds are acked
// once migrate has returned.
GALE_API void gale_bequeath(gale_task *task, gale_hold hold, gale_task *heir, gale_hold *into);
