// SPDX-License-Identifier: BSD-3-Clause
// Decides when a run with the setting auto_pin tries another placement, and logs why.
#pragma once

#include "control/pinning/experiment.h"

// Zero all but `monitor` to begin.
struct auto_pin {
	struct monitor *monitor;
	struct experiment *experiment;
	unsigned strained_samples; // in a row
	int64_t quiet_until; // before this, it does not say again that no move would help
	int64_t tried_at, interval; // the last trial's end, and the least time from it to the next
};

// Call it SAMPLES_PER_SECOND times a second, on the observer's thread.
void auto_pin_tick(struct auto_pin *pin);

// Takes back the moves of a trial that is under way, and forgets what was measured.
void auto_pin_interrupt(struct auto_pin *pin);

// Whether a trial may begin at this gale_clock; and the record of one that ended then.
bool auto_pin_may_try(const struct auto_pin *pin, int64_t now);
void auto_pin_note_trial(struct auto_pin *pin, int64_t now, bool kept);
