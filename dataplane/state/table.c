// SPDX-License-Identifier: BSD-3-Clause
// The keyed table. Entries, each a value and then its key, are packed into chunks in the order of
// their arrival; the index (index.h) finds them.
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>

#include <gale/memory.h>
#include <gale/table.h>

#include "dataplane/state/index.h"
#include "dataplane/state/key.h"

enum {
	// An entry's place is its chunk's number, above its offset there in words.
	OFFSET_BITS = 18,
	MOST_CHUNKS = 1 << (PLACE_BITS - OFFSET_BITS),
	FIRST_ENTRIES = 4,
	// Keys whose cache misses overlap. Their rows, slots and entries fit the first-level cache.
	GROUP = 64,
};
_Static_assert(HUGE_PAGE == sizeof(uint64_t) << OFFSET_BITS, "a place can address a whole chunk");

// Entries, and after them a bit for each that is set while it is removed.
struct chunk {
	struct block block;
	uint32_t count, capacity;
};

struct gale_table {
	struct index index;
	struct chunk *chunks;
	uint32_t chunk_count;
	uint32_t entry_size, key_offset, key_size;
	int shape;
	size_t chunk_bytes;
	size_t vacancies; // removed entries; each begins with the place of the next
	uint64_t vacant;
	gale_arena long_texts;
	gale_account *account, own_account;
};

static struct hash_seed seed;

__attribute__((constructor)) static void choose_seed(void)
{
	if (getentropy(&seed, sizeof(seed)))
		abort();
}

gale_table *gale_table_new_on(gale_account *account, size_t key_size, size_t value_size)
{
	gale_table *table = gale_alloc(1, sizeof(*table));
	index_init(&table->index);
	table->shape = key_shape(key_size);
	table->key_size = key_size == GALE_TEXT_KEY ? sizeof(text_key) : (uint32_t)key_size;
	table->key_offset = (uint32_t)roundup(value_size, 8);
	table->entry_size = table->key_offset + roundup(table->key_size, 8);
	table->account = table->long_texts.account = account ? account : &table->own_account;
	return table;
}

gale_table *gale_table_new(gale_task *task, size_t key_size, size_t value_size)
{
	gale_table *table = gale_table_new_on(NULL, key_size, value_size);
	table->own_account.task = task;
	return table;
}

bool gale_table_dismantle(gale_table *table)
{
	if (!table)
		return true;
	size_t freed = 0;
	for (size_t bytes; (bytes = index_release_some(&table->index, table->account));)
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
	return table->index.count;
}

const void *gale_table_key(const gale_table *table, const void *value)
{
	return (const char *)value + table->key_offset;
}

gale_text gale_table_text(const gale_table *table, const void *value)
{
	return text_of_key(gale_table_key(table, value));
}

static inline size_t chunk_of(uint64_t place)
{
	return (place & PLACE_MASK) >> OFFSET_BITS;
}

static inline size_t offset_of(uint64_t place)
{
	return (place & ((1 << OFFSET_BITS) - 1)) * sizeof(uint64_t);
}

// Of a place, or a slot.
static inline char *entry_at(const struct chunk *chunks, uint64_t place)
{
	return chunks[chunk_of(place)].block.data + offset_of(place);
}

static uint8_t *removed_bits(const gale_table *table, const struct chunk *chunk)
{
	return (uint8_t *)chunk->block.data + (size_t)chunk->capacity * table->entry_size;
}

static void toggle_removed(gale_table *table, uint64_t place)
{
	size_t entry = offset_of(place) / table->entry_size;
	removed_bits(table, &table->chunks[chunk_of(place)])[entry / 8] ^= 1 << entry % 8;
}

