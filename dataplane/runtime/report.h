// SPDX-License-Identifier: BSD-3-Clause
// The counters and notes that a task makes. Hold the task's report_lock to walk either list.
#pragma once

#include "dataplane/runtime/task.h"

struct named_counter {
	struct named_counter *next;
	gale_counter_spec spec; // with its own copies of the texts
	char *full_name; // as the component's statistics show it, such as port.eth0.dropped
	OWN_CACHE_LINE gale_counter counter;
};

struct note {
	struct note *next;
	char *name, *text;
};

// Moves the totals of a task that a rebalance has replaced to one of the new tasks.
void reports_transfer(gale_task *task, gale_task *successor);
void reports_free(gale_task *task);
