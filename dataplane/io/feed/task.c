// SPDX-License-Identifier: BSD-3-Clause
// The side of a feed that runs on the lcore: parcels become rows, and failed records are replayed.
// A message id is the parcel's slot, then the record's index.
#include <sys/param.h>

#include <gale/lines.h>

#include "feed.h"

#define FIRST_DELAY (10 * GALE_MILLISECOND)

enum { LINES_A_TURN = 256 };

static gale_feed *feed_of(gale_task *task)
{
	return *(gale_feed **)gale_state(task);
}

static uint64_t id_of(const struct parcel *parcel, unsigned record)
{
	return (uint64_t)parcel->slot << 32 | record;
}

static gale_feed_row row_of(const struct parcel *parcel, unsigned record)
{
	gale_span span = parcel->public.records[record];
	return (gale_feed_row){ { parcel->public.bytes.data + span.offset, span.size },
				{ parcel->origin, parcel->origin_size } };
}

// Parcels go back from resume, so that those of one burst of acks share a message.
static void finish(gale_feed *feed, struct parcel *parcel)
{
	struct feed_task_side *side = &feed->lcore;
	slots_take(&side->parcels, parcel->slot);
	if (!side->finished)
		gale_wake(feed->task);
	parcel->next = side->finished;
	side->finished = parcel;
}

static void send_back(gale_feed *feed)
{
	struct feed_task_side *side = &feed->lcore;
	if (side->finished && gale_io_send(feed->io, side->finished))
		side->finished = NULL;
}

gale_step gale_feed_resume(gale_task *task)
{
	send_back(feed_of(task));
	return GALE_WAITING;
}

static void settle(gale_feed *feed, struct parcel *parcel, unsigned record, gale_fate fate)
{
	parcel->fates[record] = fate;
	parcel->public.acked += fate == GALE_ACKED;
	if (++parcel->settled == parcel->public.count)
		finish(feed, parcel);
}

static void emit_records(gale_out *out, const struct parcel *parcel, gale_anchor tree)
{
	for (unsigned record = 0; record < parcel->public.count; record++)
		*(gale_feed_row *)gale_emit(out, tree) = row_of(parcel, record);
}

// Cutting costs as much as reading did, so it is done here, beside the thread's next read.
static void emit_lines(gale_out *out, struct parcel *parcel, gale_anchor tree)
{
	gale_text rest = parcel->public.lines, lines[LINES_A_TURN];
	const gale_text origin = { parcel->origin, parcel->origin_size };
	for (unsigned count = 1, room; count && rest.size; parcel->public.count += count) {
		gale_feed_row *rows = gale_out_rows(out, &room);
		count = gale_cut_lines(&rest, lines, MIN(room, LINES_A_TURN));
		for (unsigned i = 0; i < count; i++)
			rows[i] = (gale_feed_row){ lines[i], origin };
		gale_out_commit(out, tree, count);
	}
}

static void emit_whole(gale_feed *feed, gale_out *out, struct parcel *parcel)
{
	gale_parcel *content = &parcel->public;
	bool tracked = feed->settings.reliable && (content->count || content->lines.size);
	gale_anchor tree = tracked ? gale_track(feed->task, id_of(parcel, 0)) : GALE_UNANCHORED;
	emit_records(out, parcel, tree);
	emit_lines(out, parcel, tree);
	gale_out_end(out);
	gale_buffer_free(&content->bytes);
	free(content->records);
	content->records = NULL;
	content->lines = (gale_text){ 0 };
	parcel->emitted = content->count;
	if (!tracked) {
		content->acked = content->count;
		finish(feed, parcel);
	}
}

static void emit_tree(gale_feed *feed, gale_out *out, struct parcel *parcel, unsigned record)
{
	gale_anchor tree = gale_track(feed->task, id_of(parcel, record));
	*(gale_feed_row *)gale_emit(out, tree) = row_of(parcel, record);
}

static bool take_parcel(gale_feed *feed)
{
	struct feed_task_side *side = &feed->lcore;
	struct parcel *parcel = side->in_hand = gale_io_receive(feed->io);
	if (!parcel)
		return false;
	parcel->slot = slots_add(&side->parcels, parcel);
	side->ended |= parcel->last;
	side->awaited -= parcel->public.again;
	if (parcel->public.again)
		gale_count(side->replayed, parcel->public.count);
	return true;
}

// False if there was nothing to emit.
static bool emit_fresh(gale_feed *feed, gale_out *out)
{
	struct feed_task_side *side = &feed->lcore;
	uint64_t room = gale_track_room(feed->task);
	if (!room || (!side->in_hand && !take_parcel(feed)))
		return false;
	struct parcel *parcel = side->in_hand;
	if (parcel->public.lean || !parcel->public.count || !feed->settings.reliable)
		emit_whole(feed, out, parcel);
	unsigned count = parcel->public.count;
	unsigned end = parcel->emitted + MIN(count - parcel->emitted, MIN(room, side->burst));
	while (parcel->emitted < end)
		emit_tree(feed, out, parcel, parcel->emitted++);
	if (end == count)
		side->in_hand = NULL;
	return true;
}

