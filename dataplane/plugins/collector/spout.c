// SPDX-License-Identifier: BSD-3-Clause
// The `collector` spout (docs/reference/collect.md). Its time is that at which datagrams arrive, by
// the system's clock or by a capture's stamps, so no exporter can close a window or keep one open.
#include <gale/capture.h>
#include <gale/gale.h>
#include <gale/windows.h>

#include "listener.h"
#include "options.h"
#include "spread.h"
#include "store.h"

// A watermark is a message to every task downstream, so it moves in steps.
#define WATERMARK_STEP (25 * GALE_MILLISECOND)

// A time in which some input was seen and some was not is marked as one that is seen twice is: its
// windows are partial, and their rates are over their whole length.
#define GAP_INCOMPLETE GALE_GAP_REPEATED

// So many flows are decoded before they are emitted, unless datagrams without any come first.
enum { BATCH_FLOWS = 192, BATCH_DATAGRAMS = 64 };

struct collector {
	gale_task *task;
	const struct collector_options *options;
	struct flow_decoder decoder;
	struct spreader spreader;
	struct collector_store store;
	gale_event_clock clock;
	bool stepping; // the clock has seen a step back, which follows the flows before it
	int64_t published; // the last watermark

	// On a socket.
	struct udp_listener *listener;
	gale_parcel *parcel;
	unsigned taken; // of its datagrams
	int64_t started;

	// On captures.
	gale_captures *captures;
	gale_chunk chunk; // what is left of it
	struct udp_reassembly reassembly;
	bool input_ended;

	bool has_seen; // the time of the next datagram or frame
	bool finished;
};

enum reading { READ_ON, READ_TO_STOP, READ_TO_SETTLE };

static void set_time(struct collector *self, int64_t now)
{
	self->decoder.now = now;
	self->decoder.watermark = MAX(gale_event_clock_watermark(&self->clock).ns,
				      MAX(now - self->options->decoding.lateness, 0));
}

// Brings time up to the next datagram. Returns false if there is other work to do before that is
// read. Flows that have waited are decoded first, while their windows are still open.
static bool reach(struct collector *self, int64_t time)
{
	struct flow_decoder *decoder = &self->decoder;
	if (!self->has_seen) {
		if (decoder->due < time && decoder->due > decoder->now)
			set_time(self, decoder->due);
		if (decoder->now && decoder_resume(decoder))
			return false;
		if (decoder->due < time && decoder->due > decoder->now)
			return false;
		self->has_seen = true;
		self->stepping = !gale_event_clock_see(&self->clock, (gale_time){ time });
		set_time(self, time);
	}
	if (self->stepping || decoder_resume(decoder))
		return false;
	self->has_seen = false;
	return true;
}

// Records that were exported before the start were missed, and they tell of earlier times. So the
// time before the first packet of any record is unseen, and that from there to the start
// incomplete.
static void report_start(const struct collector *self, int64_t watermark)
{
	const int64_t seen_from = MIN(self->decoder.earliest, self->started);
	gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, INT64_MIN, MIN(seen_from, watermark));
	gale_report_gap_ns(self->task, GAP_INCOMPLETE, seen_from, self->started);
}

// Likewise, the exporters still hold some records of the time before the stop.
static void report_stop(const struct collector *self)
{
	const int64_t now = self->decoder.now, end = MAX(now, self->spreader.latest);
	if (self->started)
		report_start(self, INT64_MAX);
	gale_report_gap_ns(self->task, GAP_INCOMPLETE, now - MAX(self->decoder.delay, 0), end);
	gale_report_gap_ns(self->task, GALE_GAP_UNSEEN, end, INT64_MAX);
}

