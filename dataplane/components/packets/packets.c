// SPDX-License-Identifier: BSD-3-Clause
// The `packets` spout: a row for each IP packet of captures or ports.
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include <gale/capture.h>
#include <gale/deal.h>
#include <gale/gale.h>
#include <gale/value.h>

#include "duplicates.h"
#include "emitter.h"
#include "pace.h"
#include "row.h"
#include "shares.h"
#include "survey.h"

// A watermark is a message to every task downstream, so that of ports moves in steps.
#define WATERMARK_STEP (25 * GALE_MILLISECOND)

enum { FRAMES_PER_PUSH = 2048, BURSTS_PER_CALL = 4 };
// A live run may never end, so it also reports its tally when that first holds this many frames.
enum { TALLY_REPORT_FRAMES = 1000 };

struct packets_shared {
	gale_ports *ports;
	gale_captures *captures;
	gale_fragments *fragments; // for the task that has its turn (gale_captures_has_turn)
	struct duplicates_shared duplicates;
	struct packets_tally tally; // of the tasks that have closed
	atomic_bool tally_reported; // by a task of a live run; it guards nothing else
};

struct packets_task {
	struct packets_emitter emitter;
	gale_fragments *fragments; // of its ports, or of captures that are divided by flow
	gale_chunk chunk; // what has yet to be emitted of it, and the clock before that
	bool holds_fragments; // of captures, to the end of each chunk
	struct duplicates_batch duplicates;
	uint64_t tally_checked; // the size of its tally when it last considered a report
	struct packets_pacer pacer;
	struct packets_survey survey;
};

#define OPTION(...) GALE_OPTION(struct packets_options, __VA_ARGS__)

static const gale_option option_table[] = {
	OPTION(input, LIST,
	       "captures (pcap, pcapng or ERF, also compressed), folders of them, or -",
	       .reads = true),
	OPTION(ports, LIST,
	       "interfaces, PCI addresses or DPDK devices to receive from; xdp:INTERFACE "
	       "takes the traffic from the host"),
	OPTION(filter, TEXT, "count only what this tcpdump expression matches"),
	OPTION(inner, BOOL, "look inside tunnels, at the innermost IP header"),
	OPTION(vxlan_ports, LIST, "with inner: UDP ports that carry VXLAN, besides 4789 and 8472"),
	OPTION(dedupe, BOOL, "count a packet once, however many copies a mirror port made of it"),
	OPTION(dedupe_window, DURATION, "the most time between a packet and its copy",
	       .fallback = "10ms", .max = GALE_FRAME_TIME_MAX),
	OPTION(from, TEXT, "leave out packets before this time (RFC 3339, or epoch seconds)"),
	OPTION(to, TEXT, "leave out packets from this time on"),
	OPTION(lateness, DURATION, "how long a window waits for packets that are out of order",
	       .fallback = "1s", .max = GALE_FRAME_TIME_MAX),
	OPTION(loop, INTEGER, "load the captures into memory and play them this many times",
	       .min = 1, .max = UINT32_MAX),
	OPTION(rate, INTEGER, "play the captures at this many packets a second", .min = 1),
	OPTION(speed, NUMBER, "play the captures at this multiple of their own pace"),
};

static bool parse_time(gale_node *node, const char *option, const char *text, int64_t *ns)
{
	if (!text || gale_parse_value(GALE_TIME, text, strlen(text), ns))
		return true;
	return gale_refuse(node, option, "\"%s\" is not %s", text, gale_kind_expects(GALE_TIME));
}

static bool declare_selection(gale_node *node, struct packets_options *options)
{
	options->from_time = INT64_MIN;
	options->to_time = INT64_MAX;
	if (!parse_time(node, "from", options->from, &options->from_time) ||
	    !parse_time(node, "to", options->to, &options->to_time))
		return false;
	if (options->from_time > options->to_time)
		return gale_refuse(node, "to", "%s is before %s", options->to, options->from);
	if (!options->filter || !options->filter[0])
		return true;
	GALE_AUTO_FREE char *error = NULL;
	options->program = gale_packet_filter_new(options->filter, &error);
	if (error)
		gale_refuse(node, "filter", "bad filter \"%s\": %s", options->filter, error);
	return options->program;
}

