// SPDX-License-Identifier: BSD-3-Clause
// Notices that the whole process was paused, by SIGSTOP, a debugger, or a frozen cgroup or virtual
// machine. An lcore cannot tell that from a callback that blocks. The observer's thread can: its
// timer fires late, although it did not wait for a CPU. A zeroed watch has seen nothing.
#pragma once

#include "dataplane/runtime/lcore.h"

struct pause_watch {
	int64_t waiting_since; // when the thread last returned to its event loop, or 0
	int64_t run_delay; // how long it had waited for a CPU, in all, by then
	gale_time from, to; // the last pause lay between these
	int64_t last_ns, total_ns; // of that pause, and of all; each at least this long
};

// The thread calls these as it returns to its event loop, and as it leaves it. Its timer has this
// period. The second returns true if there was a pause between the two.
void pause_watch_wait(struct pause_watch *watch);
bool pause_watch_wake(struct pause_watch *watch, int64_t period);

// Whether the last pause is what an lcore has recorded as this stall.
bool pause_explains(const struct pause_watch *watch, const struct stall *stall);
