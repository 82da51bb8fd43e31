// SPDX-License-Identifier: BSD-3-Clause
// The side of a feed that runs on the lcore: parcels become rows, and failed records are replayed.
#include <sys/param.h>

#include "dataplane/runtime/trees/trees.h"
#include "feed.h"

#define FIRST_DELAY (10 * GALE_MILLISECOND)
// Nothing tells a spout that a window has taken hold of its trees, so it looks this often.
#define HELD_POLL_PERIOD (50 * GALE_MILLISECOND)
#define STALL_REPORT_AFTER (20 * GALE_SECOND)

// A record is rejected after this many crashes, or fewer if `retries` is lower. One is never
// enough, since the record may have been in a batch with others.
enum { CRASHES_MIN = 2, CRASHES_MAX = 3 };

// The parcel is sent back from resume, so that those of one burst of acks share a message.
static void finish(gale_feed *feed, struct feed_parcel *parcel)
{
	struct feed_task_side *side = &feed->lcore;
	side->free_slots[side->free_count++] = parcel->slot;
	side->slots[parcel->slot] = NULL;
	parcel->place = FEED_FINISHED;
	if (!side->finished)
		gale_wake(feed->task);
	parcel->next = side->finished;
	side->finished = parcel;
}

bool feed_send_back(gale_feed *feed)
{
	struct feed_task_side *side = &feed->lcore;
	if (side->finished && gale_io_send(feed->io, side->finished))
		side->finished = NULL;
	return !side->finished;
}

gale_step gale_feed_resume(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	if (!feed)
		return GALE_WAITING;
	// A new task first runs once all the old ones have moved their sources to it.
	if (feed->succeeds) {
		feed->may_run = true;
		feed_take_verdicts(feed);
	}
	feed_send_back(feed);
	return GALE_WAITING;
}

static void settle(gale_feed *feed, struct feed_parcel *parcel, unsigned record, gale_fate fate)
{
	parcel->fates[record] = fate;
	parcel->public.acked += fate == GALE_ACKED;
	if (++parcel->settled == parcel->public.count)
		finish(feed, parcel);
}

void feed_assign_slot(gale_feed *feed, struct feed_parcel *parcel)
{
	struct feed_task_side *side = &feed->lcore;
	if (!side->free_count) {
		side->free_slots = gale_grow(side->free_slots, side->slot_count, sizeof(uint32_t));
		side->free_slots[side->free_count++] = side->slot_count;
		GALE_APPEND(side->slots, side->slot_count, NULL);
	}
	parcel->slot = side->free_slots[--side->free_count];
	side->slots[parcel->slot] = parcel;
	parcel->place = FEED_HELD;
}

gale_parcel *gale_feed_take(gale_feed *feed)
{
	struct feed_task_side *side = &feed->lcore;
	struct feed_parcel *parcel = gale_io_receive(feed->io);
	if (!parcel)
		return NULL;
	if (parcel->place == FEED_HELD) // a replaced task has emitted its first records
		return &parcel->public;
	feed_assign_slot(feed, parcel);
	if (parcel->public.again) {
		side->rereads--;
		gale_count(side->replayed, parcel->public.count);
	}
	if (!parcel->last)
		return &parcel->public;
	side->ended = true;
	finish(feed, parcel);
	return gale_feed_take(feed);
}

void gale_feed_release(gale_feed *feed, gale_parcel *parcel)
{
	finish(feed, (struct feed_parcel *)parcel);
	feed_send_back(feed);
}

bool gale_feed_ended(const gale_feed *feed)
{
	return feed->lcore.ended;
}

// Emits up to `count` records from `first` on, each as a tree of its own. Returns how many.
static unsigned emit_trees(gale_feed *feed, gale_out *out, struct feed_parcel *parcel,
			   unsigned first, unsigned count)
{
	unsigned room;
	void *rows = gale_out_rows(out, &room);
	count = feed->format.decode(feed->task, &parcel->public, first, rows, MIN(room, count));
	const gale_anchor trees = gale_track_many(feed->task, feed_id_of(parcel, first), count);
	feed_note_trees(feed, parcel, first, count, trees);
	for (unsigned i = 0; i < count; i++)
		gale_out_commit(out, trees == GALE_UNANCHORED ? trees : trees + i, 1);
	return count;
}

