// SPDX-License-Identifier: BSD-3-Clause
// The body of gale submit, which only gale-cluster links.
#pragma once

#include "apps/cli/cli.h"

int submit_run(const cli_call *call);
