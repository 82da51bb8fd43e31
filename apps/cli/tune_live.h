// SPDX-License-Identifier: BSD-3-Clause
// `gale tune NAME`: has the running topology that the first argument names tune itself
// (control/pinning/live_tuner.h), and follows its progress on the standard error.
#pragma once

#include "apps/cli/cli.h"
#include "control/tune/tune.h"

bool tune_live_is_running(const cli_call *call);

// As tune, but it uses only the request's goal and trial_ns.
bool tune_live(const cli_call *call, const struct tune_request *request,
	       struct tune_result *result);
