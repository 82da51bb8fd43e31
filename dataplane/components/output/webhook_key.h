// SPDX-License-Identifier: BSD-3-Clause
// Chooses the Idempotency-Key of each row (docs/reference/outputs.md). It is used on the I/O
// thread.
#pragma once

#include <stdatomic.h>

#include <gale/gale.h>
#include <gale/table.h>

enum { WEBHOOK_KEY_BYTES = 16 };
enum { KEYS_FREE, KEYS_IN_USE, KEYS_SAVING };

struct webhook_keys {
	char text[2 * WEBHOOK_KEY_BYTES + 1]; // the key of the current row

	enum { KEY_RANDOM, KEY_OF_FIELDS, KEY_OF_CONTENT } method;
	uint64_t nonce; // of this task in this run; it changes when `recent` is full
	gale_task *task;
	gale_account account;
	gale_table *recent; // how often each content has been delivered under this nonce
	uint64_t *delivered; // the current row's entry in `recent`

	// Either the I/O thread uses the nonce and the counts, or the task saves them.
	atomic_uint user;
	gale_table_cursor saving;
};

// `identified` says that the user has named the fields that identify a row.
void webhook_keys_init(struct webhook_keys *keys, gale_task *task, bool identified);
void webhook_keys_free(struct webhook_keys *keys);

// In prepare, if a restart repeats exactly the rows after the checkpoint: gives those the same
// keys.
void webhook_keys_keep(struct webhook_keys *keys);

// Sets `text` for the next row, from its identifying fields or else its whole content. False
// if the thread has to stop.
bool webhook_keys_next(struct webhook_keys *keys, gale_io *io, gale_text content);

// Says that the server took the current row, so that an equal one is another message.
void webhook_keys_delivered(struct webhook_keys *keys, gale_io *io);