// Last attempts are made one at a time, so that a record which crashes a bolt cannot take the
// records behind it along into rejection.
static bool emit_replays(gale_feed *feed, gale_out *out)
{
	struct feed_task_side *side = &feed->lcore;
	uint64_t room = MIN(gale_track_room(feed->task), side->burst), emitted = 0;
	int64_t now = gale_clock();
	for (unsigned step = 0; step <= LAST_CHANCE; step++) {
		struct replay *replay;
		while (emitted < room && (replay = STAILQ_FIRST(&side->replays[step])) &&
		       !(step == LAST_CHANCE && side->on_trial)) {
			if (replay->due > now) {
				gale_wake_after(feed->task, replay->due - now);
				break;
			}
			STAILQ_REMOVE_HEAD(&side->replays[step], link);
			if (step == LAST_CHANCE)
				side->on_trial = replay;
			emit_tree(feed, out, replay->parcel, replay - replay->parcel->replays);
			emitted++;
		}
	}
	side->replay_count -= emitted;
	gale_count(side->replayed, emitted);
	return emitted;
}

gale_step gale_feed_next(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	struct feed_task_side *side = &feed->lcore;
	gale_out out = gale_out_begin(task, 0);
	bool busy = side->replay_count && emit_replays(feed, &out);
	busy |= emit_fresh(feed, &out);
	gale_out_end(&out);
	send_back(feed);
	if (busy) {
		// What does not fit has to wait, and to be drained at a stop.
		side->burst = gale_out_blocked(&out) ? MAX(side->burst / 2, BURST_MIN)
						     : MIN(2 * side->burst, GALE_BATCH_MAX);
		return GALE_BUSY;
	}
	return side->ended && !side->awaited && !side->replay_count ? GALE_DONE : GALE_WAITING;
}

static struct parcel *parcel_answered(gale_feed *feed, uint64_t id)
{
	struct feed_task_side *side = &feed->lcore;
	struct parcel *parcel = side->parcels.items[id >> 32];
	if (parcel->replays && side->on_trial == &parcel->replays[(uint32_t)id]) {
		side->on_trial = NULL;
		gale_wake(feed->task);
	}
	return parcel;
}

void gale_feed_ack(gale_task *task, uint64_t id)
{
	gale_feed *feed = feed_of(task);
	struct parcel *parcel = parcel_answered(feed, id);
	if (parcel->public.lean) {
		parcel->public.acked = parcel->public.count;
		finish(feed, parcel);
	} else {
		settle(feed, parcel, (uint32_t)id, GALE_ACKED);
	}
}

static void reject(gale_feed *feed, struct parcel *parcel, unsigned record, gale_failure why)
{
	const char *culprit =
		why.reason == GALE_TIMED_OUT ? NULL : gale_component_of(feed->task, why.task);
	gale_warn(feed->task, "gave up on a record of %s after %u attempts; the last %s%s",
		  parcel->origin, parcel->replays[record].failures,
		  culprit ? "failed at " : "timed out", culprit ? culprit : "");
	gale_count(feed->lcore.rejected, 1);
	settle(feed, parcel, record, GALE_REJECTED);
}

void gale_feed_fail(gale_task *task, uint64_t id, gale_failure why)
{
	gale_feed *feed = feed_of(task);
	struct feed_task_side *side = &feed->lcore;
	struct parcel *parcel = parcel_answered(feed, id);
	if (parcel->public.lean) {
		side->awaited++;
		finish(feed, parcel);
		return;
	}
	if (!parcel->replays)
		parcel->replays = gale_alloc(parcel->public.count, sizeof *parcel->replays);
	struct replay *replay = &parcel->replays[(uint32_t)id];
	int64_t failures = ++replay->failures, retries = feed->settings.retries;
	if (retries >= 0 && failures > retries) {
		reject(feed, parcel, (uint32_t)id, why);
		return;
	}
	unsigned step = MIN(failures, DELAY_STEPS) - 1;
	replay->parcel = parcel;
	replay->due = gale_clock() + (FIRST_DELAY << step);
	STAILQ_INSERT_TAIL(&side->replays[failures == retries ? LAST_CHANCE : step], replay, link);
	side->replay_count++;
	gale_wake(task);
}

static void set_active(gale_feed *feed, bool active)
{
	__atomic_store_n(&feed->active, active, __ATOMIC_RELAXED);
	gale_io_send(feed->io, feed); // if the ring is full, the thread has reason enough to look
}

void gale_feed_activate(gale_task *task)
{
	set_active(feed_of(task), true);
}

void gale_feed_deactivate(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	set_active(feed, false);
	gale_out out = gale_out_begin(task, 0);
	for (bool more = feed->settings.fleeting; more;)
		more = emit_fresh(feed, &out);
	gale_out_end(&out);
}
