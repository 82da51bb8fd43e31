// SPDX-License-Identifier: BSD-3-Clause
// A replayed row has nothing but its content to be known by. So the key of a tracked row is a hash
// of its content and of how many equal rows were delivered before it. The hash is cryptographic,
// since a sender who could make two messages collide would have the server discard one.
#include "webhook_key.h"

#include <stdio.h>
#include <stdlib.h>

#include <openssl/sha.h>

#include <gale/buffer.h>

enum { RECENT_MAX = 250000 };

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

static uint64_t *deliveries_of(struct webhook_keys *keys, gale_text content)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];
	SHA256((const uint8_t *)content.data, content.size, digest);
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

void webhook_keys_next(struct webhook_keys *keys, gale_text content)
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
			keys->delivered = deliveries_of(keys, content);
			gale_buffer_printf(&hashed, "%llx %llu\n", (unsigned long long)keys->nonce,
					   (unsigned long long)*keys->delivered);
		}
		gale_buffer_add(&hashed, content.data, content.size);
		SHA256((const uint8_t *)hashed.data, hashed.size, digest);
	}
	for (size_t i = 0; i < WEBHOOK_KEY_BYTES; i++)
		snprintf(keys->text + 2 * i, sizeof "ff", "%02x", digest[i]);
}

void webhook_keys_delivered(struct webhook_keys *keys)
{
	if (keys->delivered)
		++*keys->delivered;
}
