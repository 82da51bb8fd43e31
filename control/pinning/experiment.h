// SPDX-License-Identifier: BSD-3-Clause
// Tries other placements on a running topology. It measures the running placement, moves tasks to
// a proposed one, measures again, and moves them back unless that was better. It never alternates
// between two placements, since each return to an overloaded one would lose packets.
//
// All of it runs on the observer's thread, a little at each tick. `gale tune NAME` (live_tuner.c),
// --auto-pin (auto_pin.c) and one_core.c each decide when to begin a trial, and when to stop.
#pragma once

#include <gale/buffer.h>

#include "control/pinning/goal.h"
#include "control/pinning/sampler.h"

struct experiment_settings {
	enum tune_goal goal;
	unsigned sample_ticks; // the length of each sample
	// A placement must be predicted, and then measured, to be this much better.
	double least_gain;
};

enum experiment_event {
	EXPERIMENT_WAITING,
	EXPERIMENT_SAMPLED, // the running placement has a new sample
	EXPERIMENT_KEPT, // a trial has ended, and its placement is the running one
	EXPERIMENT_UNDONE, // a trial has ended, and its moves were taken back
	// Someone else has changed the tasks, or the run is paused or ending. Any trial's moves
	// were taken back, and the experiment can only be freed.
	EXPERIMENT_DISTURBED,
};

struct experiment;

struct experiment *experiment_new(struct monitor *monitor, struct experiment_settings settings);
void experiment_free(struct experiment *experiment); // moves nothing; accepts NULL

// Call it SAMPLES_PER_SECOND times a second. For the last three events, it adds a few words about
// what happened to `words`.
enum experiment_event experiment_tick(struct experiment *experiment, gale_buffer *words);

const struct plan *experiment_original(const struct experiment *experiment); // at experiment_new

// The newest sample of the running placement, and whether there are enough for a trial.
const struct live_sample *experiment_newest(const struct experiment *experiment);
bool experiment_is_ready(const struct experiment *experiment);
unsigned experiment_sample_count(const struct experiment *experiment);

// Begins a trial, and describes its moves in `words`. If no placement is worth one, it
// says that instead, and returns false.
bool experiment_try(struct experiment *experiment, gale_buffer *words);
// Begins a trial of the caller's own placement. One sample is enough, though more are surer.
void experiment_try_plan(struct experiment *experiment, const struct plan *plan);
bool experiment_is_trying(const struct experiment *experiment);

// Moves tasks back to where they were at experiment_new, unless someone else has moved them since.
// That is the running placement again, and is measured afresh.
void experiment_undo_all(struct experiment *experiment);

// The placement at experiment_new, and the last that was kept or else the last that was tried, with
// their figures. Returns whether one was kept. The caller releases the placements, of which the
// second is NULL if there was no trial.
bool experiment_result(const struct experiment *experiment, struct tune_samples *before,
		       struct tune_samples *after);
