// SPDX-License-Identifier: BSD-3-Clause
// The keyed table and arenas, against plain arrays.
#include <criterion/criterion.h>
#include <stdlib.h>

#include <gale/memory.h>
#include <gale/table_pool.h>

#include "tests/state/random.h"

enum { BATCH = 100, LONGEST = 100 };

// Key `id` of a size: the same bytes but for the id, which lies anywhere in them.
struct key {
	char bytes[LONGEST + GALE_VIEW_PADDING];
	gale_text text;
};

static void make_key(struct key *key, size_t size, uint32_t id, uint64_t noise)
{
	size_t length = size != GALE_TEXT_KEY ? size : id ? 3 + id % 40 : 0;
	memset(key->bytes, (int)noise, sizeof(key->bytes));
	memset(key->bytes, 0, length);
	size_t width = length < 3 ? length : 3;
	memcpy(key->bytes + (length - width) * (length % 3) / 2, &id, width);
	key->text = (gale_text){ key->bytes, length };
}

static const void *keys_of(const struct key *keys, size_t size)
{
	return size == GALE_TEXT_KEY ? (const void *)&keys->text : keys->bytes;
}

static void check_walk(const gale_table *table, size_t size, void *const *model, uint32_t ids)
{
	size_t expected = 0, seen = 0;
	for (uint32_t id = 0; id < ids; id++)
		expected += model[id] != NULL;
	gale_table_cursor cursor = { 0 };
	bool right = true;
	for (uint32_t *value; (value = gale_table_next(table, &cursor)); seen++) {
		struct key key;
		make_key(&key, size, *value - 1, 0);
		gale_text stored = size == GALE_TEXT_KEY
					   ? gale_table_text(table, value)
					   : (gale_text){ gale_table_key(table, value), size };
		right &= model[*value - 1] == value && stored.size == key.text.size &&
			 memcmp(stored.data, key.bytes, stored.size) == 0;
	}
	cr_assert(right, "key size %zu", size);
	cr_assert_eq(seen, expected);
	cr_assert_eq(gale_table_count(table), expected);
}

// Adds, finds and removes at random. A value is its key's id plus one.
static void use_at_random(gale_table *table, size_t size, uint32_t ids, unsigned rounds)
{
	uint64_t random = size;
	void **model = gale_alloc(ids, sizeof(*model));
	bool right = true;
	for (unsigned round = 0; round < rounds && right; round++) {
		struct key keys[BATCH];
		uint32_t id[BATCH];
		void *values[BATCH];
		unsigned count = random_below(&random, BATCH + 1),
			 action = random_below(&random, 4);
		for (unsigned i = 0; i < count; i++)
			make_key(&keys[i], size, id[i] = random_below(&random, ids), random);
		if (action)
			right &= gale_table_add(table, keys_of(keys, size), sizeof(*keys), count,
						values);
		else
			gale_table_find(table, keys_of(keys, size), sizeof(*keys), count, values);

		for (unsigned i = 0; i < count; i++) {
			if (action && !model[id[i]]) {
				right &= *(uint32_t *)values[i] == 0;
				*(uint32_t *)(model[id[i]] = values[i]) = id[i] + 1;
			}
			right &= values[i] == model[id[i]];
		}
		unsigned removed = 0;
		for (unsigned i = 0; i < count && !action; i++) {
			if (model[id[i]] && count % 2)
				gale_table_remove(table, model[id[i]]);
			else if (model[id[i]])
				values[removed++] = model[id[i]];
			model[id[i]] = NULL;
		}
		gale_table_remove_bulk(table, values, removed);
	}
	cr_assert(right, "key size %zu", size);
	check_walk(table, size, model, ids);
	free(model);
}

static void agree_with_model(size_t size, uint32_t ids, unsigned rounds)
{
	gale_account account = { 0 };
	gale_table *table = gale_table_new_on(&account, size, sizeof(uint32_t));
	use_at_random(table, size, ids, rounds);
	gale_table_free(table);
	cr_assert_eq(account.used, 0);
	cr_assert_eq(account.reserved, 0);
}

// Returns how many bytes the pool then keeps.
static size_t use_from_pool(gale_table_pool *pool, uint32_t ids, unsigned rounds)
{
	gale_table *table = gale_table_pool_take(pool);
	use_at_random(table, pool->key_size, ids, rounds);
	while (!gale_table_pool_give(pool, table))
		;
	cr_assert_leq(pool->bytes, pool->limit);
	return pool->bytes;
}

Test(table, one_from_a_pool_is_as_good_as_new_and_keeps_only_what_it_needed)
{
	static const size_t sizes[] = { GALE_TEXT_KEY, 4, 37, 80 };
	for (size_t i = 0; i < GALE_COUNT(sizes); i++) {
		gale_account account = { 0 };
		gale_table_pool pool = { &account, sizes[i], sizeof(uint32_t), .limit = 64 << 20 };
		// Some of these end while the index grows.
		for (unsigned rounds = 0; rounds < 1200; rounds += 45)
			use_from_pool(&pool, 500000, rounds);
		const size_t large = use_from_pool(&pool, 500000, 1200);
		cr_assert_eq(use_from_pool(&pool, 500000, 1200), large);
		cr_assert_lt(use_from_pool(&pool, 50, 100), large / 20);
		pool.limit = large / 2;
		cr_assert_eq(use_from_pool(&pool, 500000, 1200), 0);
		cr_assert_gt(use_from_pool(&pool, 50, 100), 0);
		while (!gale_table_pool_dismantle(&pool))
			;
		cr_assert_eq(account.used, 0);
	}
}

