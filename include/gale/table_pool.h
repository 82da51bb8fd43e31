// SPDX-License-Identifier: BSD-3-Clause
// A pool keeps emptied tables for a bolt that needs a new table for each window. Such a table has
// its memory and the size of its index already, so filling it takes no page faults and no growth.
// A pool belongs to one task.
#pragma once

#include <gale/table.h>

// Set the first four members, and zero the rest. The first three are as for gale_table_new_on.
typedef struct {
	gale_account *account;
	size_t key_size, value_size;
	size_t limit; // the most bytes that it keeps; they stay charged to the account
	size_t bytes; // that it keeps now
	gale_table *first;
} gale_table_pool;

// Returns an empty table, which is a new one if the pool has none. It may be freed as any other.
GALE_API gale_table *gale_table_pool_take(gale_table_pool *pool);

// Empties a table that came from the pool, or frees it if the pool has no room. Like
// gale_table_dismantle it works in steps: make no other call on the table, and give the pool no
// other table, until it returns true. A table keeps only the memory that its last keys needed.
GALE_API bool gale_table_pool_give(gale_table_pool *pool, gale_table *table);

// Frees a few megabytes a call, and returns true once the pool is empty. Take nothing until then.
GALE_API bool gale_table_pool_dismantle(gale_table_pool *pool);
