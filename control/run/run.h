// SPDX-License-Identifier: BSD-3-Clause
// The steps of gale_start and gale_run, for callers that have work to do between them.
#pragma once

#include "control/worker/worker.h"

// What gale_start does after worker_create. False on failure, with the cause in gale_error; the
// worker must still be freed.
bool worker_launch(gale_worker *worker);

// Installs the signal handlers and starts the topology. NULL if the topology is invalid. A worker
// that could not be launched is returned too, with `waited` set.
gale_worker *run_start(gale_topology *topology);

// Waits for the end of the run while it answers signals and systemd, and returns what gale_wait
// does. It accepts NULL.
bool run_wait(gale_worker *worker);

// Prints any failure, frees the worker and the topology, restores the program's own signal
// handlers, and returns the exit status.
int run_finish(gale_topology *topology, gale_worker *worker);
