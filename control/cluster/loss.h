// SPDX-License-Identifier: BSD-3-Clause
// What a topology has lost with its workers, worked out from their status records (record.h).
//
// A worker cannot report its own crash, and its supervisor may be lost with it. So it writes
// "running" when it starts and replaces that once it has drained. A status that says "running"
// without the lock of that incarnation is what a lost worker leaves.
#pragma once

#include "control/cluster/record.h"

struct cluster_loss {
	int64_t workers; // that ended without draining
	int64_t tuples; // untracked ones that may not have reached their task

	// These are for a topology with state, where a loss sends all back to the last checkpoint.
	bool may_skip; // a spout cannot go on exactly from there
	bool declined; // the last checkpoint of a stop was, which also sends all back
	bool had_output; // a worker started with rows in its output, so it may have repeated them
};

// Returns the losses that a worker takes over from its predecessor's status, which may be NULL.
struct cluster_loss loss_inherited(const json_t *topology, const json_t *status);

// Counts the losses that bear on the topology's results: all since it was submitted or, on finite
// input without state, those of the last start. Returns false if the records could not be read.
bool loss_count(struct store *store, const json_t *topology, struct cluster_loss *loss);

// Returns a clause for a message, which is to be freed, or NULL if nothing was lost.
char *loss_describe(struct cluster_loss loss);

typedef enum {
	WORKER_LOST,
	WORKER_LEFT, // it drained alone, as its supervisor stopped
	WORKER_DRAINED, // its tasks ended after those of the others that fed them
} worker_end;

// Tells how that incarnation of a worker ended. Call it once its lock has gone.
worker_end worker_end_of(struct store *store, const json_t *topology, unsigned worker,
			 int64_t incarnation);
