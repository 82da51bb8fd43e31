// SPDX-License-Identifier: BSD-3-Clause
// A worker process as its supervisor sees it. The supervisor starts it again whenever it ends.
#pragma once

#include <sys/types.h>

#include "control/cluster/store.h"

struct supervisor_child {
	const json_t *config; // the part of member_run's that is the same for all workers here
	json_t *topology; // the last record that assigned the worker to this machine
	unsigned worker;
	pid_t pid; // 0 between runs
	int64_t started_at, restart_at, assigned_at; // the last is when that record was last seen
	int64_t generation; // for which it was last started
	unsigned failures; // in a row

	// These describe the last run, until child_report has told the cluster about it.
	pid_t ended_pid;
	char *fault; // NULL if it ended well
};

void child_start(struct supervisor_child *child);
void child_reap(struct supervisor_child *child); // does nothing unless the process has ended
// Deletes a dead worker's lock and records its fault. Returns false if it must be called again.
bool child_report(struct supervisor_child *child, struct store *store);
void child_free(struct supervisor_child *child);
