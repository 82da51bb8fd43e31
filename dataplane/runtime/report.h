// SPDX-License-Identifier: BSD-3-Clause
// The counters and notes that a task makes. Hold the task's report_lock to walk either list.
#pragma once

#include "dataplane/runtime/task.h"

struct named_counter {
	struct named_counter *next;
	gale_counter_spec spec; // with its own copies of the texts
	char *full_name; // as the component's statistics show it, such as port.eth0.dropped
	char *unit, *cause; // NULL unless it counts loss
	OWN_CACHE_LINE gale_counter counter;
};

struct note {
	struct note *next;
	char *name, *text;
	// The note "reload" also has the number of reloads under way, and the engine's count of
	// reloads when the last one failed, or 0 if it did not.
	unsigned under_way, failed_at;
};

// Returns whether one of the task's reloads is still under way. If the last has failed since the
// engine's count of reloads reached `number`, this sets *failure to a message on the heap.
bool reports_reloading(gale_task *task, unsigned number, char **failure);

// Moves the totals of a task that a rebalance has replaced to one of the new tasks.
void reports_transfer(gale_task *task, gale_task *successor);
void reports_free(gale_task *task);
