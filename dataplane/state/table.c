// SPDX-License-Identifier: BSD-3-Clause
// The keyed table. An entry is a value followed by its key. Entries are packed into chunks in the
// order in which they were added, and the index (index.h) finds them.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/table.h>

#include "dataplane/state/lookup.h"
#include "dataplane/state/table_store.h"

enum { FIRST_ENTRIES = 4, FREE_LISTS = 8 };

// A chunk holds an array of entries, followed by a bitmap of those that have been removed.
struct table_chunk {
	struct block block;
	uint32_t count, capacity;
};

struct gale_table {
	struct table_core core;
	const struct key_shape *shape;
	bool has_text;
	struct table_chunk *chunks; // chunks[0] is chunk number 1
	uint32_t chunk_count;
	// Removed entries form a stack that is dealt over several lists, so that each entry can be
	// prefetched well before it is reused. An entry begins with the ref of the next in its
	// list.
	uint32_t free_count, free_lists[FREE_LISTS];
	size_t chunk_bytes;
	gale_arena long_texts;
	gale_account *account, own_account;
	struct table_link link;
};

static uintptr_t no_bases[1];

gale_table *gale_table_new_on(gale_account *account, size_t key_size, size_t value_size)
{
	gale_table *table = gale_alloc(1, sizeof(*table));
	struct table_core *core = &table->core;
	index_init(&core->index);
	core->bases = no_bases;
	table->shape = key_shape_of(key_size);
	table->has_text = key_size == GALE_TEXT_KEY;
	core->key_size = table->has_text ? sizeof(text_key) : key_size;
	core->key_offset = roundup(value_size, 8);
	core->entry_size = core->key_offset + roundup(core->key_size, 8);
	table->account = table->long_texts.account = account ? account : &table->own_account;
	table->link = (struct table_link){ .key_size = key_size, .value_size = value_size };
	table_store_adopt(table->account->task, table);
	return table;
}

gale_table *gale_table_new(gale_task *task, size_t key_size, size_t value_size)
{
	gale_table *table = gale_table_new_on(NULL, key_size, value_size);
	table->own_account.task = task;
	table_store_adopt(task, table);
	return table;
}

struct table_link *table_link_of(gale_table *table)
{
	return &table->link;
}

bool gale_table_dismantle(gale_table *table)
{
	if (!table)
		return true;
	if (table->link.store)
		table_store_vacate(table->link.store);
	size_t freed = 0;
	for (size_t bytes; (bytes = index_release_some(&table->core.index, table->account));)
		if ((freed += bytes) >= HUGE_PAGE)
			return false;
	while (table->chunk_count) {
		freed += block_release_some(&table->chunks[--table->chunk_count].block,
					    table->account);
		if (freed >= HUGE_PAGE)
			return false;
	}
	if (!gale_arena_dismantle(&table->long_texts))
		return false;
	if (table->chunks)
		free(table->core.bases);
	free(table->chunks);
	free(table);
	return true;
}

void gale_table_free(gale_table *table)
{
	while (!gale_table_dismantle(table))
		;
}

size_t gale_table_count(const gale_table *table)
{
	return table->core.index.count;
}

const void *gale_table_key(const gale_table *table, const void *value)
{
	return (const char *)value + table->core.key_offset;
}

gale_text gale_table_text(const gale_table *table, const void *value)
{
	return text_of_key(gale_table_key(table, value));
}

static uint8_t *removed_bits(const gale_table *table, const struct table_chunk *chunk)
{
	return (uint8_t *)chunk->block.data + (size_t)chunk->capacity * table->core.entry_size;
}

static void toggle_removed(gale_table *table, uint32_t ref)
{
	uint32_t entry = ref % (1 << OFFSET_BITS) * 8 / table->core.entry_size;
	const struct table_chunk *chunk = &table->chunks[(ref >> OFFSET_BITS) - 1];
	removed_bits(table, chunk)[entry / 8] ^= 1 << entry % 8;
}