// Emits one batch of the current parcel, all with one anchor. False if there was none left.
static inline bool emit_batch(gale_feed *feed, gale_out *out, gale_anchor anchor)
{
	struct feed_parcel *parcel = feed->lcore.current;
	unsigned room;
	void *rows = gale_out_rows(out, &room);
	if (!parcel->public.lean && !(room = MIN(room, parcel->public.count - parcel->emitted)))
		return false;
	room = feed->format.decode(feed->task, &parcel->public, parcel->emitted, rows, room);
	gale_out_commit(out, anchor, room);
	parcel->emitted += room;
	return room;
}

static void end_current(gale_feed *feed, gale_out *out)
{
	if (feed->format.emitted) {
		gale_out_end(out);
		feed->format.emitted(feed->task, &feed->lcore.current->public);
		*out = gale_out_begin(feed->task, 0);
	}
	feed->lcore.current = NULL;
}

// Emits what is left of the current parcel, as one tree or untracked. The feed cannot replay it.
static void emit_rest(gale_feed *feed, gale_out *out)
{
	struct feed_parcel *parcel = feed->lcore.current;
	gale_parcel *content = &parcel->public;
	const bool tracked = feed->settings.reliable && (content->count || content->lines.size);
	const gale_anchor tree =
		tracked ? gale_track(feed->task, feed_id_of(parcel, 0)) : GALE_UNANCHORED;
	if (tracked)
		feed_note_trees(feed, parcel, 0, 1, tree);
	while (emit_batch(feed, out, tree))
		continue;
	gale_out_end(out);
	end_current(feed, out);
	if (!parcel->pooled) {
		gale_buffer_free(&content->bytes);
		free(content->records);
		content->records = NULL;
	}
	content->lines = (gale_text){ 0 };
	content->count = parcel->emitted;
	if (!tracked) {
		content->acked = content->count;
		finish(feed, parcel);
	}
}

// Passes over the current parcel's next record, if it has crashed too many runs.
static bool reject_crasher(gale_feed *feed, struct feed_parcel *parcel)
{
	const int64_t retries = feed->settings.retries, crashes = parcel->crashes[parcel->emitted];
	if (crashes < CRASHES_MIN || (crashes < CRASHES_MAX && (retries < 0 || crashes <= retries)))
		return false;
	gale_warn(feed->task, "gave up on a record of %s that crashed a bolt %d times",
		  parcel->origin, (int)crashes);
	gale_count(feed->lcore.rejected, 1);
	settle(feed, parcel, parcel->emitted++, GALE_REJECTED);
	return true;
}

// Emits some rows for the first time. False if there were none, or no more trees may start.
static bool emit_new(gale_feed *feed, gale_out *out)
{
	struct feed_task_side *side = &feed->lcore;
	const uint64_t room = gale_track_room(feed->task);
	if (!room || (!side->current && !(side->current = (void *)gale_feed_take(feed))))
		return false;
	struct feed_parcel *parcel = side->current;
	const unsigned left = parcel->public.count - parcel->emitted;
	if (feed->settings.reliable && !parcel->public.lean && left) {
		const unsigned most = parcel->crashes ? 1 : MIN(left, MIN(room, side->burst));
		if (!parcel->crashes || !reject_crasher(feed, parcel))
			parcel->emitted += emit_trees(feed, out, parcel, parcel->emitted, most);
		if (parcel->emitted == parcel->public.count)
			end_current(feed, out);
	} else if (!parcel->pooled || !emit_batch(feed, out, GALE_UNANCHORED)) {
		// Only a pooled parcel is spread over several turns: an anchor lasts for one, and
		// a stop between two would have the source repeat the rows that were emitted.
		emit_rest(feed, out);
	}
	return true;
}