// Call this only when all flows have been emitted.
static void publish(struct collector *self)
{
	struct flow_decoder *decoder = &self->decoder;
	if (self->stepping) {
		gale_event_clock_step(self->task, &self->clock);
		self->stepping = false;
		self->published = INT64_MIN;
		self->started = self->spreader.latest = 0;
	}
	const int64_t watermark = gale_event_clock_watermark(&self->clock).ns;
	if (watermark < 0 || watermark / WATERMARK_STEP <= self->published / WATERMARK_STEP)
		return;
	if (self->started)
		report_start(self, watermark);
	if (watermark >= self->started)
		self->started = 0;
	waiting_report_overdue(decoder, watermark);
	self->published = watermark;
	gale_event_clock_publish(self->task, &self->clock);
	counts_publish(decoder);
}

// Each of the next two reads one datagram or frame, or works towards that, and returns GALE_BUSY.

static gale_step read_socket(struct collector *self, enum reading reading)
{
	gale_feed *feed = listener_feed(self->listener);
	if (reading == READ_TO_SETTLE)
		return self->decoder.now && decoder_resume(&self->decoder) ? GALE_BUSY : GALE_DONE;
	if (!self->parcel) {
		if (!(self->parcel = gale_feed_take(feed)))
			return gale_feed_ended(feed) ? GALE_DONE : GALE_WAITING;
		const struct arrivals *arrivals = self->parcel->owner;
		if (arrivals->dropped)
			decoder_count_drops(&self->decoder, arrivals->dropped,
					    arrivals->dropped_from, arrivals->dropped_to);
		self->taken = 0;
	}
	const struct arrivals *arrivals = self->parcel->owner;
	if (self->taken < arrivals->count) {
		if (reach(self, arrivals->datagrams[self->taken].arrival))
			decoder_read(&self->decoder, &arrivals->datagrams[self->taken++]);
	} else if (reach(self, arrivals->until)) {
		gale_feed_release(feed, self->parcel);
		self->parcel = NULL;
	}
	return GALE_BUSY;
}

static gale_step read_captures(struct collector *self, enum reading reading)
{
	gale_chunk *chunk = &self->chunk;
	if (chunk->count) {
		if (reach(self, chunk->frames->time)) {
			reassembly_read(&self->reassembly, &self->decoder, chunk->frames++);
			chunk->count--;
		}
		return GALE_BUSY;
	}
	if (self->decoder.now && decoder_resume(&self->decoder))
		return GALE_BUSY;
	const gale_step step = reading == READ_TO_SETTLE
				       ? gale_captures_settle(self->captures, self->task, chunk)
				       : gale_captures_read(self->captures, self->task,
							    reading == READ_TO_STOP, chunk);
	self->clock = chunk->clock;
	return step;
}

// What still waits is given up, unless a checkpoint takes it to the next run.
static void end_input(struct collector *self)
{
	self->input_ended = true;
	const bool goes_on =
		gale_takes_checkpoints(self->task) && (self->listener || self->chunk.stopped);
	self->decoder.ending = !goes_on;
	if (!goes_on)
		reassembly_clear(&self->reassembly, &self->decoder);
}

static void finish(struct collector *self)
{
	self->finished = true;
	if (self->listener) {
		report_stop(self);
		return;
	}
	gale_captures_finish(self->task, &self->clock, self->chunk.stopped);
	if (!self->chunk.stopped && !gale_table_count(self->decoder.exporters))
		gale_fault(self->task,
			   "the input has no whole datagram of NetFlow, IPFIX or sFlow%s",
			   self->options->allow.count ? " from an allowed sender" : "");
}

static gale_step decode_batch(struct collector *self, enum reading reading)
{
	struct flow_decoder *decoder = &self->decoder;
	gale_step step = GALE_BUSY;
	for (unsigned i = 0; i < BATCH_DATAGRAMS && step == GALE_BUSY && !self->stepping &&
			     decoder->flow_count < BATCH_FLOWS;
	     i++) {
		if (self->input_ended) {
			step = decoder_resume(decoder) ? GALE_BUSY : GALE_DONE;
			continue;
		}
		step = self->listener ? read_socket(self, reading) : read_captures(self, reading);
		if (step == GALE_DONE && reading != READ_TO_SETTLE) {
			end_input(self);
			step = GALE_BUSY;
		}
	}
	return step;
}

