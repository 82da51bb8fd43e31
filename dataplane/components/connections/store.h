// SPDX-License-Identifier: BSD-3-Clause
// Saves a tracker's connections for a checkpoint or a rebalance, and takes them back.
#pragma once

#include "tracker.h"

struct connections_store {
	struct tracker *tracker;
	gale_table_cursor cursor; // of the save in progress
	gale_buffer details; // of one connection
};

// Call this from prepare. The struct must last as long as the task.
void connections_store_open(struct connections_store *store, struct tracker *tracker);
void connections_store_close(struct connections_store *store);
