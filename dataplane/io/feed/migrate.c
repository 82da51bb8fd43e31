// SPDX-License-Identifier: BSD-3-Clause
// Moves a feed's parcels to the new tasks of a rebalance, while the lcores are parked and the old
// thread is paused. A window may hold their trees for long, and a tree cannot change its owner. So
// the old task stays until its trees are resolved, and forwards each verdict to the parcel's feed.
#include <unistd.h>

#include "dataplane/runtime/trees/trees.h"
#include "feed.h"

#define PAUSE_TIMEOUT (5 * GALE_SECOND)
#define PAUSE_POLL GALE_MILLISECOND

// The type of a replaced task, whose ids still name the slots that its feed had.
struct feed_forwarder {
	gale_type type;
	struct feed_parcel *slots[];
};

struct feed_verdict {
	struct feed_parcel *parcel;
	uint32_t record;
	bool failed;
	gale_failure why;
};

static void forward(gale_task *task, uint64_t id, const gale_failure *why)
{
	struct feed_parcel *parcel = ((const struct feed_forwarder *)task->type)->slots[id >> 32];
	struct feed_verdicts *verdicts = &parcel->feed->verdicts;
	gale_task *owner = parcel->feed->task;
	rte_spinlock_lock(&verdicts->lock);
	const bool first = !verdicts->count;
	GALE_APPEND(verdicts->list, verdicts->count,
		    (struct feed_verdict){ parcel, id, why, why ? *why : (gale_failure){ 0 } });
	rte_spinlock_unlock(&verdicts->lock);
	if (first)
		gale_wake(owner);
}

static void forward_ack(gale_task *task, uint64_t id)
{
	forward(task, id, NULL);
}

static void forward_fail(gale_task *task, uint64_t id, gale_failure why)
{
	forward(task, id, &why);
}

void feed_take_verdicts(gale_feed *feed)
{
	gale_task *task = feed->task;
	if (!task->trees || !task->trees->roots.adopted)
		return;
	rte_spinlock_lock(&feed->verdicts.lock);
	GALE_AUTO_FREE struct feed_verdict *list = feed->verdicts.list;
	const size_t count = feed->verdicts.count;
	feed->verdicts.list = NULL;
	feed->verdicts.count = 0;
	rte_spinlock_unlock(&feed->verdicts.lock);
	task->trees->roots.adopted -= count;
	for (size_t i = 0; i < count; i++) {
		const uint64_t id = feed_id_of(list[i].parcel, list[i].record);
		if (list[i].failed) {
			gale_feed_fail(task, id, list[i].why);
			task->next = GALE_BUSY;
		} else {
			gale_feed_ack(task, id);
		}
	}
}

bool feed_pause(gale_task *task, bool paused)
{
	gale_feed *feed = feed_of(task);
	const int64_t deadline = gale_clock() + PAUSE_TIMEOUT;
	feed->pause_wanted = paused;
	for (; feed->paused != paused && gale_clock() < deadline;
	     usleep(PAUSE_POLL / GALE_MICROSECOND))
		feed_wake_thread(feed);
	return feed->paused == paused;
}

void feed_follow_pause(gale_feed *feed)
{
	if (!feed->pause_wanted)
		return;
	feed->paused = true;
	while (feed->pause_wanted && gale_io_wait(feed->thread.io, -1, 0, PAUSE_POLL) >= 0)
		continue;
	feed->paused = false;
	gale_io_arm(feed->thread.io); // waiting has cleared the descriptor, even of a stop
}

static void move_parcel(gale_feed *from, gale_feed *to, struct feed_parcel *parcel)
{
	const gale_parcel *content = &parcel->public;
	const bool held = parcel->place == FEED_HELD;
	const bool has_more = !content->lean && parcel->emitted < content->count;
	feed_forget(from, parcel);
	feed_remember(to, parcel, parcel->place == FEED_QUEUED || (held && has_more));
	to->has_lean |= content->lean;
	if (held) {
		feed_assign_slot(to, parcel);
		if (to->task->trees)
			to->task->trees->roots.adopted +=
				content->lean ? 1 : parcel->emitted - parcel->settled;
	} else if (parcel->place == FEED_FINISHED) {
		parcel->next = to->lcore.finished;
		to->lcore.finished = parcel;
		to->lcore.rereads += content->lean && !gale_parcel_settled(content);
	} else {
		to->lcore.rereads += content->again;
	}
}

// A record that waits for its replay has no tree.
static void move_replays(gale_feed *from)
{
	for (size_t step = 0; step < GALE_COUNT(from->lcore.replays); step++) {
		for (struct feed_replay *replay;
		     (replay = STAILQ_FIRST(&from->lcore.replays[step]));) {
			gale_feed *to = replay->parcel->feed;
			STAILQ_REMOVE_HEAD(&from->lcore.replays[step], link);
			STAILQ_INSERT_TAIL(&to->lcore.replays[step], replay, link);
			to->lcore.replay_count++;
			to->task->trees->roots.adopted--;
		}
	}
}

static void become_forwarder(gale_task *task, const struct feed_task_side *side)
{
	const size_t size = side->slot_count * sizeof(struct feed_parcel *);
	struct feed_forwarder *forwarder = gale_alloc(1, sizeof *forwarder + size);
	forwarder->type = *task->type;
	forwarder->type.ack = forward_ack;
	forwarder->type.fail = forward_fail;
	memcpy(forwarder->slots, side->slots, size);
	task->type = task->trees->roots.forwarder = &forwarder->type;
}

bool gale_feed_migrate(gale_task *task, gale_feed_heir *heir_of)
{
	gale_feed *feed = feed_of(task);
	feed_take_verdicts(feed);
	for (unsigned i = 0; i < gale_heir_count(task); i++) {
		gale_feed *heir = feed_of(gale_heir(task, i));
		heir->split_lean = feed->split_lean;
		feed_copy_positions(heir, feed);
		gale_wake(heir->task);
	}
	for (struct feed_parcel *parcel = TAILQ_FIRST(&feed->thread.outstanding), *next; parcel;
	     parcel = next) {
		next = TAILQ_NEXT(parcel, outstanding);
		if (!parcel->last) // each new thread finds the end for itself
			move_parcel(feed, feed_of(heir_of(task, &parcel->public, parcel->origin)),
				    parcel);
	}
	move_replays(feed);
	if (task->trees) {
		task->trees->roots.adopted = 0;
		if (trees_pending(task))
			become_forwarder(task, &feed->lcore);
	}
	return true;
}