static bool add_chunk(gale_table *table)
{
	struct table_core *core = &table->core;
	struct table_chunk chunk = { 0 };
	size_t number = (size_t)table->chunk_count + 1;
	if (number == MAX_CHUNKS ||
	    !block_new_next(&chunk.block, table->account, table->chunk_bytes,
			    (size_t)FIRST_ENTRIES * core->entry_size + 1))
		return false;
	chunk.capacity = chunk.block.size * 8 / (core->entry_size * 8 + 1);
	table->chunk_bytes += chunk.block.size;

	core->bases =
		gale_resize(table->chunks ? core->bases : NULL, number + 1, sizeof(uintptr_t));
	core->bases[0] = 0;
	core->bases[number] = (uintptr_t)chunk.block.data - number * HUGE_PAGE;
	GALE_APPEND(table->chunks, table->chunk_count, chunk);
	return true;
}

static void prefetch_entry(const gale_table *table, uint32_t ref)
{
	const uintptr_t entry = (uintptr_t)entry_at(table->core.bases, ref);
	for (size_t at = 0; at < MIN(table->core.entry_size, MAX_PREFETCHED); at += CACHE_LINE)
		__builtin_prefetch((char *)(entry + at), 1);
}

// Returns the ref of a zeroed entry, or 0 if there is no memory.
static uint32_t alloc_entry(gale_table *table)
{
	if (table->free_count) {
		uint32_t *list = &table->free_lists[--table->free_count % FREE_LISTS], ref = *list;
		uint32_t *entry = (uint32_t *)entry_at(table->core.bases, ref);
		*list = *entry;
		prefetch_entry(table, *list);
		toggle_removed(table, ref);
		memset(entry, 0, table->core.entry_size);
		return ref;
	}
	struct table_chunk *last = table->chunks ? &table->chunks[table->chunk_count - 1] : NULL;
	if (!last || last->count == last->capacity) {
		if (!add_chunk(table))
			return 0;
		last = &table->chunks[table->chunk_count - 1];
	}
	return table->chunk_count << OFFSET_BITS | last->count++ * table->core.entry_size / 8;
}

static char *insert(gale_table *table, uint32_t tag, const char *key, text_key packed)
{
	struct table_core *core = &table->core;
	struct index_slot *reserved = index_reserve(&core->index, table->account, tag);
	if (!reserved)
		return NULL;
	const gale_text *text = (const gale_text *)key;
	bool long_text = table->has_text && !text_is_short(*text);
	if (long_text) {
		packed.long_size = text->size | LONG_TEXT;
		packed.long_text = gale_arena_alloc(&table->long_texts, text->size);
		if (!packed.long_text)
			return NULL;
		memcpy(packed.long_text, text->data, text->size);
	}
	uint32_t ref = alloc_entry(table);
	if (!ref) {
		if (long_text)
			gale_arena_recycle(&table->long_texts, packed.long_text, text->size);
		return NULL;
	}
	index_fill(&core->index, reserved, (struct index_slot){ tag, ref });
	char *entry = entry_at(core->bases, ref);
	memcpy(entry + core->key_offset, table->has_text ? (const char *)&packed : key,
	       core->key_size);
	return entry;
}

static char *search(const gale_table *table, uint32_t tag, const char *key)
{
	const struct table_core *core = &table->core;
	for (const struct index_slot *slot = index_start(&core->index, tag); slot->ref; slot++) {
		if (slot->tag != tag)
			continue;
		char *entry = entry_at(core->bases, slot->ref);
		const void *stored = entry + core->key_offset;
		if (table->has_text ? text_key_is(stored, *(const gale_text *)key)
				    : memcmp(stored, key, core->key_size) == 0)
			return entry;
	}
	return NULL;
}

// The slow path searches for, and may insert, each key that the fast match did not find.
static bool resolve_misses(gale_table *table, bool adding, const struct table_lookup *lookup,
			   void **values)
{
	bool room = true;
	for (size_t n = 0; n < lookup->miss_count; n++) {
		size_t i = lookup->misses[n];
		const char *key = lookup->keys + i * lookup->stride;
		values[i] = search(table, lookup->tags[i], key);
		// Stop inserting after one failure, or a flood would hammer the budget's atomic.
		if (!values[i] && adding && room) {
			values[i] = insert(table, lookup->tags[i], key,
					   table->has_text ? lookup->packed[i] : (text_key){ 0 });
			room = values[i];
		}
	}
	return room;
}

