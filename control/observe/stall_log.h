// SPDX-License-Identifier: BSD-3-Clause
// The worst stalls of a run. A plain top list would fill with one noisy neighbour, or with the
// first hour, and hide all else. So a full log gives up the shortest stall of whichever culprit has
// most entries, and counts those of the last minute apart. A zeroed log is empty.
#pragma once

#include "dataplane/runtime/lcore.h"

enum { STALL_LOG_SIZE = 32 };

struct logged_stall {
	struct stall stall;
	int cpu;
	const struct component *component; // with `index`, the task; it may be gone by now
	unsigned index;
};

struct stall_log {
	struct logged_stall entries[STALL_LOG_SIZE + 1];
	unsigned count;
};

void stall_log_add(struct stall_log *log, const struct logged_stall *entry);
