// SPDX-License-Identifier: BSD-3-Clause
// Holds the lookup bolt's table, and finds keys in it.
#include "lookup_table.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include <gale/component.h>
#include <gale/memory.h>
#include <gale/task.h>

enum { LEAST_TEXT_CHUNK = 1 << 10, MOST_TEXT_CHUNK = 16 << 10 };

GALE_PRINTF(3, 0)
static void keep_first(const struct lookup_table *table, char **kept, const char *format,
		       va_list arguments)
{
	if (*kept != NULL)
		return;
	char message[1024];
	vsnprintf(message, sizeof(message), format, arguments);
	const char *path = table->format->file;
	*kept = table->line > 0 ? gale_sprintf("%s:%zu: %s", path, table->line, message)
				: gale_sprintf("%s: %s", path, message);
}

bool lookup_refuse(struct lookup_table *table, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	keep_first(table, &table->error, format, arguments);
	va_end(arguments);
	return false;
}

void lookup_warn(struct lookup_table *table, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	keep_first(table, &table->warning, format, arguments);
	va_end(arguments);
}

bool lookup_refuse_memory(struct lookup_table *table)
{
	const gale_task *task = table->account.task;
	const size_t budget = task ? gale_budget(task) : table->account.limit;
	return lookup_refuse(
		table, "the memory budget of %s has no room to load it%s; raise --memory",
		gale_human((double)budget, "B").text, task ? " beside the old table" : "");
}

bool lookup_charge(struct lookup_table *table, size_t bytes)
{
	return gale_charge(&table->account, bytes) || lookup_refuse_memory(table);
}

void *lookup_room(struct lookup_table *table, struct mapped_array *array, size_t more)
{
	void *room = mapped_array_room(array, more);
	if (room == NULL)
		lookup_refuse_memory(table);
	return room;
}

void *lookup_find_or_add(struct lookup_table *table, gale_table *index, const void *key)
{
	void *value;
	if (!gale_table_add(index, key, 0, 1, &value))
		lookup_refuse_memory(table);
	return value;
}

char *lookup_next_record(struct lookup_table *table)
{
	const struct lookup_format *format = table->format;
	char *record = lookup_room(table, &table->records, format->record_size);
	return record ? memcpy(record, format->defaults, format->record_size) : NULL;
}

// Texts are packed into chunks, each of which ends in the padding that views need.
static char *text_room(struct lookup_table *table, size_t size)
{
	if (table->text_room == NULL || size > table->text_room_size) {
		table->text_chunk_size = MIN(2 * table->text_chunk_size, (size_t)MOST_TEXT_CHUNK);
		table->text_room_size = MAX(size, table->text_chunk_size - GALE_VIEW_PADDING);
		table->text_room =
			gale_arena_alloc(&table->texts, table->text_room_size + GALE_VIEW_PADDING);
		if (table->text_room == NULL)
			return NULL;
	}
	table->text_room_size -= size;
	table->text_room += size;
	return table->text_room - size;
}

bool lookup_keep_text(struct lookup_table *table, gale_text *text)
{
	char **kept = lookup_find_or_add(table, table->known_texts, text);
	if (kept == NULL)
		return false;
	if (*kept == NULL) {
		*kept = text_room(table, text->size);
		if (*kept == NULL)
			return lookup_refuse_memory(table);
		memcpy(*kept, text->data, text->size);
	}
	text->data = *kept;
	return true;
}

bool lookup_add_range(struct lookup_table *table, const gale_ip_range *range)
{
	gale_ip_range *room = lookup_room(table, &table->ranges, sizeof(*range));
	if (room == NULL)
		return false;
	*room = *range;
	table->ranges.size += sizeof(*range);
	return true;
}

struct lookup_table *lookup_table_new(const struct lookup_format *format, gale_account account)
{
	struct lookup_table *table = gale_alloc(1, sizeof(*table));
	table->format = format;
	table->account = account;
	table->records.account = table->ranges.account = table->texts.account = &table->account;
	table->known_texts = gale_table_new_on(&table->account, GALE_TEXT_KEY, sizeof(char *));
	table->text_chunk_size = LEAST_TEXT_CHUNK / 2;
	return table;
}

bool lookup_table_finish(struct lookup_table *table)
{
	table->line = 0;
	gale_table_free(table->known_texts);
	table->known_texts = NULL;
	const size_t record_size = table->format->record_size;
	table->missing =
		record_size ? (uint32_t)(table->records.size / record_size) : GALE_NO_PREFIX;
	if (table->error == NULL)
		lookup_next_record(table);
	if (table->error == NULL && table->format->key_kind == GALE_IP) {
		table->map = gale_prefix_map_of_ranges(
			(gale_ip_range *)table->ranges.data,
			(uint32_t)(table->ranges.size / sizeof(gale_ip_range)), &table->account);
		if (table->map == NULL)
			lookup_refuse_memory(table);
	}
	mapped_array_free(&table->ranges);
	return table->error == NULL;
}

void lookup_table_free(struct lookup_table *table)
{
	if (table == NULL)
		return;
	gale_table_free(table->keys);
	gale_table_free(table->known_texts);
	gale_prefix_map_free(table->map);
	mapped_array_free(&table->records);
	mapped_array_free(&table->ranges);
	gale_arena_clear(&table->texts);
	gale_refund(&table->account, table->account.used);
	free(table->error);
	free(table->warning);
	free(table);
}

unsigned lookup_table_find(const struct lookup_table *table, const void *keys, size_t stride,
			   unsigned count, uint32_t *found)
{
	if (table->map != NULL) {
		gale_prefix_map_find(table->map, keys, stride, count, found);
	} else {
		void *values[GALE_BATCH_MAX];
		gale_table_find(table->keys, keys, stride, count, values);
		for (unsigned i = 0; i < count; i++)
			found[i] = values[i] ? ((struct lookup_entry *)values[i])->record
					     : GALE_NO_PREFIX;
	}
	const uint32_t missing = table->missing;
	unsigned hits = 0;
	for (size_t i = 0; i < count; i++) {
		found[i] = MIN(found[i], missing);
		hits += found[i] != missing;
	}
	return hits;
}