static bool only_windows_hold_trees(const gale_feed *feed)
{
	const gale_task *task = feed->task;
	return task->trees && trees_await_verdicts(task) && trees_all_parked(task);
}

// Last attempts are made one at a time. Otherwise a record that crashes a bolt would get the
// records behind it rejected too.
static bool emit_replays(gale_feed *feed, gale_out *out)
{
	struct feed_task_side *side = &feed->lcore;
	uint64_t room = MIN(gale_track_room(feed->task), side->burst), emitted = 0;
	int64_t now = gale_clock();
	// An attempt that has reached a window has passed, and that window may wait for the rest.
	if (side->last_attempt && only_windows_hold_trees(feed))
		side->last_attempt = NULL;
	else if (side->last_attempt)
		gale_wake_after(feed->task, HELD_POLL_PERIOD);
	for (unsigned step = 0; step <= LAST_ATTEMPTS; step++) {
		struct feed_replay *replay;
		while (emitted < room && (replay = STAILQ_FIRST(&side->replays[step])) &&
		       !(step == LAST_ATTEMPTS && side->last_attempt)) {
			if (replay->due > now) {
				gale_wake_after(feed->task, replay->due - now);
				break;
			}
			STAILQ_REMOVE_HEAD(&side->replays[step], link);
			if (step == LAST_ATTEMPTS)
				side->last_attempt = replay;
			emitted += emit_trees(feed, out, replay->parcel,
					      replay - replay->parcel->replays, 1);
		}
	}
	side->replay_count -= emitted;
	gale_count(side->replayed, emitted);
	return emitted;
}

// Records stay in memory until they are acked. If windows hold all that the budget allows, and wait
// for more input before they close, nothing would ever move again.
static void watch_budget(gale_feed *feed)
{
	struct feed_task_side *side = &feed->lcore;
	const bool over_budget = __atomic_load_n(&feed->thread.over_budget, __ATOMIC_RELAXED);
	if (over_budget)
		gale_wake_after(feed->task, HELD_POLL_PERIOD);
	if (!over_budget || side->ended || !only_windows_hold_trees(feed)) {
		side->stalled_at = 0;
		return;
	}
	const int64_t now = gale_clock();
	side->stalled_at = side->stalled_at ?: now;
	if (now - side->stalled_at < STALL_REPORT_AFTER)
		return;
	side->stalled_at = now;
	static const char message[] = "open windows hold all the records that the budget allows; "
				      "raise --memory, shorten them, or set reliable: false";
	if (gale_is_live(feed->task))
		gale_warn(feed->task, message);
	else
		gale_abort(feed->task, message);
}

gale_step gale_feed_next(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	if (!feed)
		return GALE_DONE;
	struct feed_task_side *side = &feed->lcore;
	gale_out out = gale_out_begin(task, 0);
	bool busy = side->replay_count && emit_replays(feed, &out);
	busy |= emit_new(feed, &out);
	gale_out_end(&out);
	feed_send_back(feed);
	if (busy) {
		// Rows that the edges have no room for wait in memory, and delay a stop.
		side->burst = gale_out_blocked(&out) ? MAX(side->burst / 2, BURST_MIN)
						     : MIN(2 * side->burst, GALE_BATCH_MAX);
		side->stalled_at = 0;
		return GALE_BUSY;
	}
	watch_budget(feed);
	return side->ended && !side->rereads && !side->replay_count ? GALE_DONE : GALE_WAITING;
}

static struct feed_parcel *parcel_answered(gale_feed *feed, uint64_t id)
{
	struct feed_task_side *side = &feed->lcore;
	struct feed_parcel *parcel = side->slots[id >> 32];
	if (parcel->replays && side->last_attempt == &parcel->replays[(uint32_t)id]) {
		side->last_attempt = NULL;
		gale_wake(feed->task);
	}
	return parcel;
}

