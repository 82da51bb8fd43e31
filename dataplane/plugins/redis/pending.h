// SPDX-License-Identifier: BSD-3-Clause
// How Redis keeps the messages that a task has taken and not yet settled:
//
//	LIST:gale1:owners		a set of the connection names that hold batches
//	LIST:gale1:OWNER		a set of that owner's batch numbers
//	LIST:gale1:OWNER:NUMBER		a list of that batch's messages
//	LIST:gale1:lease-OWNER		the id of the owner's connection; it expires unless renewed
//
// Scripts move messages between these atomically. An owner whose lease has expired, or whose
// connection the server no longer has, is dead, and any reader of the list puts its batches back.
// So recovery depends on neither the number of tasks nor the readers' clocks.
#pragma once

#include <gale/feed.h>

#include "client.h"

struct redis_crash {
	uint64_t hash;
	unsigned count;
};

struct redis_list {
	const char *name;
	char *dead_letter;
	unsigned batch_size; // follows the size of recent messages
	struct redis_crash *crashes; // sorted by hash; see crashes.h
	size_t crash_count;
};

// Asks for a batch. The reply is an array of messages, or the size of one that was longer than
// `max_message` and went to the dead letters.
void pending_take(struct redis *redis, const struct redis_list *list, uint64_t batch,
		  int64_t max_message);

// Queues a command for each parcel, whose `owner` is its list and whose `tag` is its batch. Acked
// messages are deleted and rejected ones become dead letters. The others go back to the list, as
// does the whole batch of an empty parcel. Sending a command twice does no harm.
void pending_settle(struct redis *redis, gale_parcel **parcels, size_t count);

// Connects, and asks for the id that leases need.
bool pending_connect(struct redis *redis);

// Call this once a second. It renews this reader's lease, puts back what dead owners held and
// counts those messages, and reads the list's crashes.
bool pending_recover(struct redis *redis, struct redis_list *list, gale_counter *recovered);