static bool declare_tunnels(gale_node *node, struct packets_options *options)
{
	if (!options->inner)
		return !options->vxlan_ports.count ||
		       gale_refuse(node, "vxlan_ports", "tunnels are opened only with inner");
	options->tunnels = gale_alloc(1, sizeof *options->tunnels);
	*options->tunnels = *gale_known_tunnels;
	for (size_t i = 0; i < options->vxlan_ports.count; i++) {
		const char *text = options->vxlan_ports.items[i];
		uint16_t port;
		if (!gale_parse_value(GALE_U16, text, strlen(text), &port) || port == 0)
			return gale_refuse(node, "vxlan_ports",
					   "\"%s\" is not a port from 1 to 65535", text);
		gale_tunnels_add_vxlan(options->tunnels, port);
	}
	return true;
}

static bool declare_ports(gale_node *node, struct packets_options *options)
{
	static const char *const for_captures[] = { "loop", "rate", "speed" };
	for (size_t i = 0; i < GALE_COUNT(for_captures); i++)
		if (gale_option_given(node, for_captures[i]))
			return gale_refuse(node, for_captures[i],
					   "only captures can be looped or paced, not ports");
	if (!gale_option_given(node, "lateness"))
		options->lateness = 0; // the ports' own watermark already allows for disorder
	options->port_list = gale_ports_declare(node, "ports", options->ports);
	return options->port_list;
}

static bool declare_captures(gale_node *node, const struct packets_options *options)
{
	gale_declare_files(node, options->input, options->loop);
	return gale_captures_declare(node, "input", options->input);
}

static bool declare(gale_node *node, void *argument)
{
	struct packets_options *options = argument;
	if (!options->input.count == !options->ports.count)
		return gale_refuse(node, NULL, "give either input (captures) or ports");
	if (!options->dedupe && gale_option_given(node, "dedupe_window"))
		return gale_refuse(node, "dedupe_window", "copies are removed only with dedupe");
	if (gale_option_given(node, "speed") && !(options->speed > 0 && isfinite(options->speed)))
		return gale_refuse(node, "speed", "speed must be a number above 0");
	if (options->speed && options->rate)
		return gale_refuse(node, "speed", "give either speed or rate");
	gale_declare_stream(node, "non_ip", &undecoded_schema);
	gale_declare_stream(node, "malformed", &undecoded_schema);
	gale_declare_stream(node, "frames", &frame_schema);
	gale_declare_stream(node, "survey", &survey_schema);
	return declare_selection(node, options) && declare_tunnels(node, options) &&
	       (options->ports.count ? declare_ports(node, options)
				     : declare_captures(node, options));
}

static void release(void *argument)
{
	struct packets_options *options = argument;
	gale_packet_filter_free(options->program);
	free(options->tunnels);
}

static gale_port_depth depth_wanted(const gale_task *task, const struct packets_options *options)
{
	for (unsigned stream = 0; gale_stream_name(task, stream); stream++) {
		const gale_schema *schema = gale_output(task, stream);
		for (uint32_t i = 0; i < schema->count; i++)
			if (gale_kind_is_view(schema->fields[i].kind) && !schema->fields[i].unused)
				return GALE_WHOLE_FRAMES;
	}
	if (options->dedupe || gale_subscribed(task, STREAM_SURVEY) ||
	    (options->program && gale_packet_filter_reads_payload(options->program)))
		return GALE_WHOLE_FRAMES;
	return options->inner ? GALE_ALL_HEADERS : GALE_OUTER_HEADERS;
}

static bool is_paced(const struct packets_options *options)
{
	return options->rate || options->speed;
}

// Duplicates are found among all frames, in order. Tasks that took turns at that table would pass
// it from core to core, which is slower than one task alone.
static bool reads_in_order(const gale_task *task, const struct packets_options *options)
{
	return gale_order_matters(task) || is_paced(options) || options->dedupe ||
	       gale_subscribed(task, STREAM_FRAMES) ||
	       (gale_subscribed(task, STREAM_SURVEY) && !gale_flow_order_matters(task)) ||
	       (gale_flow_order_matters(task) && gale_task_count(task) == 1);
}

static bool divides_by_flow(const gale_task *task, const struct packets_options *options)
{
	return !options->port_list && gale_flow_order_matters(task) &&
	       !reads_in_order(task, options);
}

static gale_fragments *new_fragments(gale_task *task, const struct packets_options *options)
{
	gale_fragments *table = gale_fragments_new(task);
	gale_fragments_follow_tunnels(table, options->tunnels);
	return table;
}

