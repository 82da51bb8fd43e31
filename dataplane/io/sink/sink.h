// SPDX-License-Identifier: BSD-3-Clause
// What the parts of a sink share: sink.c has batches written, backlog.c saves those that are not
// written yet, and withheld.c keeps them back until they are saved.
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include <gale/arena.h>
#include <gale/sink.h>

#include "dataplane/io/sink/upstream.h"
#include "dataplane/runtime/arrival.h"

// A stop gives up on an output that has written nothing for STOP_PATIENCE, but not before it has
// had STOP_GRACE since the stop.
#define STOP_PATIENCE (5 * GALE_SECOND)
#define STOP_GRACE GALE_SECOND

struct sink_batch {
	gale_sink_batch content;
	gale_hold hold; // from gale_sink_commit
	gale_hold *kept; // from gale_sink_commit_hold
	size_t kept_count;
	struct arrival_samples arrivals;
	int64_t begun_at, submitted_at, written_at;
	size_t charged; // to the sink's account
	size_t counted; // among the budget's buffers, if it is not charged
	atomic_bool written;
	bool tracked; // it has rows that belong to trees
	STAILQ_ENTRY(sink_batch) link;
};

STAILQ_HEAD(sink_batches, sink_batch);

struct sink_withholding {
	bool wanted;
	struct sink_batches batches; // they come after the backlog
	gale_account account;
	// The number of the last batch in the latest checkpoint, which the task writes, and in the
	// latest durable one, which the checkpoint's thread writes.
	_Atomic uint64_t saved, durable;
};

// The thread reads `settings` and `skipping`. All the rest belongs to the task.
struct gale_sink {
	gale_sink_settings settings;
	atomic_bool skipping; // the thread is to fail each batch without a further attempt
	gale_task *task;
	gale_io *io;
	struct sink_batch *current; // being filled, or NULL
	struct sink_batches backlog; // submitted while the thread's ring was full
	struct sink_batches sent; // to the thread, and not back yet; oldest first
	struct sink_batches spare;
	unsigned sent_count;
	uint64_t batch_count;
	int64_t submitted_at;

	struct sink_position position;
	gale_account account; // for the backlog beyond its first batch
	size_t backlog_limit;
	int64_t progress_at; // when a batch was last written, or the idle thread got one
	int64_t stopped_at; // when a stop was first noticed, or 0
	bool has_written; // any batch
	bool gave_up; // its patience has run out
	bool abandoned; // the run no longer waits for the thread
	bool dropped, lost; // data was dropped; it was dropped or abandoned
	gale_counter *undelivered;

	bool kept; // checkpoints save its batches
	enum {
		TOTALS_NONE, // none has come, or the sink does not ask
		TOTALS_SENT,
		TOTALS_SKIPPED, // an earlier run has sent them, or the next one will
	} totals; // what becomes of the rows that follow the last checkpoint
	bool left_to_next_run; // the last one has saved some, which must not be written now
	// A spout counts the rows that a sink holds as saved by that sink. So those that fail while
	// a barrier is on its way are saved first, and failed afterwards.
	struct sink_batches failed;
	unsigned saving_list;
	const struct sink_batch *saving;
	struct sink_withholding withholding;
};

void sink_queue(gale_sink *sink, struct sink_batch *batch); // at the end of the backlog
bool sink_is_stalled(const gale_sink *sink);
bool sink_awaits_barrier(const gale_sink *sink); // a checkpoint has begun that will save it

bool sink_withholds(const gale_sink *sink); // new batches have to wait for a checkpoint
void sink_withhold(gale_sink *sink, struct sink_batch *batch);
void sink_release(gale_sink *sink, uint64_t last); // queues those up to this number
bool sink_withholds_too_long(gale_sink *sink); // so all must be released, as it has warned
bool sink_withholds_too_much(gale_sink *sink); // so its source should wait
