// SPDX-License-Identifier: BSD-3-Clause
// A worker runs a topology in this process. Most programs need only gale_run; the other functions
// are its steps, and handle no signals. A topology starts once. gale_error explains a failure.
#pragma once

#include <gale/base.h>

// Opens every task and starts the lcores. Returns NULL on failure.
GALE_API gale_worker *gale_start(gale_topology *topology);

// These may be called from any thread, and from signal handlers.
GALE_API void gale_activate(gale_worker *worker);
GALE_API void gale_deactivate(gale_worker *worker); // pauses the spouts; bolts keep running
GALE_API void gale_reload(gale_worker *worker);
GALE_API void gale_stop(gale_worker *worker); // stops the spouts and lets their tuples drain

// Waits until the input has ended or a stop has drained, and closes the tasks. Returns false if the
// run failed. The statistics can be read until gale_worker_free.
GALE_API bool gale_wait(gale_worker *worker);
GALE_API void gale_worker_free(gale_worker *worker);

// Returns what `gale stats` prints (docs/reference/metrics.md), for the caller to free. Any thread.
GALE_API char *gale_statistics(gale_worker *worker);

// Runs a topology to its end, as a main() would, and prints a failure. SIGINT and SIGTERM stop it.
// SIGHUP reloads it, or stops it if its terminal has gone. A crash is reported with its task and a
// backtrace. While it runs, `stderr` is a stream that never blocks. Frees the topology and returns
// an exit status: 0 for success, 1 for a failed run or 2 for an invalid topology.
GALE_API int gale_run(gale_topology *topology);
