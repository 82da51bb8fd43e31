// SPDX-License-Identifier: BSD-3-Clause
// Running a topology. Each can be started once. After a failure, gale_error has the cause.
#pragma once

#include <gale/base.h>

// Opens every task and starts the lcores; NULL on failure.
GALE_API gale_worker *gale_start(gale_topology *topology);

// Any thread, and signal handlers.
GALE_API void gale_activate(gale_worker *worker);
GALE_API void gale_deactivate(gale_worker *worker); // spouts pause; the rest goes on
GALE_API void gale_reload(gale_worker *worker);
GALE_API void gale_stop(gale_worker *worker); // begins to drain

// Waits until the input has ended or a stop has drained, and closes the tasks. False if the run
// failed. The statistics can be read until gale_worker_free.
GALE_API bool gale_wait(gale_worker *worker);
GALE_API void gale_worker_free(gale_worker *worker);

// What `gale stats` prints (docs/metrics.md), to be freed. Any thread.
GALE_API char *gale_statistics(gale_worker *worker);

// All of the above for a main(): SIGINT and SIGTERM stop, SIGHUP reloads, and a failure is
// printed. Frees the topology and returns the exit status: 0, 1 for a failed run or 2 for a bad
// topology.
GALE_API int gale_run(gale_topology *topology);
