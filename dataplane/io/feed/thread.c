// SPDX-License-Identifier: BSD-3-Clause
// A feed's life cycle, and the side of it that the I/O thread uses.
#include <poll.h>

#include "feed.h"

enum {
	RING_DEPTH = 8,
	TREE_COST = 64, // about what the engine and the bolts keep for one
	BUDGET_SHARE = 2, // records awaiting acks leave half of the budget to the bolts
};

static void run_thread(gale_io *io, void *argument)
{
	gale_feed *feed = argument;
	feed->thread.io = io;
	gale_io_arm(io);
	feed->settings.run(feed, feed->settings.argument);
}

gale_feed *gale_feed_open(gale_task *task, gale_feed_settings settings)
{
	gale_feed *feed = gale_alloc(1, sizeof *feed);
	feed->task = task;
	feed->settings = settings;
	feed->lcore.burst = BURST_MIN;
	feed->lcore.replayed = gale_counter_new(task, "replayed");
	feed->lcore.rejected = gale_counter_new(task, "rejected");
	for (unsigned i = 0; i <= LAST_CHANCE; i++)
		STAILQ_INIT(&feed->lcore.replays[i]);
	TAILQ_INIT(&feed->thread.outstanding);
	feed->thread.limit = gale_budget(task) / BUDGET_SHARE / gale_task_count(task);
	feed->io = gale_io_start(task, RING_DEPTH, run_thread, feed);
	if (feed->io)
		return feed;
	free(feed);
	return NULL;
}

static void forget(gale_feed *feed, struct parcel *parcel)
{
	struct feed_thread_side *side = &feed->thread;
	TAILQ_REMOVE(&side->outstanding, parcel, outstanding);
	side->held -= parcel->cost;
	if (side->reserved > side->held) {
		gale_unreserve(feed->task, side->reserved - side->held);
		side->reserved = side->held;
	}
}

void gale_feed_close(gale_feed *feed)
{
	if (!feed)
		return;
	gale_io_stop(feed->io, NULL);
	for (struct parcel *parcel; (parcel = TAILQ_FIRST(&feed->thread.outstanding));) {
		forget(feed, parcel);
		gale_parcel_free(&parcel->public);
	}
	slots_free(&feed->lcore.parcels);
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

// A parcel is paid for after it was read. Having nothing out is always allowed, or a small budget
// would stop the source for good.
static bool within_budget(gale_feed *feed)
{
	struct feed_thread_side *side = &feed->thread;
	if (side->reserved < side->held && side->held <= side->limit &&
	    gale_reserve(feed->task, side->held - side->reserved))
		side->reserved = side->held;
	bool starved = side->reserved < side->held;
	if (starved != side->starved)
		gale_note(feed->task, "budget", starved ? "used up; waiting for acks" : "has room");
	side->starved = starved;
	return !starved;
}

bool gale_feed_hungry(gale_feed *feed)
{
	send_unsent(&feed->thread);
	return gale_feed_active(feed) && !feed->thread.unsent && within_budget(feed);
}

void gale_feed_put(gale_feed *feed, gale_parcel *public)
{
	struct feed_thread_side *side = &feed->thread;
	struct parcel *parcel = (struct parcel *)public;
	parcel->cost = sizeof *parcel + parcel->origin_size + TREE_COST;
	if (!public->lean) {
		parcel->fates = gale_alloc(public->count + 1, 1);
		parcel->cost += public->bytes.capacity + (size_t) public->count * TREE_COST;
	}
	side->held += parcel->cost;
	TAILQ_INSERT_TAIL(&side->outstanding, parcel, outstanding);
	if (!side->unsent)
		side->unsent = parcel;
	send_unsent(side);
}

void gale_feed_end(gale_feed *feed)
{
	gale_parcel *mark = gale_parcel_new("");
	((struct parcel *)mark)->last = true;
	gale_feed_put(feed, mark);
}

static struct parcel *next_returned(gale_feed *feed)
{
	struct feed_thread_side *side = &feed->thread;
	if (gale_io_stopping(side->io)) {
		side->unsent = NULL;
		return TAILQ_FIRST(&side->outstanding);
	}
	// The feed itself, as a message, only wakes this thread.
	while (!side->returned || (void *)side->returned == feed)
		if (!(side->returned = gale_io_try_take(side->io)))
			return NULL;
	struct parcel *parcel = side->returned;
	side->returned = parcel->next;
	return parcel;
}

gale_parcel *gale_feed_returned(gale_feed *feed)
{
	for (struct parcel *parcel; (parcel = next_returned(feed));) {
		forget(feed, parcel);
		if (!parcel->last)
			return &parcel->public;
		gale_parcel_free(&parcel->public);
	}
	return NULL;
}

bool gale_feed_wait(gale_feed *feed, int64_t ns)
{
	gale_io *io = feed->thread.io;
	if (ns > 0 && gale_io_wait(io, gale_io_fd(io), POLLIN, ns) > 0)
		gale_io_arm(io);
	send_unsent(&feed->thread);
	return !gale_io_stopping(io);
}
