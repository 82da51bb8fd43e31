// SPDX-License-Identifier: BSD-3-Clause
// Lets idle lcores do part of one task's work. It is for a bolt that must see all rows in order,
// and so has one task, although most of the work on a row depends on no other row. Only lcores that
// have nothing else to do help, so the bolt must be able to do everything itself.
#pragma once

#include <gale/base.h>

// Set `work` and zero the rest. It must stay where it is until gale_help_close.
typedef struct gale_help {
	// Does a few microseconds of work, or returns false if there is none. Any number of lcores
	// call it at any time, so it may use only memory that the task has published for it, and no
	// function that takes a task. The task must never wait for it, since a helper can lose its
	// CPU.
	bool (*work)(struct gale_help *help);
	uint64_t seen; // private
} gale_help;

// Call it before each batch that is worth sharing. It wakes idle lcores until `most` are calling
// `work`, and returns how many can be expected to, which may be 0.
GALE_API unsigned gale_help_ask(gale_task *task, gale_help *help, unsigned most);

// Call it from cleanup. Once it returns, no lcore is in `work` or will call it again.
GALE_API void gale_help_close(gale_task *task, gale_help *help);
