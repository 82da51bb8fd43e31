// SPDX-License-Identifier: BSD-3-Clause
// One worker as its supervisor sees it: a process that is started, and started again when it fails.
#pragma once

#include <sys/types.h>

#include "control/cluster/daemon.h"

// What a supervisor tells all its workers.
struct household {
	const struct supervisor_options *options;
	const char *machine, *home;
	const json_t *offered_cpus;
};

struct child {
	json_t *topology; // its record when the worker was last wanted
	unsigned worker;
	pid_t pid; // 0 between runs
	int64_t started_at, due_at, wanted_at;
	unsigned failures; // in a row

	// Of the last run, until child_report has told the cluster.
	pid_t ended_pid;
	char *fault; // NULL if it ended well
};

void child_start(struct child *child, const struct household *household);
void child_reap(struct child *child, const struct household *household); // if it has ended
// Frees the lock that a dead worker has left, and records its fault. False if it must be tried
// again.
bool child_report(struct child *child, const struct household *household, struct store *store);
void child_free(struct child *child);
