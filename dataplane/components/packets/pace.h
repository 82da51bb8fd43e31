// SPDX-License-Identifier: BSD-3-Clause
// Plays captures at a fixed rate, or at a multiple of their own pace. Each frame is due at a time
// that follows from the start, so that a frame which is late does not delay those after it.
#pragma once

#include <gale/capture.h>

struct packets_pacer {
	double rate; // frames a nanosecond, or 0
	double speed; // or 0
	int64_t from; // the schedule starts with the first frame of this time or later
	bool exact; // each frame is emitted at its own time, for which the task spins

	int64_t began; // 0 until the first frame; resetting it starts the schedule afresh
	uint64_t played; // frames since then
	int64_t origin, reached; // the stamp that was due at `began`, and the latest so far
	int64_t announced; // the stamp after the last long wait that the user was told of
};

// Returns how many of the chunk's next `count` frames are due. If none is, it sets the task's
// timer.
uint32_t pacer_take(struct packets_pacer *pacer, gale_task *task, const gale_chunk *chunk,
		    uint32_t count);
