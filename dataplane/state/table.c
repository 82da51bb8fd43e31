// SPDX-License-Identifier: BSD-3-Clause
// The keyed table. An entry is a value followed by its key. Entries are packed into chunks in the
// order in which they were added, and the index (index.h) finds them.
#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>
#include <gale/table.h>

#include "dataplane/state/lookup.h"
#include "dataplane/state/table_reuse.h"
#include "dataplane/state/table_store.h"

enum { FIRST_ENTRIES = 4, FREE_LISTS = 8 };
// Entries are added and walked in the order of their addresses, but the CPU's own prefetcher stops
// at the end of each small page.
enum { BYTES_AHEAD = 1024 };

// A chunk holds an array of entries, followed by a bitmap of those that have been removed.
struct table_chunk {
	struct block block;
	uint32_t count, capacity;
};

struct gale_table {
	struct table_core core;
	struct table_chunk *chunks; // chunks[0] is chunk number 1
	uint32_t chunk_count; // of those in use
	uint32_t chunks_held; // with the empty ones that follow those, after table_clear_some
	uint32_t chunks_walked; // and freed, by gale_table_release_walked
	// Removed entries form a stack that is dealt over several lists, so that each entry can be
	// prefetched well before it is reused. An entry begins with the ref of the next in its
	// list.
	uint32_t free_count, free_lists[FREE_LISTS];
	size_t chunk_bytes;
	gale_arena long_texts;
	gale_account *account, own_account;
	struct table_link link;
	struct table_reuse reuse;
};

static uintptr_t no_bases[1];

