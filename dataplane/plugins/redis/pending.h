// SPDX-License-Identifier: BSD-3-Clause
// How Redis keeps the messages that a task has taken and not yet settled:
//
//	LIST:gale1:owners		a set of the names of the readers that hold batches
//	LIST:gale1:OWNER		a set of that owner's batch numbers
//	LIST:gale1:OWNER:NUMBER		a list of that batch's messages
//	LIST:gale1:lease-OWNER		the id of the owner's connection; it expires unless renewed
//
// Scripts move messages between these atomically. An owner whose lease has expired, or whose
// connection the server no longer has, is dead, and any reader of the list puts its batches back.
// So recovery depends on neither the number of tasks nor the readers' clocks.
#pragma once

#include <sys/queue.h>

#include <gale/feed.h>

#include "client.h"

struct redis_crash {
	uint64_t hash;
	unsigned count;
};

// The `fates` of a batch whose messages were all acked.
#define ALL_ACKED "acked"

// A batch that Redis keeps for this reader. It is the `owner` of its parcel.
struct redis_batch {
	TAILQ_ENTRY(redis_batch) link;
	struct redis_list *list;
	uint64_t number;
	// ALL_ACKED, or the digit of a gale_fate for each message. Any beyond the end is unsettled.
	char *fates;
	gale_parcel *parcel; // with the unsettled messages; later only if some have crashed a bolt
	bool returned; // the task is finished with the parcel
	bool due; // to be settled in Redis

	char *saved_fates; // in the latest checkpoint, or NULL if it was taken since
	uint64_t settled_in; // the first of the list's saves in which it was settled, or 0
};

struct redis_list {
	const char *name;
	char *source; // its name in a checkpoint, since a spout may name a list several times
	size_t index; // in the option `lists`
	struct redis_reader *reader;
	char *dead_letter;
	// The name of the first connection that read it. It outlives rebalances, and with
	// checkpoints also restarts.
	char owner[REDIS_NAME_SIZE];
	TAILQ_HEAD(redis_batches, redis_batch) batches; // oldest first
	uint64_t last_batch, saves;
	bool restored; // `batches` is from a checkpoint, and has yet to be compared with Redis
	unsigned batch_size; // follows the size of recent messages
	struct redis_crash *crashes; // sorted by hash; see crashes.h
	size_t crash_count;
};

// Asks for a batch. The reply is an array of messages, or the size of one that was longer than
// `max_message` and went to the dead letters.
void pending_take(struct redis *redis, const struct redis_list *list, uint64_t batch,
		  int64_t max_message);

// Queues a command for each batch. Acked messages are deleted and rejected ones become dead
// letters. The others go back to the list. Sending a command twice does no harm.
void pending_settle(struct redis *redis, struct redis_batch **batches, size_t count);

// Puts back all the batches of an owner, except those that this reader knows as its own.
void pending_put_back(struct redis *redis, const struct redis_list *list, const char *owner,
		      gale_counter *recovered);

// Returns a batch's messages as an array, or NULL if the connection is lost.
redisReply *pending_read(struct redis *redis, const struct redis_batch *batch);

// Connects, and asks for the id that leases need.
bool pending_connect(struct redis *redis);

// Call this once a second. It renews this reader's lease, puts back what dead owners held and
// counts those messages, and reads the list's crashes.
bool pending_recover(struct redis *redis, struct redis_list *list, gale_counter *recovered);
