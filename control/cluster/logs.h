// SPDX-License-Identifier: BSD-3-Clause
// A worker's folder on its machine, which outlasts the worker, and how its supervisor serves it.
#pragma once

#include "control/cluster/support.h"

#define WORKER_OUTPUT "output" // its stdout: what sinks print
#define WORKER_LOG "log" // its stderr
#define WORKER_ERROR "error" // why it last failed
#define WORKER_STATISTICS "statistics.json" // as it ended
#define WORKER_FILES "files" // the unpacked package

enum { LOGS_READ_SIZE = 4 << 20 }; // the most in one reply

// `home` is the supervisor's folder. The result is to be freed.
char *worker_path(const char *home, const json_t *topology, unsigned worker, const char *file);

// Answers {verb: read, name, id, worker, file, offset, complete} with whole lines, and {offset} to
// ask for next. `complete` says that the file will not grow, so its end counts as that of a line.
// The reply has `skipped` if earlier lines were trimmed, and `missing` if there is no such file.
json_t *logs_read(const char *home, const json_t *request, gale_buffer *lines);

// Frees the disk space of all but the end of a long log. Offsets stay as they were.
void logs_trim(const char *home, const json_t *topology, unsigned worker);

// Removes the folders of topologies that the cluster has forgotten.
void logs_sweep(const char *home, const json_t *topologies);
