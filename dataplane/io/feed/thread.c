// SPDX-License-Identifier: BSD-3-Clause
// A feed's life cycle, and the side of it that the I/O thread uses.
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include <gale/loss.h>

#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/crash.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/stores.h"
#include "feed.h"

#define CRASH_POLL_PERIOD (100 * GALE_MILLISECOND)
#define START_POLL_PERIOD (500 * GALE_MICROSECOND)

enum {
	RING_DEPTH = 8,
	TREE_COST = 64, // roughly the bytes that the engine and the bolts keep for a tree
	BUDGET_SHARE = 2, // records awaiting acks leave half of the budget to the bolts
};

static void run_thread(gale_io *io, void *argument)
{
	gale_feed *feed = argument;
	feed->thread.io = io;
	while (!feed->may_run)
		if (gale_io_wait(io, -1, 0, START_POLL_PERIOD) < 0 && !feed->may_run)
			return;
	gale_io_arm(io);
	feed->settings.run(feed, feed->settings.argument);
	gale_feed_on_crash(feed, NULL);
}

static gale_feed *feed_new(gale_task *task, gale_feed_settings settings,
			   const gale_feed_format *format)
{
	gale_feed *feed = gale_alloc(1, sizeof *feed);
	feed->task = task;
	feed->succeeds = task->engine->rebalances && is_spout(task->component);
	task->stores->pause = feed_pause;
	feed->settings = settings;
	feed->format = *format;
	feed->format.decode = format->decode ?: feed_decode_text;
	feed->lcore.burst = BURST_MIN;
	if (!format->pool_size) {
		feed->lcore.replayed = gale_counter_new(task, "replayed");
		feed->lcore.rejected = gale_loss_new(task, "rejected", "record", "rejected");
	}
	for (unsigned i = 0; i <= LAST_ATTEMPTS; i++)
		STAILQ_INIT(&feed->lcore.replays[i]);
	TAILQ_INIT(&feed->thread.outstanding);
	feed->thread.limit = gale_budget(task) / BUDGET_SHARE / gale_task_count(task);
	return feed;
}

static gale_feed *feed_start(gale_feed *feed)
{
	// A whole pool fits in the ring, with the mark of the end.
	feed->io = gale_io_start(feed->task, RING_DEPTH + feed->format.pool_size, run_thread, feed);
	if (feed->io)
		return feed;
	free(feed);
	return NULL;
}

gale_feed *gale_feed_open(gale_task *task, gale_feed_settings settings)
{
	return gale_feed_open_with(task, settings, &(gale_feed_format){ 0 });
}

gale_feed *gale_feed_open_with(gale_task *task, gale_feed_settings settings,
			       const gale_feed_format *format)
{
	gale_feed *feed = feed_new(task, settings, format);
	feed->may_run = !feed->succeeds;
	if (settings.fleeting && task->opening)
		task->stores->hooks.fleeting = true;
	return feed_start(feed);
}

gale_feed *feed_open(gale_task *task, gale_feed_settings settings, const gale_feed_format *format)
{
	return feed_start(feed_new(task, settings, format));
}

void feed_wake_thread(const gale_feed *feed)
{
	eventfd_write(gale_io_fd(feed->io), 1);
}

void feed_remember(gale_feed *feed, struct feed_parcel *parcel, bool queued)
{
	struct feed_thread_side *side = &feed->thread;
	parcel->feed = feed;
	side->held += parcel->cost;
	if (parcel->crashes)
		atomic_fetch_add(&crash_retrials, 1);
	if (!queued) {
		TAILQ_INSERT_HEAD(&side->outstanding, parcel, outstanding);
		return;
	}
	TAILQ_INSERT_TAIL(&side->outstanding, parcel, outstanding);
	side->unsent = side->unsent ?: parcel;
}

void feed_forget(gale_feed *feed, struct feed_parcel *parcel)
{
	struct feed_thread_side *side = &feed->thread;
	TAILQ_REMOVE(&side->outstanding, parcel, outstanding);
	side->held -= parcel->cost;
	if (parcel->crashes)
		atomic_fetch_sub(&crash_retrials, 1);
	if (side->reserved > side->held) {
		gale_unreserve(feed->task, side->reserved - side->held);
		side->reserved = side->held;
	}
}

void gale_feed_close(gale_feed *feed)
{
	if (!feed)
		return;
	feed_take_verdicts(feed);
	gale_io_stop(feed->io, NULL);
	for (struct feed_parcel *parcel; (parcel = TAILQ_FIRST(&feed->thread.outstanding));) {
		feed_forget(feed, parcel);
		if (!parcel->pooled)
			gale_parcel_free(&parcel->public);
	}
	for (unsigned i = 0; i < feed->thread.pool_count; i++) {
		if (feed->format.free_owner)
			feed->format.free_owner(feed->thread.pool[i]->owner);
		budget_remove_buffer(feed->task->engine,
				     ((struct feed_parcel *)feed->thread.pool[i])->charged);
		gale_parcel_free(feed->thread.pool[i]);
	}
	feed_free_positions(feed);
	free(feed->thread.pool);
	free(feed->lcore.slots);
	free(feed->lcore.free_slots);
	free(feed);
}

