// SPDX-License-Identifier: BSD-3-Clause
// Saves the rows that print has not written yet: windows that wait for earlier ones, and tables
// that are not complete.
#pragma once

#include "report.h"
#include "sequencer.h"

struct print_store {
	struct sequencer *sequencer;
	struct report *report;
	bool to_file; // so that the next run adds to what this one has drawn
	gale_schema schema; // of the saved rows

	// Where saving stands.
	struct sequencer_cursor cursor;
	unsigned table; // 0 for the current one, then 1 for the late one
	size_t row;
};

// From prepare, with the first three members set. Free the schema's fields in cleanup.
void print_store_keep(struct print_store *store, gale_task *task);