static bool setup(gale_task *task)
{
	const struct packets_options *options = gale_options(task);
	struct packets_shared *shared = gale_shared(task);
	if (options->dedupe || (options->port_list && gale_subscribed(task, STREAM_SURVEY)))
		duplicates_open(&shared->duplicates, task, options->dedupe_window,
				options->tunnels);
	if (options->port_list) {
		shared->ports =
			gale_ports_open(task, options->port_list, depth_wanted(task, options));
		return shared->ports;
	}
	shared->fragments = new_fragments(task, options);
	shared->captures = gale_captures_open(
		task,
		(gale_capture_settings){ options->input, reads_in_order(task, options),
					 options->loop, options->lateness,
					 divides_by_flow(task, options) ? shares_divide : NULL });
	return shared->captures;
}

static void teardown(gale_task *task)
{
	struct packets_shared *shared = gale_shared(task);
	tally_report(task, &shared->tally);
	duplicates_close(&shared->duplicates);
	gale_ports_close(shared->ports);
	gale_captures_close(shared->captures);
	gale_fragments_free(shared->fragments);
}

static gale_step settle(gale_task *task);

// Ports have no position. What their tables of fragments and copies hold is stale after a restart.
static void keep_state(gale_task *task)
{
	const struct packets_task *self = gale_state(task);
	const struct packets_shared *shared = gale_shared(task);
	if (shared->ports) {
		gale_keep_nothing(task);
		return;
	}
	gale_fragments_keep(self->fragments ?: shared->fragments, task, !self->fragments);
	if (shared->duplicates.table)
		gale_dedupe_keep(shared->duplicates.table, task);
	gale_captures_keep(shared->captures, task, settle);
}

static void open_survey(gale_task *task, struct packets_survey *survey)
{
	const struct packets_options *options = gale_options(task);
	struct packets_shared *shared = gale_shared(task);
	survey->task = task;
	if (options->dedupe)
		return;
	survey->copies = options->port_list ? &shared->duplicates : &survey->own_copies;
	if (!options->port_list)
		duplicates_open(survey->copies, task, options->dedupe_window, options->tunnels);
}

static bool open_task(gale_task *task)
{
	const struct packets_options *options = gale_options(task);
	struct packets_task *self = gale_state(task);
	emitter_open(&self->emitter, task);
	self->emitter.divided = divides_by_flow(task, options);
	if (options->port_list || self->emitter.divided)
		self->emitter.fragments = self->fragments = new_fragments(task, options);
	self->holds_fragments = !reads_in_order(task, options) && !self->emitter.divided;
	self->pacer = (struct packets_pacer){
		.from = options->from_time,
		.rate = (double)options->rate / GALE_SECOND,
		.speed = options->speed,
		.exact = gale_subscribed(task, STREAM_FRAMES),
	};
	if (gale_subscribed(task, STREAM_SURVEY))
		open_survey(task, &self->survey);
	keep_state(task);
	return true;
}

static void close_task(gale_task *task)
{
	struct packets_task *self = gale_state(task);
	tally_merge(&((struct packets_shared *)gale_shared(task))->tally, &self->emitter.tally);
	duplicates_batch_free(&self->duplicates);
	survey_close(&self->survey);
	emitter_close(&self->emitter);
	gale_fragments_free(self->fragments);
}

static void activate(gale_task *task)
{
	struct packets_task *self = gale_state(task);
	self->pacer.began = 0;
}

static void push(struct packets_task *self, gale_out *out, const gale_frame *frames, uint32_t count)
{
	if (!self->emitter.options->dedupe) {
		emitter_push(&self->emitter, out, frames, count);
		return;
	}
	for (struct duplicates_run run; count; frames += run.taken, count -= run.taken) {
		run = duplicates_remove(&self->duplicates, frames, count);
		emitter_count_duplicates(&self->emitter, run.taken - run.kept_count);
		emitter_push(&self->emitter, out, run.kept, run.kept_count);
		if (run.first_fragment)
			emitter_note_first_fragment(&self->emitter, run.first_fragment);
	}
}

static bool emit_burst(struct packets_task *self, struct packets_shared *shared,
		       const gale_burst *burst)
{
	struct packets_emitter *emitter = &self->emitter;
	if (emitter->options->dedupe)
		duplicates_find(&shared->duplicates, &self->duplicates, emitter->task,
				burst->frames, burst->count, 0);
	if (self->survey.task)
		survey_see_burst(&self->survey, burst->frames, burst->count);
	gale_out out = gale_out_begin(emitter->task, STREAM_IP);
	push(self, &out, burst->frames, burst->count);
	return emitter_send(emitter, &out);
}

