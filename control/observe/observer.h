// SPDX-License-Identifier: BSD-3-Clause
// A worker's observer is a thread that samples its counters, detects stuck tasks, and answers on
// the control socket and over HTTP. A cluster's worker has no socket, HTTP server or statistics
// file: the cluster calls observer_handle instead.
#pragma once

#include <jansson.h>

#include "control/observe/snapshot.h"

struct observer;

// Claims the topology's name, the HTTP port and the statistics file. Call it before any task opens,
// so that a run that is refused has not truncated its outputs. Returns NULL after worker_fail.
struct observer *observer_new(gale_worker *worker);

// A layer above may add one verb, and work of its own at each of the monitor's samples. Both
// run on the observer's thread, so observer_handle does not know the verb.
struct observer_extension {
	const char *verb;
	json_t *(*answer)(struct observer_extension *extension, const json_t *request);
	void (*tick)(struct observer_extension *extension);
	void (*release)(struct observer_extension *extension); // from observer_free
};

// Call it before observer_start. Returns the monitor that the extension may read.
struct monitor *observer_extend(struct observer *observer, struct observer_extension *extension);

// Call it once the tasks are open. Returns false after worker_fail.
bool observer_start(struct observer *observer);

// Call it once the tasks are closed. It ends the thread, writes the statistics file (or calls
// worker_fail) and releases the name. Snapshots can be taken until observer_free. Both accept NULL.
void observer_stop(struct observer *observer);
void observer_free(struct observer *observer);

// Any thread may call these two. The caller releases the snapshot with snapshot_free.
struct snapshot *observer_snapshot(struct observer *observer, bool history);
// Answers a request of client.h, and ignores its `name`. It waits for a reload to end.
json_t *observer_handle(struct observer *observer, const json_t *request);
