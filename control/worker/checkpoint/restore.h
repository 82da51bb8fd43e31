// SPDX-License-Identifier: BSD-3-Clause
// Gives a checkpoint's rows to the tasks of a run that has not started yet.
#pragma once

#include "control/worker/checkpoint/file.h"
#include "dataplane/runtime/engine.h"

struct restore {
	struct engine *engine;
	const char *folder; // for messages
	gale_list forgotten; // components
	// A worker writes one file, so a checkpoint of several workers has several.
	struct checkpoint_file *files;
	size_t file_count;
};

// Before the tasks are opened: tells those that the checkpoint has. True if that is all of them.
bool restore_announce(const struct restore *restore);

// These two are for tasks that are open, and return false after failing the run. The first only
// looks for an edit that the checkpoint does not fit.
bool restore_check(const struct restore *restore);
bool restore_load(const struct restore *restore);