Test(table, keys_of_every_size_agree_with_a_model)
{
	for (size_t size = 0; size <= LONGEST; size++)
		agree_with_model(size, size == 1 ? 256 : 5000, 200);
}

Test(table, agrees_with_a_model_while_it_grows)
{
	agree_with_model(37, 500000, 16000);
	agree_with_model(GALE_TEXT_KEY, 500000, 16000);
}

Test(table, text_that_differs_only_in_trailing_zeros_is_different)
{
	static const char zeros[64 + GALE_VIEW_PADDING];
	gale_table *table = gale_table_new(NULL, GALE_TEXT_KEY, 0);
	for (size_t size = 0; size < 64; size++) {
		void *value;
		cr_assert(gale_table_add(table, &(gale_text){ size ? zeros : NULL, size }, 0, 1,
					 &value));
		cr_assert_eq(gale_table_text(table, value).size, size);
	}
	gale_table_free(table);
}

static void *add(gale_table *table, uint64_t key)
{
	void *value;
	bool added = gale_table_add(table, &key, 0, 1, &value);
	return added ? value : NULL;
}

Test(table, a_walk_survives_growth_and_removal)
{
	enum { KEYS = 20000 };
	gale_table *table = gale_table_new(NULL, sizeof(uint64_t), sizeof(uint64_t));
	for (uint64_t key = 0; key < KEYS; key++)
		add(table, key);
	uint64_t expected = 0, fresh = KEYS;
	gale_table_cursor cursor = { 0 };
	for (void *value; expected < KEYS && (value = gale_table_next(table, &cursor));
	     expected++) {
		if (*(const uint64_t *)gale_table_key(table, value) != expected)
			break;
		if (expected % 2)
			gale_table_remove(table, value);
		for (int i = 0; i < 3; i++)
			add(table, fresh++);
	}
	cr_assert_eq(expected, KEYS);
	gale_table_free(table);
}

Test(table, at_its_limit_it_refuses_only_new_keys)
{
	gale_account account = { .limit = 1 << 20 };
	gale_table *table = gale_table_new_on(&account, sizeof(uint64_t), 64);
	void *first = add(table, 0);
	cr_assert_lt(account.used, 1000);
	uint64_t count = 1;
	while (add(table, count))
		count++;
	cr_assert_gt(count, 8000);
	cr_assert_leq(account.used, account.limit);
	cr_assert_eq(gale_table_count(table), count);
	cr_assert_eq(add(table, 0), first);

	gale_table_remove(table, first);
	cr_assert_not_null(add(table, count));
	cr_assert_null(add(table, 0));
	gale_table_free(table);
}

Test(table, an_account_is_overdrawn_until_it_is_back_within_its_limit)
{
	gale_account account = { .limit = 1000, .overdraw = true };
	cr_assert(gale_charge(&account, 1000));
	cr_assert_not(gale_is_overdrawn(&account));
	cr_assert(gale_charge(&account, 1));
	cr_assert(gale_is_overdrawn(&account));
	gale_refund(&account, 1);
	cr_assert_not(gale_is_overdrawn(&account));
}

Test(table, is_dismantled_in_pieces)
{
	gale_account account = { 0 };
	gale_table *table = gale_table_new_on(&account, sizeof(uint64_t), 64);
	for (uint64_t key = 0; key < 300000; key++)
		add(table, key);
	for (bool gone = false; !gone;) {
		size_t before = account.used;
		gone = gale_table_dismantle(table);
		cr_assert_leq(before - account.used, 4 << 20);
	}
	cr_assert_eq(account.used, 0);
}

Test(table, a_last_walk_gives_every_key_while_its_memory_is_freed)
{
	enum { KEYS = 1 << 20 };
	gale_account account = { 0 };
	gale_table *table = gale_table_new_on(&account, sizeof(uint64_t), sizeof(uint64_t));
	for (uint64_t key = 0; key < KEYS; key++) {
		void *value;
		gale_table_add(table, &key, 0, 1, &value);
	}
	const size_t whole = account.used;
	gale_table_cursor cursor = { 0 };
	uint64_t in_order = 0;
	for (const void *value; (value = gale_table_next(table, &cursor));) {
		gale_table_release_walked(table, cursor);
		in_order += *(const uint64_t *)gale_table_key(table, value) == in_order;
	}
	cr_assert_eq(in_order, KEYS);
	cr_assert_lt(account.used, whole / 4);
	gale_table_free(table);
	cr_assert_eq(account.used, 0);
}

Test(arena, objects_are_zeroed_and_never_overlap)
{
	enum { OBJECTS = 300 };
	uint64_t random = 1;
	gale_account account = { 0 };
	gale_arena arena = { &account };
	unsigned char *objects[OBJECTS] = { 0 };
	size_t sizes[OBJECTS];
	bool right = true;
	for (unsigned round = 0; round < 10000; round++) {
		unsigned i = random_below(&random, OBJECTS);
		if (objects[i]) {
			for (size_t at = 0; at < sizes[i]; at++)
				right &= objects[i][at] == (i % 255) + 1;
			gale_arena_recycle(&arena, objects[i], sizes[i]);
		}
		sizes[i] = round % 5000 ? 1 + random_below(&random, 2 << round % 15) : 3 << 20;
		objects[i] = gale_arena_alloc(&arena, sizes[i]);
		for (size_t at = 0; at < sizes[i]; at++)
			right &= objects[i][at] == 0;
		memset(objects[i], (int)(i % 255) + 1, sizes[i]);
	}
	cr_assert(right);
	gale_arena_clear(&arena);
	cr_assert_eq(account.used, 0);
}
