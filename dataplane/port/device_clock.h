// SPDX-License-Identifier: BSD-3-Clause
// Turns a device's timestamps, which count ticks of its own, into the time of day.
#pragma once

#include <gale/base.h>

// The device's clock and the host's two clocks, read at the same moment.
struct clock_reading {
	uint64_t ticks;
	int64_t monotonic, time_of_day;
};

struct device_clock {
	struct clock_reading latest;
	struct clock_reading base; // the tick's length is measured from here
	double tick_ns;
};

// Zero-initialise the clock, and give it readings at least some milliseconds apart. False until
// the ticks have been seen to advance.
bool device_clock_follow(struct device_clock *clock, struct clock_reading reading);

// A stamp that cannot be right, as after the device was reset, gives `now`.
static inline int64_t device_clock_time(const struct device_clock *clock, uint64_t ticks,
					int64_t now)
{
	double since = (double)(int64_t)(ticks - clock->latest.ticks) * clock->tick_ns;
	double age = (double)(now - clock->latest.time_of_day) - since;
	return age > 0 && age < 60 * GALE_SECOND ? now - (int64_t)age : now;
}
