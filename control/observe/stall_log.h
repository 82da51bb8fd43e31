// SPDX-License-Identifier: BSD-3-Clause
// The longest stalls of a run. A plain list of the longest would fill with the stalls of one task,
// or with old ones, and hide the rest. So entries are grouped by the task or CPU at fault, and by
// whether they are from the last minute, and a full log drops the shortest of its largest group.
// A zeroed log is empty.
#pragma once

#include "dataplane/runtime/lcore.h"

enum { STALL_LOG_SIZE = 32 };

struct logged_stall {
	struct stall stall;
	int cpu;
	const struct component *component; // with `index`, it names the task, which may be gone
	unsigned index;
};

struct stall_log {
	struct logged_stall entries[STALL_LOG_SIZE + 1];
	unsigned count;
};

void stall_log_add(struct stall_log *log, const struct logged_stall *entry);
