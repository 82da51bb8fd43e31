// SPDX-License-Identifier: BSD-3-Clause
// Keyed state: a hash table that is asked about a batch of rows at a time, so that its cache misses
// overlap. A table belongs to one task.
//
//	void *counts[GALE_BATCH_MAX];
//	if (!gale_table_add(table, &rows[0].word, sizeof(rows[0]), count, counts))
//		return gale_abort_over_budget(task, "count fewer words");
//	for (unsigned i = 0; i < count; i++)
//		++*(uint64_t *)counts[i];
//
// Values are aligned to 8 bytes and never move. A table starts at a few hundred bytes, grows a
// little with each call, and holds up to 32 GB of entries. Its hash is keyed anew in each process,
// so those who choose the keys cannot make them collide.
#pragma once

#include <gale/arena.h>
#include <gale/schema.h>

typedef struct gale_table gale_table;

// As a key size: keys are gale_text or gale_bytes of any length, which the table copies. Each is
// followed by 16 readable bytes, as input views and gale_scratch are. All other keys are compared
// as bytes, padding included.
enum { GALE_TEXT_KEY = 0 };

// Key and value may take 64 KiB together. Entries come from the task's share of the budget, or
// from an account that outlives the table.
GALE_API gale_table *gale_table_new(gale_task *task, size_t key_size, size_t value_size);
GALE_API gale_table *gale_table_new_on(gale_account *account, size_t key_size, size_t value_size);
GALE_API void gale_table_free(gale_table *table);

// gale_table_free, a few megabytes a call; true once the table is gone. Make no other call between.
GALE_API bool gale_table_dismantle(gale_table *table);

// Finds the values of `count` keys that lie `stride` bytes apart, and gives each new key a zeroed
// one. Where the budget has no room for that, the value is NULL and the result is false.
GALE_API bool gale_table_add(gale_table *table, const void *keys, size_t stride, unsigned count,
			     void **values);

// The same without adding: the value of an unknown key is NULL.
GALE_API void gale_table_find(const gale_table *table, const void *keys, size_t stride,
			      unsigned count, void **values);

// The entry's memory is kept for the next new key.
GALE_API void gale_table_remove(gale_table *table, void *value);

GALE_API size_t gale_table_count(const gale_table *table);

// The key of a value, good until that is removed; gale_table_text is for GALE_TEXT_KEY.
GALE_API const void *gale_table_key(const gale_table *table, const void *value);
GALE_API gale_text gale_table_text(const gale_table *table, const void *value);

// A place in a table; zero is its start. The table may change between steps: each key that stays
// is visited once. Until a key is removed, the order is that in which they were added.
typedef struct {
	uint32_t chunk, entry;
} gale_table_cursor;

// The next value, or NULL at the end.
GALE_API void *gale_table_next(const gale_table *table, gale_table_cursor *cursor);

// The next values, and how many they are: fewer than `room` only at the end.
GALE_API unsigned gale_table_walk(const gale_table *table, gale_table_cursor *cursor, void **values,
				  unsigned room);
