// SPDX-License-Identifier: BSD-3-Clause
// The load test of `gale doctor`.
#pragma once

#include "apps/cli/cli.h"

extern const cli_option doctor_load_options[];

bool doctor_load_wanted(const cli_call *call);
int doctor_load(const cli_call *call); // returns the exit status
