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

// Pass this as the key size if keys are gale_text or gale_bytes, of any length; the table copies
// them. Each must be followed by 16 readable bytes, as input views and gale_scratch are. All other
// keys are compared as bytes, padding included.
enum { GALE_TEXT_KEY = 0 };

// Key and value may take 64 KiB together. Memory is charged to the budget, either for the task or
// through an account, which must outlive the table.
GALE_API gale_table *gale_table_new(gale_task *task, size_t key_size, size_t value_size);
GALE_API gale_table *gale_table_new_on(gale_account *account, size_t key_size, size_t value_size);
GALE_API void gale_table_free(gale_table *table);

// Frees a few megabytes a call, and returns true once the table is gone. Make no other call on it.
GALE_API bool gale_table_dismantle(gale_table *table);

// Finds the values of `count` keys that lie `stride` bytes apart, and gives each new key a zeroed
// value. If the budget has no room for a key, its value is NULL and the result is false.
GALE_API bool gale_table_add(gale_table *table, const void *keys, size_t stride, unsigned count,
			     void **values);

// Looks keys up without adding them. The value of an unknown key is NULL.
GALE_API void gale_table_find(const gale_table *table, const void *keys, size_t stride,
			      unsigned count, void **values);

// Removes a value and its key. Their memory is kept for the next new key.
GALE_API void gale_table_remove(gale_table *table, void *value);
// Removes several different values. That is faster in a large table, since the misses overlap.
GALE_API void gale_table_remove_bulk(gale_table *table, void *const *values, unsigned count);

GALE_API size_t gale_table_count(const gale_table *table);

// These return a value's key, valid until it is removed. gale_table_text is for GALE_TEXT_KEY.
GALE_API const void *gale_table_key(const gale_table *table, const void *value);
GALE_API gale_text gale_table_text(const gale_table *table, const void *value);

// A zeroed cursor is at the table's start. The table may change between steps, and each key that
// stays is visited once. Keys come in the order in which they were added, until one is removed.
typedef struct {
	uint32_t chunk, entry;
} gale_table_cursor;

// Returns the next value, or NULL at the end.
GALE_API void *gale_table_next(const gale_table *table, gale_table_cursor *cursor);

// Stores the next values and returns their number, which is less than `room` only at the end.
GALE_API unsigned gale_table_walk(const gale_table *table, gale_table_cursor *cursor, void **values,
				  unsigned room);

// For a last walk, whose values go into other state: frees a few megabytes that the walk no longer
// needs. Values before the last one that it gave become invalid, and so do all calls but those that
// walk on with this cursor, read a key or free the table.
GALE_API void gale_table_release_walked(gale_table *table, gale_table_cursor cursor);
