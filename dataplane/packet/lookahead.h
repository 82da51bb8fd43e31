// SPDX-License-Identifier: BSD-3-Clause
// One capture among those that are merged, and the time at which its next frame is due. That is
// the frame's own time, unless a look at the frames after it shows the time to be wrong. Otherwise
// a few stamps far in the future would hold up the rest of their file. These functions block.
#pragma once

#include <sys/types.h>

#include <gale/time.h>

#include "dataplane/packet/reader.h"

enum { HEAD_FRAMES = 16 };

struct capture_input {
	char *path;
	dev_t device;
	ino_t inode;
	uint64_t size;
	bool pipe; // it can be read only once
	bool plain; // a regular file, not compressed
	bool in_folder; // it was found there, and not named
	// Hashes of its first frame, its first two and so on, by which a later run recognises it.
	uint64_t heads[HEAD_FRAMES];
	uint32_t head_frames;
	struct capture_mark resume; // where the last run left off
	uint64_t far; // stamps that are further apart than this do not agree

	int64_t due; // the time at which its next frame belongs in the sequence
	bool stepped_back; // that frame is the first after a step back, and `due` is from before it
	bool jumps; // the frame after it needs a closer look
	uint32_t strays; // so many of the frames that follow are stray, and share its `due`
	int64_t trusted; // with `jumps`, the last stamp that was believed
	int64_t dense_from; // where the file is known to be dense, until it steps back; else 0

	// These are in use from its first frame to its last.
	struct capture_reader *reader;
	struct slab *now, **ahead, *spare;
	size_t ahead_count;
	uint32_t at; // the index of its next frame in `now`
	uint64_t reported; // the part of the reader's position that was added to that of the inputs
	size_t charged; // to the budget, while it is being merged
};

// These follow the rule of gale_event_clock.
static inline uint64_t far_distance(int64_t lateness)
{
	return (uint64_t)lateness + GALE_FAR_STAMP;
}

static inline bool is_far_behind(int64_t time, int64_t other, uint64_t far)
{
	return time < other && (uint64_t)(other - time) > far;
}

static inline bool is_far(int64_t time, int64_t other, uint64_t far)
{
	return is_far_behind(time, other, far) || is_far_behind(other, time, far);
}

void input_open(struct capture_input *input, gale_io *io);
void input_close(struct capture_input *input); // it may be opened again

// Call this once, on an input that has just been opened. It sets `due` for the first frame.
void input_examine_start(struct capture_input *input);

// Call this too before the first frame is taken, unless it is a pipe. It sets `heads`.
void input_identify(struct capture_input *input);

// Moves `now` on to the next slab. Returns false at the end.
bool input_next_slab(struct capture_input *input);

void input_examine(struct capture_input *input); // for the next

// Sets `due` for the frame at `at`. Call it once for each frame.
static inline void input_set_due(struct capture_input *input)
{
	const gale_frame *frame = &input->now->frames[input->at];
	if (!input->jumps && input->at + 1 < input->now->count &&
	    (uint64_t)(frame[1].time - frame->time) <= input->far)
		input->due = frame->time;
	else
		input_examine(input);
}