static gale_step work(gale_task *task, enum reading reading)
{
	struct collector *self = gale_state(task);
	struct flow_decoder *decoder = &self->decoder;
	if (self->finished)
		return GALE_DONE;
	gale_step step = GALE_BUSY;
	do {
		if (!self->spreader.begun)
			step = decode_batch(self, reading);
		// The engine would take the first row for the start of the input.
		if (self->started && self->published == INT64_MIN)
			gale_report_gap_ns(task, GALE_GAP_UNSEEN, INT64_MIN, INT64_MIN);
		if (!spread_flows(&self->spreader, task, decoder->flows, decoder->flow_count,
				  decoder->span))
			return GALE_BUSY;
		decoder->flow_count = 0;
		publish(self);
	} while (step == GALE_BUSY && !self->spreader.blocked && !gale_should_yield(task));
	if (step != GALE_BUSY)
		counts_publish(decoder);
	if (step == GALE_DONE && self->input_ended)
		finish(self);
	return step;
}

static gale_step next(gale_task *task)
{
	return work(task, READ_ON);
}

static gale_step flush(gale_task *task)
{
	return work(task, READ_TO_STOP);
}

static gale_step settle(gale_task *task)
{
	return work(task, READ_TO_SETTLE);
}

static bool setup(gale_task *task)
{
	const struct collector_options *options = gale_options(task);
	gale_captures **captures = gale_shared(task);
	if (options->collect)
		return true;
	*captures = gale_captures_open(
		task, (gale_capture_settings){ options->exports, .ordered = true,
					       .lateness = options->decoding.lateness });
	return *captures;
}

static void teardown(gale_task *task)
{
	gale_captures_close(*(gale_captures **)gale_shared(task));
}

static bool open_task(gale_task *task)
{
	const struct collector_options *options = gale_options(task);
	struct collector *self = gale_state(task);
	*self = (struct collector){
		.task = task,
		.options = options,
		.spreader = { options->spread < 0 ? gale_window_step(task) : options->spread,
			      options->overdue == OVERDUE_SHIFT },
		.store = { &self->decoder, &self->reassembly },
		.clock = gale_event_clock_new(options->decoding.lateness),
		.published = INT64_MIN,
		.captures = *(gale_captures **)gale_shared(task),
	};
	struct flow_decoder *decoder = &self->decoder;
	decoder_init(decoder, &options->decoding, task);
	decoder->details = flow_wants_details(gale_output(task, 0));
	decoder->windowed = self->spreader.period;
	decoder->folds = decoder->windowed && !self->spreader.shifts;
	counts_open(decoder);
	store_keep(&self->store, task);
	if (self->captures) {
		gale_captures_keep(self->captures, task, settle);
		return true;
	}
	gale_hook_state(task, (gale_state_hooks){ settle, .fleeting = true,
						  .fixed = "it listens on one port" });
	self->listener = listener_open(task, &options->address, options->buffer);
	self->started = gale_now().ns;
	return self->listener;
}

static void close_task(gale_task *task)
{
	struct collector *self = gale_state(task);
	listener_close(self->listener);
	reassembly_clear(&self->reassembly, NULL);
	spreader_free(&self->spreader);
	decoder_free(&self->decoder);
}

GALE_SPOUT(collector, .help = "a row for each flow that routers export by NetFlow, IPFIX or sFlow",
	   .traits = GALE_TOGETHER | GALE_TRIMMED,
	   .options = GALE_OPTIONS(struct collector_options, collector_option_table),
	   .output = GALE_SCHEMA(struct flow_row, flow_fields),
	   .state_size = sizeof(struct collector), .shared_size = sizeof(gale_captures *),
	   .declare = collector_declare, .release = collector_release, .setup = setup,
	   .teardown = teardown, .open = open_task, .close = close_task, .next = next,
	   .flush = flush);
GALE_EXPORT(collector_spout)
