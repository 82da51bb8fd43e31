// SPDX-License-Identifier: BSD-3-Clause
// Finds pauses of the process from the delay of a timer.
#include "control/observe/pause.h"

#include <stdlib.h>
#include <string.h>

#include "dataplane/base/sysfs.h"

#define SHORTEST_PAUSE (50 * GALE_MILLISECOND)

// The second field of the calling thread's schedstat.
static int64_t read_run_delay(void)
{
	const struct sysfs_line line = sysfs_read("/proc/thread-self/schedstat");
	return strtoll(strchrnul(line.text, ' '), NULL, 10);
}

void pause_watch_wait(struct pause_watch *watch)
{
	watch->waiting_since = gale_clock();
	watch->run_delay = read_run_delay();
}

bool pause_watch_wake(struct pause_watch *watch, int64_t period)
{
	const int64_t waited = watch->waiting_since ? gale_clock() - watch->waiting_since : 0;
	if (waited - period < SHORTEST_PAUSE)
		return false;
	const int64_t paused = waited - period - (read_run_delay() - watch->run_delay);
	if (paused < SHORTEST_PAUSE)
		return false;
	watch->to = gale_now();
	watch->from.ns = watch->to.ns - waited;
	watch->last_ns = paused;
	watch->total_ns += paused;
	return true;
}

// A callback that took much longer than the pause has a fault of its own.
bool pause_explains(const struct pause_watch *watch, const struct stall *stall)
{
	return stall->at.ns < watch->to.ns && stall->at.ns + stall->ns > watch->from.ns &&
	       stall->ns >= watch->last_ns / 2 && stall->ns <= 2 * (watch->to.ns - watch->from.ns);
}
