// SPDX-License-Identifier: BSD-3-Clause
// Runs the topology of `gale watch`, with its view on a thread beside it.
#pragma once

#include "apps/cli/watch_view.h"

struct watch_run {
	struct watch_traffic *traffic;
	struct watch_view view;
	FILE *keyboard; // NULL if the view is printed as text
	size_t printed_rows;
	bool prints_often; // and not only at the end

	gale_worker *worker;
	_Atomic bool ended;
};

// Frees the topology, and returns the exit status.
int watch_run(struct watch_run *run, gale_topology *topology);