gale_io *gale_feed_io(const gale_feed *feed)
{
	return feed->thread.io;
}

bool gale_feed_active(const gale_feed *feed)
{
	return __atomic_load_n(&feed->active, __ATOMIC_RELAXED);
}

static void send_unsent(struct feed_thread_side *side)
{
	while (side->unsent && !gale_io_stopping(side->io) &&
	       gale_io_try_put(side->io, side->unsent))
		side->unsent = TAILQ_NEXT(side->unsent, outstanding);
}

// A parcel is reserved from the budget after it was read. So with none outstanding the thread may
// always read one, and a small budget cannot stop the source for good.
static bool within_budget(gale_feed *feed)
{
	struct feed_thread_side *side = &feed->thread;
	if (side->reserved < side->held && side->held <= side->limit &&
	    gale_reserve(feed->task, side->held - side->reserved))
		side->reserved = side->held;
	bool over_budget = side->reserved < side->held;
	if (over_budget != side->over_budget) {
		gale_note(feed->task, "budget",
			  over_budget ? "used up; waiting for acks" : "has room");
		__atomic_store_n(&side->over_budget, over_budget, __ATOMIC_RELAXED);
		gale_wake(feed->task);
		if (over_budget && feed->task->defers_acks)
			gale_request_checkpoint(feed->task);
	}
	return !over_budget;
}

bool gale_feed_hungry(gale_feed *feed)
{
	send_unsent(&feed->thread);
	return gale_feed_active(feed) && !feed->thread.unsent && within_budget(feed);
}

void gale_feed_put(gale_feed *feed, gale_parcel *public)
{
	struct feed_thread_side *side = &feed->thread;
	struct feed_parcel *parcel = (struct feed_parcel *)public;
	if (public->lean && __atomic_load_n(&feed->split_lean, __ATOMIC_RELAXED))
		feed_split(parcel);
	if (public->lean && !feed->has_lean)
		__atomic_store_n(&feed->has_lean, true, __ATOMIC_RELAXED);
	parcel->cost = sizeof *parcel + parcel->origin_size + TREE_COST;
	if (!public->lean) {
		parcel->fates = gale_alloc(public->count + 1, 1);
		parcel->cost += public->bytes.capacity + (size_t) public->count * TREE_COST;
	}
	if (parcel->pooled && public->bytes.size > parcel->charged) {
		budget_add_buffer(feed->task->engine, public->bytes.size - parcel->charged);
		parcel->charged = public->bytes.size;
	}
	parcel->place = FEED_QUEUED;
	feed_remember(feed, parcel, true);
	send_unsent(side);
}

void gale_feed_end(gale_feed *feed)
{
	gale_parcel *mark = gale_parcel_new("");
	((struct feed_parcel *)mark)->last = true;
	gale_feed_put(feed, mark);
}

static struct feed_parcel *next_returned(gale_feed *feed)
{
	struct feed_thread_side *side = &feed->thread;
	feed_follow_pause(feed);
	feed_follow_commits(feed);
	if (gale_io_stopping(side->io)) {
		feed_follow_commits(feed); // the last may have come just before the stop
		side->unsent = NULL;
		return TAILQ_FIRST(&side->outstanding);
	}
	// The feed itself, as a message, only wakes this thread.
	while (!side->returned || (void *)side->returned == feed) {
		void *message = gale_io_try_take(side->io);
		side->returned = message == &feed->positions ? NULL : message;
		if (!message)
			return NULL;
		if (!side->returned)
			feed_answer_request(feed);
	}
	struct feed_parcel *parcel = side->returned;
	side->returned = parcel->next;
	return parcel;
}

gale_parcel *gale_feed_returned(gale_feed *feed)
{
	for (struct feed_parcel *parcel; (parcel = next_returned(feed));) {
		feed_forget(feed, parcel);
		if (!parcel->last)
			return &parcel->public;
		gale_parcel_free(&parcel->public);
	}
	return NULL;
}

bool gale_feed_wait(gale_feed *feed, int64_t ns)
{
	gale_io *io = feed->thread.io;
	if (feed->thread.on_crash) {
		feed_store_crash(feed);
		ns = MIN(ns, CRASH_POLL_PERIOD);
	}
	if (ns > 0 && gale_io_wait(io, gale_io_fd(io), POLLIN, ns) > 0)
		gale_io_arm(io);
	send_unsent(&feed->thread);
	return !gale_io_stopping(io);
}

gale_parcel *gale_feed_acquire(gale_feed *feed)
{
	struct feed_thread_side *side = &feed->thread;
	gale_parcel *block = gale_feed_returned(feed);
	if (!block && side->pool_count < feed->format.pool_size) {
		block = gale_parcel_new("");
		GALE_APPEND(side->pool, side->pool_count, block);
	}
	while (!block && (side->returned = gale_io_take(side->io)))
		block = gale_feed_returned(feed);
	if (!block || gale_io_stopping(side->io))
		return NULL;
	struct feed_parcel *parcel = (struct feed_parcel *)block;
	parcel->pooled = block->lean = true;
	block->bytes.size = block->count = parcel->emitted = 0;
	block->lines = (gale_text){ 0 };
	return block;
}