static bool add_chunk(gale_table *table)
{
	struct chunk chunk = { 0 };
	if (table->chunk_count == MOST_CHUNKS ||
	    !block_new_next(&chunk.block, table->account, table->chunk_bytes,
			    (size_t)FIRST_ENTRIES * table->entry_size + 1))
		return false;
	chunk.capacity = (uint32_t)(chunk.block.size * 8 / (table->entry_size * 8 + 1));
	table->chunk_bytes += chunk.block.size;
	GALE_APPEND(table->chunks, table->chunk_count, chunk);
	return true;
}

// Finds the place for a new entry, and zeroes it.
static bool take_place(gale_table *table, uint64_t *place)
{
	if (table->vacancies) {
		char *entry = entry_at(table->chunks, *place = table->vacant);
		table->vacant = load_word(entry);
		table->vacancies--;
		toggle_removed(table, *place);
		memset(entry, 0, table->entry_size);
		return true;
	}
	size_t last = (size_t)table->chunk_count - 1;
	if (!table->chunk_count || table->chunks[last].count == table->chunks[last].capacity) {
		if (!add_chunk(table))
			return false;
		last++;
	}
	size_t offset = (size_t)table->chunks[last].count++ * table->entry_size;
	*place = last << OFFSET_BITS | offset / sizeof(uint64_t);
	return true;
}

static char *insert(gale_table *table, uint64_t tag, const char *key, text_key *packed)
{
	if (!index_make_room(&table->index, table->account, tag))
		return NULL;
	const gale_text *text = (const gale_text *)key;
	bool long_text = table->shape == SHAPE_TEXT && !text_is_short(*text);
	if (long_text) {
		packed->long_text = gale_arena_alloc(&table->long_texts, text->size);
		if (!packed->long_text)
			return NULL;
		memcpy(packed->long_text, text->data, text->size);
	}
	uint64_t place;
	if (!take_place(table, &place)) {
		if (long_text)
			gale_arena_recycle(&table->long_texts, packed->long_text, text->size);
		return NULL;
	}
	index_insert(&table->index, tag | place);
	char *entry = entry_at(table->chunks, place);
	memcpy(entry + table->key_offset, table->shape == SHAPE_TEXT ? (const char *)packed : key,
	       table->key_size);
	return entry;
}

// The slot of a key, or the empty one that ends its probe.
ALWAYS_INLINE uint64_t *probe(int shape, const gale_table *table, uint64_t tag, const char *key,
			      const text_key *packed)
{
	uint64_t *slot = index_start(&table->index, tag);
	for (; *slot; slot++)
		if ((*slot ^ tag) <= PLACE_MASK &&
		    key_equals(shape, entry_at(table->chunks, *slot) + table->key_offset, key,
			       table->key_size, packed))
			break;
	return slot;
}

// Three passes, each of which prefetches for the next: hash the keys, take the first slot with
// each one's tag, and compare the keys. Keys that are then still unsettled are nearly always new;
// they are added to `grown` unless that is NULL.
ALWAYS_INLINE bool look_up(int shape, const gale_table *table, gale_table *grown, const char *keys,
			   size_t stride, unsigned count, void **restrict values)
{
	const size_t key_size = table->key_size, key_offset = table->key_offset;
	const size_t last_byte = table->entry_size - 1;
	const struct chunk *chunks = table->chunks;
	const struct hash_seed secret = seed;
	uint64_t tags[GROUP];
	const uint64_t *starts[GROUP];
	text_key packed[GROUP];

	const struct slots slots = table->index.current;
	const char *key = keys;
	for (unsigned i = 0; i < count; i++, key += stride) {
		tags[i] = index_tag(key_hash(shape, &secret, key, key_size, &packed[i]));
		__builtin_prefetch(starts[i] = slots_start(&slots, tags[i]));
	}
	if (index_is_growing(&table->index))
		for (unsigned i = 0; i < count; i++)
			__builtin_prefetch(starts[i] = index_start(&table->index, tags[i]));

	for (unsigned i = 0; i < count; i++) {
		const uint64_t *slot = starts[i];
		while ((*slot ^ tags[i]) > PLACE_MASK && *slot)
			slot++;
		char *entry = NULL;
		if (__builtin_expect(*slot != 0, 1)) {
			entry = entry_at(chunks, *slot);
			__builtin_prefetch(entry);
			__builtin_prefetch(entry + last_byte);
		}
		values[i] = entry;
	}

	uint8_t unsettled[GROUP];
	unsigned unsettled_count = 0;
	key = keys;
	for (unsigned i = 0; i < count; i++, key += stride) {
		const char *entry = values[i];
		if (__builtin_expect(!entry || !key_equals(shape, entry + key_offset, key, key_size,
							   &packed[i]),
				     0))
			unsettled[unsettled_count++] = (uint8_t)i;
	}

	bool room = true;
	for (unsigned n = 0; n < unsettled_count; n++) {
		unsigned i = unsettled[n];
		key = keys + i * stride;
		uint64_t slot = *probe(shape, table, tags[i], key, &packed[i]);
		values[i] = slot ? entry_at(table->chunks, slot) : NULL;
		// After one refusal the rest do not ask: a flood would hammer the budget's counter.
		if (!slot && grown && room)
			room = (values[i] = insert(grown, tags[i], key, &packed[i])) != NULL;
	}
	return room;
}