gale_table *gale_table_new_on(gale_account *account, size_t key_size, size_t value_size)
{
	gale_table *table = gale_alloc(1, sizeof(*table));
	struct table_core *core = &table->core;
	index_init(&core->index);
	core->bases = no_bases;
	core->loops = lookup_loops_for(key_size);
	core->has_text = key_size == GALE_TEXT_KEY;
	core->key_size = core->has_text ? sizeof(text_key) : key_size;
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

struct table_reuse *table_reuse_of(gale_table *table)
{
	return &table->reuse;
}

size_t table_bytes(const gale_table *table)
{
	return sizeof(*table) + table->chunk_bytes + table->core.index.current.block.size;
}

static size_t release_last_chunk(gale_table *table)
{
	const size_t bytes =
		block_release_some(&table->chunks[--table->chunks_held].block, table->account);
	table->chunk_bytes -= bytes;
	return bytes;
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
	while (table->chunks_held)
		if ((freed += release_last_chunk(table)) >= HUGE_PAGE)
			return false;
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

bool table_clear_some(gale_table *table)
{
	if (table->chunks_held > table->chunk_count) {
		release_last_chunk(table);
		return false;
	}
	if (!gale_arena_dismantle(&table->long_texts) ||
	    !index_clear_some(&table->core.index, table->account))
		return false;
	for (struct table_chunk *chunk = table->chunks; table->chunk_count;
	     table->chunk_count--, chunk++) {
		if (table->free_count)
			memset(removed_bits(table, chunk), 0, howmany(chunk->count, 8));
		chunk->count = 0;
	}
	table->free_count = 0;
	memset(table->free_lists, 0, sizeof table->free_lists);
	return true;
}

static bool add_chunk(gale_table *table)
{
	if (table->chunk_count < table->chunks_held) {
		table->chunk_count++;
		return true;
	}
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
	GALE_APPEND(table->chunks, table->chunks_held, chunk);
	table->chunk_count++;
	return true;
}

static void prefetch_entry(const gale_table *table, uint32_t ref)
{
	gale_prefetch(entry_at(table->core.bases, ref),
		      MIN(table->core.entry_size, MAX_PREFETCHED));
}

// Returns the ref of an entry, which is not zeroed, or 0 if there is no memory.
static inline uint32_t alloc_entry(gale_table *table)
{
	if (table->free_count) {
		uint32_t *list = &table->free_lists[--table->free_count % FREE_LISTS], ref = *list;
		uint32_t *entry = (uint32_t *)entry_at(table->core.bases, ref);
		*list = *entry;
		prefetch_entry(table, *list);
		toggle_removed(table, ref);
		return ref;
	}
	struct table_chunk *last =
		table->chunk_count ? &table->chunks[table->chunk_count - 1] : NULL;
	if (!last || last->count == last->capacity) {
		if (!add_chunk(table))
			return 0;
		last = &table->chunks[table->chunk_count - 1];
	}
	const uint32_t offset = last->count++ * table->core.entry_size;
	__builtin_prefetch((char *)((uintptr_t)last->block.data + offset + BYTES_AHEAD), 1);
	return table->chunk_count << OFFSET_BITS | offset / 8;
}

// For the few words of most entries, a call of memset or memcpy would cost more than the work.
static inline void fill_entry(const struct table_core *core, char *entry, const char *key)
{
	enum { BLOCK = 16, MOST_INLINE = 4 * BLOCK };
	const size_t key_offset = core->key_offset, key_size = core->key_size;
	const size_t entry_size = core->entry_size;
	char *own_key = entry + key_offset;
	if (key_size < BLOCK || key_size > MOST_INLINE || key_offset > MOST_INLINE) {
		memset(entry, 0, entry_size);
		memcpy(own_key, key, key_size);
		return;
	}
	for (size_t at = 0; at < MOST_INLINE && at < key_offset; at += BLOCK)
		memset(entry + at, 0, BLOCK);
	memset(entry + entry_size - sizeof(uint64_t), 0, sizeof(uint64_t));
	for (size_t at = 0; at < MOST_INLINE && at + BLOCK < key_size; at += BLOCK)
		memcpy(own_key + at, key + at, BLOCK);
	memcpy(own_key + key_size - BLOCK, key + key_size - BLOCK, BLOCK);
}

static inline char *insert(gale_table *table, struct index_bucket *end, uint32_t tag,
			   const char *key, text_key packed)
{
	struct table_core *core = &table->core;
	struct index_bucket *reserved = index_reserve(&core->index, table->account, tag, end);
	if (!reserved)
		return NULL;
	const gale_text *text = (const gale_text *)key;
	bool long_text = core->has_text && !text_is_short(*text);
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
	index_fill(&core->index, reserved, tag, ref);
	char *entry = entry_at(core->bases, ref);
	fill_entry(core, entry, core->has_text ? (const char *)&packed : key);
	return entry;
}

// Returns the key's entry. If it has none, *end is the bucket at which its probe ends.
static inline char *search(const gale_table *table, uint32_t tag, const char *key,
			   struct index_bucket **end)
{
	const struct table_core *core = &table->core;
	for (struct index_bucket *bucket = index_home(&core->index, tag);; bucket++) {
		for (unsigned slots = bucket_matches(bucket, tag); slots; slots &= slots - 1) {
			char *entry = entry_at(core->bases, bucket->refs[__builtin_ctz(slots)]);
			const void *stored = entry + core->key_offset;
			if (core->has_text ? text_key_is(stored, *(const gale_text *)key)
					   : memcmp(stored, key, core->key_size) == 0)
				return entry;
		}
		if (!bucket_is_full(bucket)) {
			*end = bucket;
			return NULL;
		}
	}
}

// The slow path searches for, and may insert, each key that the fast match did not find.
static bool resolve_misses(gale_table *table, bool adding, const struct table_lookup *lookup,
			   void **values)
{
	bool room = true;
	for (size_t n = 0; n < lookup->miss_count; n++) {
		size_t i = lookup->misses[n];
		const char *key = lookup->keys + i * lookup->stride;
		struct index_bucket *end = NULL;
		values[i] = search(table, lookup->tags[i], key, &end);
		// Stop inserting after one failure, or a flood would hammer the budget's atomic.
		if (!end || !adding || !room)
			continue;
		values[i] = insert(table, end, lookup->tags[i], key,
				   table->core.has_text ? lookup->packed[i] : (text_key){ 0 });
		room = values[i];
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
	table->core.loops.hash(&table->core, lookup);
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
		// The passes of lookup_match overlap misses, of which a single key has too few.
		if (index_is_growing(index) || some == 1) {
			for (size_t i = 0; i < some; i++) {
				__builtin_prefetch(index_home(index, lookup.tags[i]));
				lookup.misses[lookup.miss_count++] = i;
			}
		} else {
			lookup_match(&table->core, &lookup, values + done);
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

// Hashes the key of an entry, which also prefetches its bucket.
static uint32_t tag_of(const gale_table *table, const void *value)
{
	const gale_text text =
		table->core.has_text ? gale_table_text(table, value) : (gale_text){ 0 };
	struct table_lookup lookup;
	start_lookup(table, &lookup, table->core.has_text ? &text : gale_table_key(table, value), 0,
		     1);
	return lookup.tags[0];
}

static void remove_entry(gale_table *table, void *value, uint32_t tag)
{
	const gale_text text =
		table->core.has_text ? gale_table_text(table, value) : (gale_text){ 0 };
	struct index_bucket *bucket = index_home(&table->core.index, tag);
	unsigned slots = bucket_matches(bucket, tag);
	while (!slots || entry_at(table->core.bases, bucket->refs[__builtin_ctz(slots)]) != value)
		slots = slots ? slots & (slots - 1) : bucket_matches(++bucket, tag);
	const uint32_t ref = bucket->refs[__builtin_ctz(slots)];
	index_remove(&table->core.index, bucket, __builtin_ctz(slots));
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
		for (; count < room && entry < chunk.count; entry++) {
			char *value = chunk.block.data + entry * entry_size;
			__builtin_prefetch((char *)((uintptr_t)value + BYTES_AHEAD));
			if (whole || !(removed[entry / 8] >> entry % 8 & 1))
				values[count++] = value;
		}
		cursor->entry = entry;
		if (entry < chunk.capacity)
			break;
		*cursor = (gale_table_cursor){ .chunk = cursor->chunk + 1 };
	}
	return count;
}

void gale_table_release_walked(gale_table *table, gale_table_cursor cursor)
{
	size_t freed = index_release_some(&table->core.index, table->account);
	// The last value lies in the chunk before the cursor's, if it was the last of that.
	for (; freed <= HUGE_PAGE && table->chunks_walked + 1 < cursor.chunk;
	     table->chunks_walked++) {
		const size_t bytes = block_release_some(&table->chunks[table->chunks_walked].block,
							table->account);
		table->chunk_bytes -= bytes;
		freed += bytes;
	}
}

void *gale_table_next(const gale_table *table, gale_table_cursor *cursor)
{
	void *value;
	return gale_table_walk(table, cursor, &value, 1) ? value : NULL;
}