static gale_step read_ports(struct packets_task *self, struct packets_shared *shared, bool stopping)
{
	struct packets_emitter *emitter = &self->emitter;
	gale_burst burst;
	gale_step step;
	unsigned bursts = 0;
	do {
		step = gale_ports_receive(shared->ports, emitter->task, stopping, &burst);
		if (burst.stepped_back)
			emitter->watermark = INT64_MIN;
	} while (step == GALE_BUSY && emit_burst(self, shared, &burst) &&
		 burst.count == GALE_BURST_MAX && ++bursts < BURSTS_PER_CALL);
	const int64_t watermark =
		(burst.watermark - emitter->options->lateness) / WATERMARK_STEP * WATERMARK_STEP;
	if (watermark > emitter->watermark) {
		emitter->watermark = watermark;
		gale_advance(emitter->task, (gale_time){ watermark });
	}
	return step;
}

// Shows the clock up to `count` of the chunk's next frames, and returns how many. They are a run in
// which the late frames all have the same watermark, so that the emitter needs no clock.
static uint32_t see_run(struct packets_task *self, gale_out *out, uint32_t count)
{
	struct packets_emitter *emitter = &self->emitter;
	gale_chunk *chunk = &self->chunk;
	if (!gale_event_clock_see(&chunk->clock,
				  (gale_time){ chunk->frames->time + chunk->shift })) {
		gale_out_end(out);
		gale_event_clock_step(emitter->task, &chunk->clock);
		*out = gale_out_begin(emitter->task, STREAM_IP);
	}
	emitter->watermark = gale_event_clock_watermark(&chunk->clock).ns;
	for (uint32_t seen = 1;; seen++) {
		seen += gale_frames_on_time(&chunk->clock, chunk->frames + seen, count - seen,
					    chunk->shift);
		if (seen == count)
			return count;
		gale_event_clock next = chunk->clock;
		if (!gale_event_clock_see(&next,
					  (gale_time){ chunk->frames[seen].time + chunk->shift }) ||
		    gale_event_clock_watermark(&next).ns != emitter->watermark)
			return seen;
		chunk->clock = next;
	}
}

// Pushes those of the chunk's next frames that are this task's.
static void push_share(struct packets_task *self, gale_out *out, uint32_t count)
{
	gale_chunk *chunk = &self->chunk;
	for (uint32_t done = 0; done < count; done += SHARES_PICK_MAX) {
		gale_frame own[SHARES_PICK_MAX];
		const uint32_t size =
			shares_pick(self->emitter.task, chunk->frames + done, chunk->owners + done,
				    MIN(count - done, SHARES_PICK_MAX), true, own);
		emitter_push(&self->emitter, out, own, size);
	}
	chunk->owners += count;
}

// Returns false if the output is blocked.
static bool emit_frames(struct packets_task *self, uint32_t count)
{
	struct packets_emitter *emitter = &self->emitter;
	gale_chunk *chunk = &self->chunk;
	// With a pace, windows must close as the chunk goes by, and not only at its end.
	const bool follows_clock = !chunk->on_time || is_paced(emitter->options);
	if (self->survey.task)
		survey_see_chunk(&self->survey, chunk, count);
	gale_out out = gale_out_begin(emitter->task, STREAM_IP);
	for (uint32_t run; count; count -= run) {
		run = follows_clock ? see_run(self, &out, count) : count;
		if (emitter->divided)
			push_share(self, &out, run);
		else
			push(self, &out, chunk->frames, run);
		chunk->frames += run;
		chunk->count -= run;
	}
	return emitter_send(emitter, &out);
}

static gale_step emit_chunk(struct packets_task *self, struct packets_shared *shared)
{
	struct packets_emitter *emitter = &self->emitter;
	gale_chunk *chunk = &self->chunk;
	// No fragment can be held across a step back, so such a chunk waits for its turn first.
	if (self->holds_fragments && chunk->steps_back &&
	    !gale_captures_has_turn(shared->captures, emitter->task))
		return GALE_IDLE;
	if (!emitter->divided)
		emitter->fragments =
			self->holds_fragments && !chunk->steps_back ? NULL : shared->fragments;
	for (bool room = true; room && chunk->count;) {
		uint32_t count = MIN(chunk->count, FRAMES_PER_PUSH);
		if (is_paced(emitter->options) &&
		    !(count = pacer_take(&self->pacer, emitter->task, chunk, count)))
			return GALE_WAITING;
		// A checkpoint may cut a paced chunk, and must not know the frames after the cut.
		if (emitter->options->dedupe)
			duplicates_find(&shared->duplicates, &self->duplicates, emitter->task,
					chunk->frames, count, chunk->shift);
		room = emit_frames(self, count) && !gale_should_yield(emitter->task);
	}
	if (chunk->count)
		return GALE_BUSY;
	chunk->clock = chunk->after;
	if (emitter->held_count) {
		if (!gale_captures_has_turn(shared->captures, emitter->task))
			return GALE_IDLE;
		emitter_release(emitter, shared->fragments);
	}
	return GALE_BUSY;
}