static bool look_up_all(const gale_table *table, gale_table *grown, const char *keys, size_t stride,
			unsigned count, void **values)
{
	bool room = true;
	for (unsigned done = 0; done < count; done += GROUP) {
		unsigned group = MIN(count - done, GROUP);
		if (grown && index_is_growing(&grown->index))
			index_keep_growing(&grown->index, grown->account, group);
#define LOOK_UP(shape)                                                                             \
	room &= look_up(shape, table, grown, keys + done * stride, stride, group, values + done)
		WITH_SHAPE(table->shape, LOOK_UP)
	}
	return room;
}

bool gale_table_add(gale_table *table, const void *keys, size_t stride, unsigned count,
		    void **values)
{
	return look_up_all(table, table, keys, stride, count, values);
}

void gale_table_find(const gale_table *table, const void *keys, size_t stride, unsigned count,
		     void **values)
{
	look_up_all(table, NULL, keys, stride, count, values);
}

void gale_table_remove(gale_table *table, void *value)
{
	const char *key = gale_table_key(table, value);
	gale_text text = { 0 };
	if (table->shape == SHAPE_TEXT) {
		text = gale_table_text(table, value);
		key = (const char *)&text;
	}
	text_key packed;
	uint64_t hash;
#define HASH(shape) hash = key_hash(shape, &seed, key, table->key_size, &packed)
	WITH_SHAPE(table->shape, HASH)

	uint64_t *slot = index_start(&table->index, index_tag(hash));
	while (entry_at(table->chunks, *slot) != value)
		slot++;
	uint64_t place = *slot & PLACE_MASK;
	index_remove(&table->index, slot);
	if (!text_is_short(text))
		gale_arena_recycle(&table->long_texts, (void *)text.data, text.size);

	toggle_removed(table, place);
	memcpy(value, &table->vacant, sizeof(table->vacant));
	table->vacant = place;
	table->vacancies++;
}

unsigned gale_table_walk(const gale_table *table, gale_table_cursor *cursor, void **values,
			 unsigned room)
{
	unsigned count = 0;
	while (count < room && cursor->chunk < table->chunk_count) {
		const struct chunk *chunk = &table->chunks[cursor->chunk];
		const uint8_t *removed = removed_bits(table, chunk);
		uint32_t entry = cursor->entry;
		for (; count < room && entry < chunk->count; entry++)
			if (!table->vacancies || !(removed[entry / 8] >> entry % 8 & 1))
				values[count++] =
					chunk->block.data + (size_t)entry * table->entry_size;
		cursor->entry = entry;
		if (entry < chunk->capacity)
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
