// SPDX-License-Identifier: BSD-3-Clause
// How far time has come in a sequence of frames: the greatest time that two neighbours have both
// reached, so that a lone jump ahead moves nothing. It depends on the sequence alone.
#pragma once

#include <sys/param.h>

#include "dataplane/packet/frame.h"

struct packet_clock {
	int64_t reached, previous;
};

static inline void packet_clock_see(struct packet_clock *clock, int64_t time)
{
	int64_t both = MIN(time, clock->previous);
	clock->reached = MAX(clock->reached, both);
	clock->previous = time;
}

static inline struct packet_clock packet_clock_after(struct packet_clock clock,
						     const struct frame *frames, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		packet_clock_see(&clock, frames[i].time);
	return clock;
}
