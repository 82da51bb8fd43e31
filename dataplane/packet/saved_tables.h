// SPDX-License-Identifier: BSD-3-Clause
// Stores for the tables of fragments and duplicates, which a spout's tasks share or have copies of.
// The first task saves them, and each task that passes `loads` gets all of them back.
#pragma once

#include <gale/state.h>

// Two tables with the same kind of entries, whose sizes are multiples of 8. Either may be NULL.
struct saved_tables {
	gale_table **generations[2];
	gale_account *account;
	uint32_t key_size, value_size;

	unsigned saving;
	gale_table_cursor cursor;
};

// A struct without pointers.
struct saved_struct {
	void *data;
	uint32_t size;
};

// The arguments must outlive the task.
void saved_tables_keep(struct saved_tables *tables, gale_task *task, const char *name,
		       uint32_t version, bool loads);
void saved_struct_keep(struct saved_struct *saved, gale_task *task, const char *name,
		       uint32_t version, bool loads);
