// SPDX-License-Identifier: BSD-3-Clause
// A table's entry is saved as a row of its generation, its key and its value.
#include "dataplane/packet/saved_tables.h"

#include <gale/task.h>

enum { ENTRIES_A_STEP = 256 };

static uint32_t row_size(const struct saved_tables *tables)
{
	return sizeof(uint64_t) + tables->key_size + tables->value_size;
}

static gale_step save_entries(gale_task *task, gale_out *out, void *argument)
{
	struct saved_tables *tables = argument;
	if (gale_task_index(task) > 0)
		return GALE_DONE;
	while (tables->saving < GALE_COUNT(tables->generations)) {
		const gale_table *table = *tables->generations[tables->saving];
		void *values[ENTRIES_A_STEP];
		const unsigned count =
			table ? gale_table_walk(table, &tables->cursor, values, ENTRIES_A_STEP) : 0;
		for (unsigned i = 0; i < count; i++) {
			uint64_t *row = gale_emit(out, GALE_UNANCHORED);
			*row = tables->saving;
			memcpy(mempcpy(row + 1, gale_table_key(table, values[i]), tables->key_size),
			       values[i], tables->value_size);
		}
		if (!count) {
			tables->saving++;
			tables->cursor = (gale_table_cursor){ 0 };
		}
		if (gale_out_blocked(out) || gale_should_yield(task))
			return GALE_BUSY;
	}
	tables->saving = 0;
	return GALE_DONE;
}

static bool load_entries(gale_task *task, const void *rows, unsigned count, void *argument)
{
	const struct saved_tables *tables = argument;
	for (const char *row = rows; tables && count--; row += row_size(tables)) {
		gale_table **table = tables->generations[*(const uint64_t *)row != 0];
		const char *key = row + sizeof(uint64_t);
		void *value;
		*table = *table
				 ?: gale_table_new_on(tables->account, tables->key_size,
						      tables->value_size);
		if (!gale_table_add(*table, key, 0, 1, &value))
			return gale_abort_over_budget(task, "start without the checkpoint");
		memcpy(value, key + tables->key_size, tables->value_size);
	}
	return true;
}

void saved_tables_keep(struct saved_tables *tables, gale_task *task, const char *name,
		       uint32_t version, bool loads)
{
	gale_keep(task, (gale_store){ name, .schema = { .size = row_size(tables) },
				      .opaque_size = row_size(tables), .version = version,
				      .routing = GALE_TO_ALL, .save = save_entries,
				      .load = load_entries, .argument = loads ? tables : NULL });
}

static gale_step save_struct(gale_task *task, gale_out *out, void *argument)
{
	const struct saved_struct *saved = argument;
	if (gale_task_index(task) == 0)
		memcpy(gale_emit(out, GALE_UNANCHORED), saved->data, saved->size);
	return GALE_DONE;
}

static bool load_struct(gale_task *task, const void *rows, unsigned count, void *argument)
{
	const struct saved_struct *saved = argument;
	(void)task;
	if (saved && count)
		memcpy(saved->data, rows, saved->size);
	return true;
}

void saved_struct_keep(struct saved_struct *saved, gale_task *task, const char *name,
		       uint32_t version, bool loads)
{
	gale_keep(task,
		  (gale_store){ name, .schema = { .size = saved->size }, .opaque_size = saved->size,
				.version = version, .routing = GALE_TO_ALL, .save = save_struct,
				.load = load_struct, .argument = loads ? saved : NULL });
}
