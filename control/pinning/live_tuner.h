// SPDX-License-Identifier: BSD-3-Clause
// Tunes a topology from within its own process, for `gale tune NAME` and for the setting auto_pin.
// The command only starts the work and asks how it goes, so that the run can put its tasks back
// even if the command is killed. These requests are added to those of control/observe/client.h:
//
//   request                                        reply
//   {verb: tune, name, goal, sample_ns}            {session: number}
//   {verb: tune, name, session, cancel?: true}     {progress: [line, ...], result?: RESULT}
//
// RESULT is {improved, before: SIDE, after?: SIDE}, and SIDE is {placement, samples: [...]}. A
// session that is cancelled, or is not asked about for 1.5 s, takes all of its moves back.
#pragma once

#include "control/observe/observer.h"

// Call it between observer_new and observer_start. The observer frees the tuner.
void live_tuner_attach(struct observer *observer, bool auto_pin);
