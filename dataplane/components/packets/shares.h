// SPDX-License-Identifier: BSD-3-Clause
// Divides the frames of captures among the tasks of `packets` by two-way flow, for a bolt with
// GALE_FLOW_ORDERED. Each task then emits its flows in order, to the bolt's task on its own lcore,
// and no payload is copied.
//
// A fragment's flow is known only from the fragments before it. So every task resolves every
// fragment, and keeps those that turn out to be its own.
#pragma once

#include <gale/packet.h>
#include <gale/task.h>

// The `divide` callback of gale_capture_settings.
void shares_divide(gale_task *task, const gale_frame *frames, uint32_t count, uint16_t *owners);

enum { SHARES_PICK_MAX = 512 };

// Of up to SHARES_PICK_MAX frames, copies those that the task must decode, and returns how many
// they are. With `fragments`, those include all fragments.
uint32_t shares_pick(const gale_task *task, const gale_frame *frames, const uint16_t *owners,
		     uint32_t count, bool fragments, gale_frame *picked);

// Whether a fragment that has been resolved is this task's.
bool shares_owns(const gale_task *task, const gale_flow_key *key);
