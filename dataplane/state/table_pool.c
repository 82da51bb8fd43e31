// SPDX-License-Identifier: BSD-3-Clause
// A stack of emptied tables. The last one given is the most likely to be in the cache.
#include <gale/table_pool.h>

#include "dataplane/state/table_reuse.h"

gale_table *gale_table_pool_take(gale_table_pool *pool)
{
	gale_table *table = pool->first;
	if (!table)
		return gale_table_new_on(pool->account, pool->key_size, pool->value_size);
	struct table_reuse *reuse = table_reuse_of(table);
	pool->first = reuse->next;
	pool->bytes -= reuse->bytes;
	*reuse = (struct table_reuse){ 0 };
	return table;
}

bool gale_table_pool_give(gale_table_pool *pool, gale_table *table)
{
	struct table_reuse *reuse = table_reuse_of(table);
	if (reuse->fate == TABLE_IN_USE)
		reuse->fate =
			pool->bytes + table_bytes(table) <= pool->limit ? TABLE_KEPT : TABLE_FREED;
	if (reuse->fate == TABLE_FREED)
		return gale_table_dismantle(table);
	if (!table_clear_some(table))
		return false;
	reuse->next = pool->first;
	pool->first = table;
	pool->bytes += reuse->bytes = table_bytes(table);
	return true;
}

bool gale_table_pool_dismantle(gale_table_pool *pool)
{
	if (pool->first) {
		const struct table_reuse reuse = *table_reuse_of(pool->first);
		if (!gale_table_dismantle(pool->first))
			return false;
		pool->first = reuse.next;
		pool->bytes -= reuse.bytes;
	}
	return !pool->first;
}
