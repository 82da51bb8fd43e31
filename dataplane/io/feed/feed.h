// SPDX-License-Identifier: BSD-3-Clause
// What the two sides of a feed share. A parcel belongs to the task from when it is received until
// it is sent back. When stopping, the task no longer runs, and all parcels belong to the thread.
#pragma once

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <rte_spinlock.h>

#include <gale/feed.h>
#include <gale/gale.h>

// A record that failed, and waits to be emitted again.
struct feed_replay {
	STAILQ_ENTRY(feed_replay) link;
	struct feed_parcel *parcel;
	int64_t due;
	uint64_t root; // of the tree of its last replay
	uint32_t failures;
};

// Successive records whose first trees have successive roots.
struct feed_trees {
	uint64_t root;
	uint32_t first, count;
};

struct feed_parcel {
	gale_parcel public;
	TAILQ_ENTRY(feed_parcel) outstanding;
	struct feed_parcel *next; // in a chain on its way back to the thread
	gale_feed *feed; // a rebalance changes it
	enum { FEED_QUEUED, FEED_HELD, FEED_FINISHED } place; // before, with or after the task
	uint8_t *fates; // of each record, unless the parcel is lean
	uint8_t *saved_fates; // in the latest checkpoint, if the task held the parcel then
	struct feed_replay *replays; // of each record, from the first failure on
	uint8_t *crashes; // of each record, if any is a suspect
	struct feed_trees *trees;
	size_t tree_count;
	size_t cost; // in bytes of the budget
	size_t charged; // as a buffer of the engine, if it is pooled
	unsigned emitted, settled;
	uint32_t slot;
	bool pooled;
	bool split; // the spout put it as a lean parcel, but each record is a tree
	bool last; // it is empty, and marks the end of input
	size_t origin_size;
	char origin[];
};

// Queue n holds the replays that wait FIRST_DELAY << n, so each queue is in order of time. One more
// queue holds those with a single attempt left.
enum { DELAY_STEPS = 10, LAST_ATTEMPTS = DELAY_STEPS };

enum { BURST_MIN = 8 };

struct feed_task_side {
	struct feed_parcel **slots; // the parcels that the task holds; a message id names a slot
	uint32_t *free_slots;
	uint32_t slot_count, free_count;
	struct feed_parcel *current, *finished; // being emitted; to be sent back
	STAILQ_HEAD(, feed_replay) replays[LAST_ATTEMPTS + 1];
	size_t replay_count;
	const struct feed_replay *last_attempt; // the one that is under way
	unsigned burst; // the most trees to start in one turn
	unsigned rereads; // lean parcels that failed, and are being read again
	bool ended;
	int64_t stalled_at; // since when only windows have held the budget, or 0
	gale_counter *replayed, *rejected;
};

struct feed_thread_side {
	gale_io *io; // the thread can run before gale_io_start has returned this
	TAILQ_HEAD(, feed_parcel) outstanding; // put, and not yet returned
	struct feed_parcel *unsent; // the first of `outstanding` that the ring had no room for
	struct feed_parcel *returned; // the rest of a chain from the task
	gale_parcel **pool;
	unsigned pool_count;
	size_t held, reserved,
		limit; // the cost of `outstanding`; how much is paid; the most allowed
	bool over_budget; // the task reads this too, when the thread wakes it
	gale_crash_callback *on_crash;
};

// The thread changes the positions only while the task waits for `answered`. See positions.c.
struct feed_positions {
	gale_feed_seeking callbacks;
	void *tree; // for tsearch
	struct feed_position **list;
	size_t count, next; // `next` is the task's cursor
	bool requested; // by the task, which sends this struct as the message
	atomic_bool answered;
	atomic_bool committed, final; // written by the checkpoint's thread
};

// Acks and failures that the replaced tasks of a rebalance forward. See migrate.c.
struct feed_verdicts {
	rte_spinlock_t lock;
	struct feed_verdict *list;
	size_t count;
};

struct gale_feed {
	gale_task *task;
	gale_io *io;
	gale_feed_settings settings;
	gale_feed_format format;
	bool active; // written by the task, which then signals the thread
	bool split_lean; // a sink downstream has asked for a tree for each record
	bool has_lean; // the thread has put a parcel that is one tree
	bool succeeds; // its task is a new one of a rebalance
	atomic_bool may_run; // the sources' positions are known, so the thread may begin
	atomic_bool pause_wanted, paused;
	struct feed_positions positions;
	struct feed_verdicts verdicts;
	struct feed_task_side lcore;
	char cache_line_gap[64];
	struct feed_thread_side thread;
};

static inline gale_feed *feed_of(gale_task *task)
{
	return *(gale_feed **)gale_state(task);
}

// A message id has the parcel's slot in its upper half, and the record's index in the lower.
static inline uint64_t feed_id_of(const struct feed_parcel *parcel, unsigned record)
{
	return (uint64_t)parcel->slot << 32 | record;
}

// thread.c

// Starts the thread, which waits for `may_run`.
gale_feed *feed_open(gale_task *task, gale_feed_settings settings, const gale_feed_format *format);
void feed_wake_thread(const gale_feed *feed); // from any thread
// These add a parcel to `outstanding` and remove it. A queued one has yet to be sent to the task.
void feed_remember(gale_feed *feed, struct feed_parcel *parcel, bool queued);
void feed_forget(gale_feed *feed, struct feed_parcel *parcel);

// task.c

void feed_assign_slot(gale_feed *feed, struct feed_parcel *parcel);
bool feed_send_back(gale_feed *feed); // false if the ring had no room for the finished parcels

// positions.c

void feed_answer_request(gale_feed *feed); // on the thread
void feed_follow_commits(gale_feed *feed); // on the thread
void feed_copy_positions(gale_feed *to, const gale_feed *from);
void feed_free_positions(gale_feed *feed);

// migrate.c

bool feed_pause(gale_task *task, bool paused); // false if the thread does not follow in time
void feed_follow_pause(gale_feed *feed); // on the thread
void feed_take_verdicts(gale_feed *feed);

// crash.c and parcel.c

// Notes the roots of the trees that were just started for these records, so that a crash can be
// traced to them. Call it before `emitted` grows.
void feed_note_trees(gale_feed *feed, struct feed_parcel *parcel, unsigned first, unsigned count,
		     gale_anchor anchors);

// On the I/O thread. If a bolt has crashed, this has the spout store that, and never returns.
void feed_store_crash(gale_feed *feed);

// Turns a lean parcel of lines into one in which each line is a tree.
void feed_split(struct feed_parcel *parcel);

// The default for gale_feed_format's decode: it writes gale_feed_row.
unsigned feed_decode_text(gale_task *task, gale_parcel *parcel, unsigned first, void *rows,
			  unsigned room);