static void start_lookup(const gale_table *table, struct table_lookup *lookup, const char *keys,
			 size_t stride, size_t count)
{
	lookup->keys = keys;
	lookup->stride = stride;
	lookup->count = count;
	lookup->miss_count = 0;
	table->shape->hash(&table->core, lookup);
}

static bool look_up(gale_table *table, bool adding, const char *keys, size_t stride, size_t count,
		    void **values)
{
	struct table_index *index = &table->core.index;
	bool room = true;
	for (size_t done = 0; done < count; done += LOOKUP_MAX) {
		struct table_lookup lookup;
		size_t some = MIN(count - done, LOOKUP_MAX);
		if (adding && index_is_growing(index))
			index_keep_growing(index, table->account, some);
		start_lookup(table, &lookup, keys + done * stride, stride, some);
		if (index_is_growing(index)) {
			for (size_t i = 0; i < some; i++) {
				__builtin_prefetch(index_start(index, lookup.tags[i]));
				lookup.misses[lookup.miss_count++] = i;
			}
		} else {
			table->shape->match(&table->core, &lookup, values + done);
		}
		room &= resolve_misses(table, adding, &lookup, values + done);
	}
	return room;
}

bool gale_table_add(gale_table *table, const void *keys, size_t stride, unsigned count,
		    void **values)
{
	if (table->link.checks && count)
		table_store_check(table->link.store, keys);
	return look_up(table, true, keys, stride, count, values);
}

void gale_table_find(const gale_table *table, const void *keys, size_t stride, unsigned count,
		     void **values)
{
	look_up((gale_table *)table, false, keys, stride, count, values);
}

// Hashes the key of an entry, which also prefetches its slot.
static uint32_t tag_of(const gale_table *table, const void *value)
{
	const gale_text text = table->has_text ? gale_table_text(table, value) : (gale_text){ 0 };
	struct table_lookup lookup;
	start_lookup(table, &lookup, table->has_text ? &text : gale_table_key(table, value), 0, 1);
	return lookup.tags[0];
}

static void remove_entry(gale_table *table, void *value, uint32_t tag)
{
	const gale_text text = table->has_text ? gale_table_text(table, value) : (gale_text){ 0 };
	struct index_slot *slot = index_start(&table->core.index, tag);
	while (entry_at(table->core.bases, slot->ref) != value)
		slot++;
	uint32_t ref = slot->ref;
	index_remove(&table->core.index, slot);
	if (!text_is_short(text))
		gale_arena_recycle(&table->long_texts, (void *)text.data, text.size);

	toggle_removed(table, ref);
	uint32_t *list = &table->free_lists[table->free_count++ % FREE_LISTS];
	*(uint32_t *)value = *list;
	*list = ref;
}

void gale_table_remove(gale_table *table, void *value)
{
	remove_entry(table, value, tag_of(table, value));
}

void gale_table_remove_bulk(gale_table *table, void *const *values, unsigned count)
{
	for (size_t done = 0; done < count; done += LOOKUP_MAX) {
		uint32_t tags[LOOKUP_MAX];
		const size_t some = MIN(count - done, LOOKUP_MAX);
		for (size_t i = 0; i < some; i++)
			tags[i] = tag_of(table, values[done + i]);
		for (size_t i = 0; i < some; i++)
			remove_entry(table, values[done + i], tags[i]);
	}
}

unsigned gale_table_walk(const gale_table *table, gale_table_cursor *cursor, void **values,
			 unsigned room)
{
	const size_t entry_size = table->core.entry_size;
	const bool whole = !table->free_count;
	unsigned count = 0;
	while (count < room && cursor->chunk < table->chunk_count) {
		const struct table_chunk chunk = table->chunks[cursor->chunk];
		const uint8_t *removed = removed_bits(table, &chunk);
		uint32_t entry = cursor->entry;
		for (; count < room && entry < chunk.count; entry++)
			if (whole || !(removed[entry / 8] >> entry % 8 & 1))
				values[count++] = chunk.block.data + entry * entry_size;
		cursor->entry = entry;
		if (entry < chunk.capacity)
			break;
		*cursor = (gale_table_cursor){ .chunk = cursor->chunk + 1 };
	}
	return count;
}

void *gale_table_next(const gale_table *table, gale_table_cursor *cursor)
{
	void *value;
	return gale_table_walk(table, cursor, &value, 1) ? value : NULL;
}