static gale_step read_captures(struct packets_task *self, struct packets_shared *shared,
			       bool stopping, bool settling)
{
	struct packets_emitter *emitter = &self->emitter;
	gale_chunk *chunk = &self->chunk;
	// A stop or a checkpoint finishes the current chunk, unless the pace could make that take
	// long.
	if ((stopping || settling) && is_paced(emitter->options) && chunk->count) {
		gale_captures_cut(shared->captures, chunk);
		if (stopping)
			gale_captures_finish(emitter->task, &chunk->clock, true);
		return GALE_DONE;
	}
	if (chunk->count == 0 && emitter->held_count == 0) {
		const gale_step step =
			settling ? gale_captures_settle(shared->captures, emitter->task, chunk)
				 : gale_captures_read(shared->captures, emitter->task, stopping,
						      chunk);
		if (step == GALE_DONE && !settling)
			gale_captures_finish(emitter->task, &chunk->clock, chunk->stopped);
		else
			gale_event_clock_publish(emitter->task, &chunk->clock);
		if (step != GALE_BUSY)
			return step;
		emitter->watermark = gale_event_clock_watermark(&chunk->clock).ns;
		emitter->shift = chunk->shift;
	}
	const gale_step step = emit_chunk(self, shared);
	if (emitter->held_count == 0)
		gale_event_clock_publish(emitter->task, &chunk->clock);
	return step;
}

static void report_tally_early(struct packets_task *self, struct packets_shared *shared)
{
	const struct packets_tally *tally = &self->emitter.tally;
	const uint64_t size = tally->left_out.total + tally->unopened.total;
	if (size - self->tally_checked < TALLY_REPORT_FRAMES)
		return;
	self->tally_checked = size;
	if (gale_is_live(self->emitter.task) && !shared->tally_reported &&
	    tally_report(self->emitter.task, tally))
		shared->tally_reported = true;
}

// Returns `step`.
static gale_step send_survey(struct packets_task *self, struct packets_shared *shared,
			     gale_step step)
{
	if (!self->survey.task)
		return step;
	const uint64_t *stats = self->emitter.stats;
	struct survey_row *total = &self->survey.total;
	total->removed = stats[STAT_DUPLICATES];
	total->filtered =
		stats[STAT_FILTERED] - stats[STAT_DUPLICATES] - stats[STAT_TUNNEL_FRAGMENTS];
	if (shared->ports)
		total->dropped = gale_counter_get(self->emitter.dropped);
	else
		total->dropped += gale_captures_take_dropped(shared->captures);
	survey_send(&self->survey);
	return step;
}

static gale_step read_input(gale_task *task, bool stopping)
{
	struct packets_task *self = gale_state(task);
	struct packets_shared *shared = gale_shared(task);
	report_tally_early(self, shared);
	return send_survey(self, shared,
			   shared->ports ? read_ports(self, shared, stopping)
					 : read_captures(self, shared, stopping, false));
}

static gale_step next(gale_task *task)
{
	return read_input(task, false);
}

static gale_step flush(gale_task *task)
{
	return read_input(task, true);
}

static gale_step settle(gale_task *task)
{
	struct packets_task *self = gale_state(task);
	struct packets_shared *shared = gale_shared(task);
	return send_survey(self, shared, read_captures(self, shared, false, true));
}

GALE_SPOUT(packets, .help = "a row for each IP packet of captures or ports",
	   .traits = GALE_REPLICATED | GALE_LEAVES_VIEWS | GALE_TOGETHER | GALE_PADDED |
		     GALE_TRIMMED | GALE_FLOW_ORDERED,
	   .options = GALE_OPTIONS(struct packets_options, option_table),
	   .output = GALE_SCHEMA(struct packet_row, packet_fields),
	   .state_size = sizeof(struct packets_task), .shared_size = sizeof(struct packets_shared),
	   .declare = declare, .release = release, .setup = setup, .teardown = teardown,
	   .open = open_task, .close = close_task, .activate = activate, .next = next,
	   .flush = flush);
GALE_EXPORT(packets_spout)