void gale_feed_ack(gale_task *task, uint64_t id)
{
	gale_feed *feed = feed_of(task);
	struct feed_parcel *parcel = parcel_answered(feed, id);
	if (parcel->public.lean) {
		parcel->public.acked = parcel->public.count;
		finish(feed, parcel);
	} else {
		settle(feed, parcel, (uint32_t)id, GALE_ACKED);
	}
}

// The path of a URL is often a secret, so messages show such an origin only up to its host.
static int shown_size(const char *origin)
{
	const char *scheme_end = origin[0] == '/' ? NULL : strstr(origin, "://");
	return (int)(strchrnul(scheme_end ? scheme_end + strlen("://") : origin,
			       scheme_end ? '/' : '\0') -
		     origin);
}

static void reject(gale_feed *feed, struct feed_parcel *parcel, unsigned record, gale_failure why)
{
	const char *culprit =
		why.reason == GALE_TIMED_OUT ? NULL : gale_component_of(feed->task, why.task);
	gale_warn(feed->task, "gave up on a record of %.*s after %u attempts; the last %s%s",
		  shown_size(parcel->origin), parcel->origin, parcel->replays[record].failures,
		  culprit ? "failed at " : "timed out", culprit ? culprit : "");
	gale_count(feed->lcore.rejected, 1);
	settle(feed, parcel, record, GALE_REJECTED);
}

void gale_feed_fail(gale_task *task, uint64_t id, gale_failure why)
{
	gale_feed *feed = feed_of(task);
	struct feed_task_side *side = &feed->lcore;
	struct feed_parcel *parcel = parcel_answered(feed, id);
	if (parcel->public.lean) {
		side->rereads++;
		finish(feed, parcel);
		return;
	}
	if (!parcel->replays)
		parcel->replays = gale_alloc(parcel->public.count, sizeof *parcel->replays);
	struct feed_replay *replay = &parcel->replays[(uint32_t)id];
	int64_t failures = ++replay->failures, retries = feed->settings.retries;
	// The spout counts on reading a failed lean parcel again, which a split one is spared.
	retries += retries >= 0 && parcel->split;
	// A row that a sink hands back at a stop has done nothing wrong, and is left to the next
	// run.
	if (retries >= 0 && failures > retries && !gale_stop_requested(task)) {
		reject(feed, parcel, (uint32_t)id, why);
		return;
	}
	unsigned step = MIN(failures, DELAY_STEPS) - 1;
	replay->parcel = parcel;
	replay->due = gale_clock() + (FIRST_DELAY << step);
	STAILQ_INSERT_TAIL(&side->replays[failures == retries ? LAST_ATTEMPTS : step], replay,
			   link);
	side->replay_count++;
	gale_wake(task);
}

static void set_active(gale_feed *feed, bool active)
{
	if (!feed)
		return;
	__atomic_store_n(&feed->active, active, __ATOMIC_RELAXED);
	// The message only wakes the thread. If the ring is full, the thread is due to wake anyway.
	gale_io_send(feed->io, feed);
}

void gale_feed_activate(gale_task *task)
{
	set_active(feed_of(task), true);
}

gale_step gale_feed_flush(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	if (!feed || !feed->settings.fleeting)
		return GALE_DONE;
	gale_out out = gale_out_begin(task, 0);
	const bool more = emit_new(feed, &out);
	gale_out_end(&out);
	return more ? GALE_BUSY : GALE_DONE;
}

gale_step gale_feed_settle(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	if (!feed || !feed->lcore.current)
		return GALE_DONE;
	gale_out out = gale_out_begin(task, 0);
	emit_new(feed, &out);
	gale_out_end(&out);
	feed_send_back(feed);
	return GALE_BUSY;
}

void gale_feed_deactivate(gale_task *task)
{
	set_active(feed_of(task), false);
	while (gale_feed_flush(task) == GALE_BUSY)
		continue;
}
