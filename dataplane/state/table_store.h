// SPDX-License-Identifier: BSD-3-Clause
// Keeps a table as a store (gale/state.h), whose rows are its entries.
#pragma once

#include <gale/table.h>

struct table_store;

// What a table tells its store.
struct table_link {
	struct table_store *store; // or NULL
	unsigned checks; // how many more calls of gale_table_add are shown to table_store_check
	uint32_t key_size, value_size; // as the table was made
};

struct table_link *table_link_of(gale_table *table);

// For a table that a task has just made. It is kept unless the component names its stores.
void table_store_adopt(gale_task *task, gale_table *table);
void table_store_vacate(struct table_store *store); // its table is being freed

// Finds out whether the table's keys are the bolt's, from one that it is adding.
void table_store_check(struct table_store *store, const void *key);
