// SPDX-License-Identifier: BSD-3-Clause
// Follows a device's clock.
#include "dataplane/port/device_clock.h"

// A tick is measured over this long, which averages out a reading's noise but still follows drift.
#define BASELINE (10 * GALE_SECOND)

bool device_clock_follow(struct device_clock *clock, struct clock_reading reading)
{
	bool advanced = clock->base.monotonic != 0 && reading.ticks > clock->latest.ticks;
	int64_t span = reading.monotonic - clock->base.monotonic;
	if (advanced && (span >= GALE_SECOND || clock->tick_ns == 0))
		clock->tick_ns = (double)span / (double)(reading.ticks - clock->base.ticks);
	if (!advanced || span >= BASELINE)
		clock->base = reading;
	clock->latest = reading;
	return clock->tick_ns > 0;
}
