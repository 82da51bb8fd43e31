// SPDX-License-Identifier: BSD-3-Clause
// The stream `survey` of the `packets` spout: counts of what is irregular in its input, and shows
// in no packet's row. They are taken only if a bolt subscribes.
#pragma once

#include <gale/capture.h>

#include "duplicates.h"

// A row has what is new since the task's last row.
struct survey_row {
	uint64_t backwards, truncated, duplicates, removed, filtered, dropped;
};

extern const gale_schema survey_schema;

// One task's. Each packet and its copies must reach the same table of copies.
struct packets_survey {
	gale_task *task; // NULL if nothing subscribes
	struct survey_row total, sent;
	int64_t previous; // the time of the last frame of a capture
	struct duplicates_shared *copies; // NULL with `dedupe`, which finds them itself
	struct duplicates_shared own_copies; // for captures
	struct duplicates_batch batch;
};

void survey_close(struct packets_survey *survey);

// Takes the next frames of a chunk. Either one task gets all chunks, or each does and they have
// owners.
void survey_see_chunk(struct packets_survey *survey, const gale_chunk *chunk, uint32_t count);
void survey_see_burst(struct packets_survey *survey, const gale_frame *frames, uint32_t count);

// Emits a row if `total` has grown.
void survey_send(struct packets_survey *survey);
