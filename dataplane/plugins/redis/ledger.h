// SPDX-License-Identifier: BSD-3-Clause
// How Redis keeps the messages that a task has taken and not yet settled:
//
//	LIST:gale1:owners		a set of the connection names that hold batches
//	LIST:gale1:OWNER		a set of that owner's batch numbers
//	LIST:gale1:OWNER:NUMBER		a list of that batch's messages
//
// Scripts move messages between these atomically. An owner that the server no longer lists among
// its clients is dead, and any reader of the list puts its batches back. So recovery depends on
// neither the number of tasks nor a clock.
#pragma once

#include <gale/feed.h>

#include "client.h"

struct ledger {
	const char *list;
	char *dead_letter;
};

// What is to become of a batch.
struct receipt {
	const struct ledger *ledger;
	uint64_t batch;
	char *fates; // a digit for each message; those beyond its end go back. NULL if all were
		     // acked
};

// Asks for a batch. The reply is an array of messages, or the size of one that was longer than
// `max_message` and went to the dead letters.
void ledger_take(struct redis *redis, const struct ledger *ledger, uint64_t batch, unsigned count,
		 int64_t max_message);

// For a parcel that has come back, or with NULL for a batch that may have been taken.
struct receipt ledger_receipt(const struct ledger *ledger, uint64_t batch,
			      const gale_parcel *parcel);

// Queues one command for each receipt. Sending one twice does no harm.
void ledger_settle(struct redis *redis, struct receipt *receipts, size_t count);

// Puts back what dead owners held, and counts those messages.
bool ledger_recover(struct redis *redis, const struct ledger *ledger, bool first_time,
		    gale_counter *recovered);
