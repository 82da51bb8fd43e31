// SPDX-License-Identifier: BSD-3-Clause
// How far a spout has come in its captures, for checkpoints. It is kept by file, so that it stays
// true when a file grows, is renamed or compressed, or when a folder gains or loses files.
#pragma once

#include <gale/state.h>

#include "dataplane/packet/inputs.h"

struct capture_position {
	struct capture_inputs *inputs;
	// In a loop the marks only say which files they are, and `played` counts their frames.
	bool loops;
	struct capture_mark *marks; // of each input, as of the latest chunk
	uint64_t played;
	uint64_t
		skip; // so many of the next frames of the merged sequence were used by the last run

	// With these, a checkpoint can fall inside the latest chunk.
	gale_buffer replaced; // the marks that it replaced
	uint32_t latest_count; // of its frames, with those that were skipped
	uint32_t unused; // of its frames, at its end

	size_t saving, last_found; // indexes of inputs, for `save` and `load`
	bool lost_input; // a file that the last run had not finished is gone
};

void position_init(struct capture_position *position, struct capture_inputs *inputs, bool loops);
void position_release(struct capture_position *position);

// Moves past a chunk of `count` frames that ends at these marks. Returns how many of its first
// frames must be left out.
uint32_t position_advance(struct capture_position *position, const struct capture_mark *marks,
			  size_t mark_count, uint32_t count);

// Keeps the store of the marks. Loading it sets `resume` in each input that it knows.
void position_keep_files(struct capture_position *position, gale_task *task);

// The number of frames that lie between the saved marks and the checkpoint.
uint64_t position_frames_after_marks(const struct capture_position *position);
// Takes that number back, once the marks are loaded. Returns false after gale_abort.
bool position_restore(struct capture_position *position, gale_task *task, uint64_t frames);
