// SPDX-License-Identifier: BSD-3-Clause
// What the files of `gale flows` share.
#pragma once

#include <gale/base.h>

// The names of its components.
#define FLOWS_SPOUT "packets"
#define FLOWS_COUNTER "flows"

// As gale_run, with a progress bar on a terminal and, if asked for, a summary at the end.
// `rows` is what to call the counter's rows there.
int flows_run(gale_topology *topology, bool wants_summary, const char *rows);
