// SPDX-License-Identifier: BSD-3-Clause
// What a pool (table_pool.c) needs of a table.
#pragma once

#include <gale/table.h>

struct table_reuse {
	enum { TABLE_IN_USE, TABLE_KEPT, TABLE_FREED } fate;
	gale_table *next; // in the pool
	size_t bytes; // that the pool has counted for it
};

struct table_reuse *table_reuse_of(gale_table *table);
size_t table_bytes(const gale_table *table); // not counting long texts

// Removes all keys in steps, and returns true after the last. It frees what they did not need.
bool table_clear_some(gale_table *table);
