// SPDX-License-Identifier: BSD-3-Clause
// A task's named counters and notes.
#pragma once

#include "dataplane/runtime/task.h"

// Adds all that a replaced task has counted to its heir, so that a component's totals stay exact.
void reports_bequeath(gale_task *task, gale_task *heir);
void reports_free(gale_task *task);
