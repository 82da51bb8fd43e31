// SPDX-License-Identifier: BSD-3-Clause
// A replayed row has nothing but its content to be known by. So the key of a tracked row is a hash
// of its content and of how many equal rows were delivered before it. The hash is cryptographic,
// since a sender who could make two messages collide would have the server discard one.
#include "webhook_key.h"

#include <stdio.h>
#include <stdlib.h>

#include <openssl/sha.h>

#include <gale/buffer.h>
#include <gale/state.h>

#define SAVE_POLL (200 * GALE_MICROSECOND)

enum { RECENT_MAX = 250000 };

// A row without deliveries carries only the nonce.
struct webhook_saved_count {
	uint8_t digest[WEBHOOK_KEY_BYTES];
	uint64_t nonce, deliveries;
};

void webhook_keys_init(struct webhook_keys *keys, gale_task *task, bool identified)
{
	*keys = (struct webhook_keys){
		.method = identified              ? KEY_OF_FIELDS
			  : gale_is_tracked(task) ? KEY_OF_CONTENT
						  : KEY_RANDOM,
		.task = task,
		.account = { task, .overdraw = true },
	};
	arc4random_buf(&keys->nonce, sizeof keys->nonce);
}

void webhook_keys_free(struct webhook_keys *keys)
{
	gale_table_free(keys->recent);
}

static bool try_to_become(struct webhook_keys *keys, unsigned user)
{
	unsigned was = KEYS_FREE;
	return atomic_compare_exchange_strong(&keys->user, &was, user);
}

// Saving takes several turns, so it cannot hold a mutex. A run that fails may never finish it.
static bool acquire(struct webhook_keys *keys, gale_io *io)
{
	while (!try_to_become(keys, KEYS_IN_USE))
		if (gale_io_wait(io, -1, 0, SAVE_POLL) < 0)
			return false;
	return true;
}

static uint64_t *deliveries_of(struct webhook_keys *keys, const uint8_t *digest)
{
	if (!keys->recent || gale_table_count(keys->recent) == RECENT_MAX) {
		// Counts are about to be forgotten, so no later key may equal an earlier one.
		keys->nonce += keys->recent != NULL;
		gale_table_free(keys->recent);
		keys->recent =
			gale_table_new_on(&keys->account, WEBHOOK_KEY_BYTES, sizeof(uint64_t));
	}
	void *count;
	gale_table_add(keys->recent, digest, 0, 1, &count);
	return count;
}

bool webhook_keys_next(struct webhook_keys *keys, gale_io *io, gale_text content)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	if (keys->method == KEY_RANDOM) {
		arc4random_buf(digest, WEBHOOK_KEY_BYTES);
	} else {
		GALE_AUTO_BUFFER gale_buffer hashed = { 0 };
		gale_buffer_printf(&hashed, "%s\n%s\n", gale_topology_name(keys->task),
				   gale_component_name(keys->task));
		// A task counts only its own deliveries, and only since it started. Without the
		// nonce, a new message could get the key of an equal one, and the server would
		// discard it.
		if (keys->method == KEY_OF_CONTENT) {
			if (!acquire(keys, io))
				return false;
			SHA256((const uint8_t *)content.data, content.size, digest);
			keys->delivered = deliveries_of(keys, digest);
			gale_buffer_printf(&hashed, "%llx %llu\n", (unsigned long long)keys->nonce,
					   (unsigned long long)*keys->delivered);
			keys->user = KEYS_FREE;
		}
		gale_buffer_add(&hashed, content.data, content.size);
		SHA256((const uint8_t *)hashed.data, hashed.size, digest);
	}
	for (size_t i = 0; i < WEBHOOK_KEY_BYTES; i++)
		snprintf(keys->text + 2 * i, sizeof "ff", "%02x", digest[i]);
	return true;
}

void webhook_keys_delivered(struct webhook_keys *keys, gale_io *io)
{
	if (keys->delivered && acquire(keys, io)) {
		++*keys->delivered;
		keys->user = KEYS_FREE;
	}
}

static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	struct webhook_keys *keys = argument;
	if (keys->user != KEYS_SAVING && !try_to_become(keys, KEYS_SAVING))
		return GALE_IDLE;
	struct webhook_saved_count row = { .nonce = keys->nonce };
	for (const uint64_t *count;
	     keys->recent && (count = gale_table_next(keys->recent, &keys->saving));) {
		memcpy(row.digest, gale_table_key(keys->recent, count), sizeof row.digest);
		row.deliveries = *count;
		GALE_EMIT(out, GALE_UNANCHORED, row);
		if (gale_out_blocked(out) || gale_should_yield(task))
			return GALE_BUSY;
	}
	GALE_EMIT(out, GALE_UNANCHORED, (struct webhook_saved_count){ .nonce = keys->nonce });
	keys->saving = (gale_table_cursor){ 0 };
	keys->user = KEYS_FREE;
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *argument)
{
	(void)task;
	struct webhook_keys *keys = argument;
	for (const struct webhook_saved_count *row = rows; count--; row++) {
		if (row->deliveries)
			*deliveries_of(keys, row->digest) = row->deliveries;
		keys->nonce = row->nonce;
	}
	return true;
}

// With several tasks, an equal row need not reach the same one in the next run.
void webhook_keys_keep(struct webhook_keys *keys)
{
	if (keys->method == KEY_OF_FIELDS || gale_task_count(keys->task) > 1)
		return;
	keys->method = KEY_OF_CONTENT;
	gale_keep(keys->task,
		  (gale_store){
			  "deliveries", .schema = { .size = sizeof(struct webhook_saved_count) },
			  .opaque_size = sizeof(struct webhook_saved_count), .routing = GALE_TO_ANY,
			  .save = save, .load = load, .argument = keys });
}
