// SPDX-License-Identifier: BSD-3-Clause
// Moves the event clock over whole chunks of frames.
#pragma once

#include <gale/capture.h>

// Makes the chunk for the frames that come next in the input, and moves the clock past them.
gale_chunk chunk_make(const gale_frame *frames, uint32_t count, int64_t shift,
		      gale_event_clock *clock);

// The same for stamps that never fall, of which it seldom needs to read more than three.
gale_chunk chunk_make_ascending(const gale_frame *frames, uint32_t count, gale_event_clock *clock);

// Returns a saved clock with the lateness of a new one.
gale_event_clock chunk_restore_clock(gale_event_clock saved, const gale_event_clock *fresh);

// What a chunk last did to the clock. Zero-initialise it.
struct chunk_effect {
	bool known, on_time;
	struct chunk_position {
		int64_t reached, previous; // less the chunk's shift
	} before, after;
};

// Like chunk_make, for frames that are played again and again with different shifts. If they find
// the clock where they found it the last time, this does not look at them.
gale_chunk chunk_repeat(const gale_frame *frames, uint32_t count, int64_t shift,
			gale_event_clock *clock, struct chunk_effect *effect);
