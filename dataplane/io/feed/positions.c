// SPDX-License-Identifier: BSD-3-Clause
// A seekable feed's part in checkpoints. The task marks what each of its parcels has contributed,
// and sends a request behind the parcels that it has finished. The thread has the spout turn that
// into a position for each source, which the task then saves.
//
// A source is confirmed one checkpoint late, because a restore may fall back to the one before.
#include <search.h>

#include <gale/deal.h>

#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"
#include "feed.h"

// Trees that wait in a sink are usually about to be acked, and a source can then forget them.
#define PARKED_PATIENCE (100 * GALE_MILLISECOND)

struct feed_position {
	const char *source; // first, so that a pointer to a name can stand for the struct in tfind
	uint64_t serial; // counts the saves, so that the latest of several tasks' copies wins
	bool own; // this task has set it; otherwise it only passes on what it has loaded
	gale_buffer data;
	gale_buffer saved, committed, confirmed; // the receipts of successive checkpoints
};

struct feed_saved_position {
	gale_text source;
	gale_bytes data;
	uint64_t serial;
};

static int by_source(const void *left, const void *right)
{
	return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct feed_position *find(const struct feed_positions *positions, const char *source)
{
	struct feed_position **found = tfind(&source, &positions->tree, by_source);
	return found ? *found : NULL;
}

static struct feed_position *find_or_add(struct feed_positions *positions, const char *source)
{
	struct feed_position *position = find(positions, source);
	if (position)
		return position;
	position = gale_alloc(1, sizeof *position);
	position->source = gale_strdup(source);
	if (!tsearch(position, &positions->tree, by_source))
		abort();
	GALE_APPEND(positions->list, positions->count, position);
	return position;
}

static void free_position(void *node)
{
	struct feed_position *position = node;
	gale_buffer_free(&position->data);
	gale_buffer_free(&position->saved);
	gale_buffer_free(&position->committed);
	gale_buffer_free(&position->confirmed);
	free((char *)position->source);
	free(position);
}

void feed_free_positions(gale_feed *feed)
{
	tdestroy(feed->positions.tree, free_position);
	free(feed->positions.list);
}

static gale_text text_of(const gale_buffer *buffer)
{
	return (gale_text){ buffer->data, buffer->size };
}

static void set_text(gale_buffer *buffer, gale_text text)
{
	buffer->size = 0;
	gale_buffer_add(buffer, text.data, text.size);
	gale_buffer_string(buffer);
}

gale_text gale_feed_position(const gale_feed *feed, const char *source)
{
	const struct feed_position *position = find(&feed->positions, source);
	return position ? text_of(&position->data) : (gale_text){ 0 };
}

const char *gale_feed_source(const gale_feed *feed, size_t index)
{
	return index < feed->positions.count ? feed->positions.list[index]->source : NULL;
}

void gale_feed_set_position(gale_feed *feed, const char *source, gale_text data, gale_text receipt)
{
	struct feed_position *position = find_or_add(&feed->positions, source);
	position->serial++;
	position->own = true;
	set_text(&position->data, data);
	set_text(&position->saved, receipt);
}

static void merge(gale_feed *feed, const char *source, gale_text data, uint64_t serial)
{
	struct feed_position *position = find_or_add(&feed->positions, source);
	if (serial > position->serial) {
		position->serial = serial;
		set_text(&position->data, data);
	}
}

void feed_copy_positions(gale_feed *to, const gale_feed *from)
{
	for (size_t i = 0; i < from->positions.count; i++) {
		const struct feed_position *position = from->positions.list[i];
		merge(to, position->source, text_of(&position->data), position->serial);
	}
}

gale_fate gale_parcel_saved_fate(const gale_parcel *public, unsigned record)
{
	const struct feed_parcel *parcel = (const struct feed_parcel *)public;
	return parcel->saved_fates ? parcel->saved_fates[record] : GALE_UNSETTLED;
}

// The barrier will follow the rows of pending trees too. But only a parked tree is sure not to
// fail before the barrier has reached the bolt that holds it, which then saves its rows.
static void mark_parcels(gale_feed *feed)
{
	const struct feed_task_side *side = &feed->lcore;
	const gale_fate pending =
		feed->task->trees && trees_all_parked(feed->task) ? GALE_COVERED : GALE_UNSETTLED;
	if (pending == GALE_COVERED && trees_await_verdicts(feed->task))
		feed->task->engine->barriers->covering = feed->task->stores->barriers + 1;
	for (uint32_t slot = 0; slot < side->slot_count; slot++) {
		struct feed_parcel *parcel = side->slots[slot];
		if (!parcel)
			continue;
		const bool lean = parcel->public.lean;
		parcel->saved_fates =
			parcel->saved_fates ?: gale_alloc(lean ? 1 : parcel->public.count + 1, 1);
		for (unsigned i = 0; i < (lean ? 1 : parcel->emitted); i++)
			parcel->saved_fates[i] = lean ? pending : parcel->fates[i] ?: pending;
	}
	for (size_t step = 0; step < GALE_COUNT(side->replays); step++) {
		const struct feed_replay *replay;
		STAILQ_FOREACH(replay, &side->replays[step], link)
			replay->parcel->saved_fates[replay - replay->parcel->replays] =
				GALE_UNSETTLED;
	}
}

static void request_positions(gale_feed *feed)
{
	if (!feed_send_back(feed))
		return;
	mark_parcels(feed);
	feed->positions.next = 0;
	feed->positions.requested = gale_io_send(feed->io, &feed->positions);
}

void feed_answer_request(gale_feed *feed)
{
	feed_follow_commits(feed);
	feed->positions.callbacks.save(feed, feed->settings.argument);
	atomic_store(&feed->positions.answered, true);
}

// Every task has loaded every position. One of them passes on each that nobody reads now, since
// an edit or a coordinator may bring its source back.
static gale_step save(gale_task *task, gale_out *out, void *argument)
{
	gale_feed *feed = argument;
	struct feed_positions *positions = &feed->positions;
	// A checkpoint may freeze a new task of a rebalance before the resume that would let its
	// thread begin. The rebalance is over by then, and only that thread can answer.
	if (feed->succeeds)
		feed->may_run = true;
	if (!positions->requested)
		request_positions(feed);
	if (!atomic_load(&positions->answered))
		return GALE_IDLE;
	while (positions->next < positions->count) {
		const struct feed_position *position = positions->list[positions->next++];
		if (position->own || gale_dealt_by_name(task, position->source))
			GALE_EMIT(out, GALE_UNANCHORED,
				  (struct feed_saved_position){
					  { position->source, strlen(position->source) },
					  { (const uint8_t *)position->data.data,
					    position->data.size },
					  position->serial });
		if (gale_out_blocked(out) || gale_should_yield(task))
			return GALE_BUSY;
	}
	positions->answered = positions->requested = false;
	return GALE_DONE;
}

static bool load(gale_task *task, const void *rows, unsigned count, void *feed)
{
	(void)task;
	for (const struct feed_saved_position *row = rows; count--; row++) {
		GALE_AUTO_FREE char *source =
			gale_sprintf("%.*s", (int)row->source.size, row->source.data);
		merge(feed, source, (gale_text){ (const char *)row->data.data, row->data.size },
		      row->serial);
	}
	return true;
}

// A tree that is still in a queue, or with a working bolt, would be counted and then come again.
static gale_step settle(gale_task *task)
{
	if (!task->trees || !trees_await_verdicts(task))
		return GALE_DONE;
	const int64_t waited = gale_clock() - task->stores->settling_since;
	if (trees_all_parked(task))
		return waited < PARKED_PATIENCE ? GALE_IDLE : GALE_DONE;
	if (waited / 2 < holds_patience(task))
		return GALE_IDLE;
	gale_warn(task, "a checkpoint could not wait for all acks; after a crash, some records "
			"would be counted twice");
	return GALE_DONE;
}

static void commit(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	feed->positions.final = gale_is_saved(task);
	atomic_store(&feed->positions.committed, true);
	feed_wake_thread(feed);
}

static void confirm(gale_feed *feed, struct feed_position *position, const gale_buffer *receipt)
{
	const gale_buffer *before = &position->confirmed;
	if (receipt->size &&
	    (receipt->size != before->size ||
	     memcmp(receipt->data, before->data, before->size) != 0) &&
	    feed->positions.callbacks.confirm(feed->settings.argument, position->source,
					      text_of(receipt)))
		set_text(&position->confirmed, text_of(receipt));
}

void feed_follow_commits(gale_feed *feed)
{
	struct feed_positions *positions = &feed->positions;
	if (!atomic_load(&positions->committed))
		return;
	positions->committed = false;
	for (size_t i = 0; i < positions->count; i++) {
		struct feed_position *position = positions->list[i];
		confirm(feed, position, positions->final ? &position->saved : &position->committed);
		set_text(&position->committed, text_of(&position->saved));
	}
}

bool gale_feed_is_final(const gale_feed *feed)
{
	return feed->positions.final;
}

static bool start(gale_task *task)
{
	gale_feed *feed = feed_of(task);
	feed->may_run = feed->positions.callbacks.start(feed, feed->settings.argument);
	return feed->may_run;
}

static const gale_store store = {
	"positions",
	"the positions of its sources",
	GALE_FIELDS(struct feed_saved_position, source, data, serial),
	.routing = GALE_TO_ALL,
	.save = save,
	.load = load,
};

bool gale_feed_open_seekable(gale_task *task, gale_feed_settings settings,
			     const gale_feed_format *format, gale_feed_seeking callbacks)
{
	gale_feed *feed = feed_open(task, settings, format ?: &(gale_feed_format){ 0 });
	*(gale_feed **)gale_state(task) = feed;
	if (!feed)
		return false;
	feed->positions.callbacks = callbacks;
	gale_store own = store;
	own.argument = feed;
	gale_keep(task, own);
	gale_hook_state(task, (gale_state_hooks){ .settle = settle,
						  .loaded = start,
						  .commit = commit,
						  .replays = true });
	return feed->succeeds || gale_is_restored(task) || start(task);
}
