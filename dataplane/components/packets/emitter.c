// SPDX-License-Identifier: BSD-3-Clause
// The loop from frames to rows.
#include <stdlib.h>

#include <gale/gale.h>

#include "dataplane/components/packets/emitter.h"
#include "dataplane/components/packets/row.h"
#include "dataplane/packet/common.h"
#include "dataplane/packet/filter.h"

enum { PREFETCH_FRAMES = 24 };

// When a frame came, with any shift, and the watermark at that moment.
struct moment {
	int64_t time, watermark;
};

struct held_fragment {
	struct frame frame;
	struct moment moment;
	struct decoded packet;
};

void emitter_open(struct emitter *emitter, gale_task *task)
{
	static const char *const names[BOOKS] = {
		"received", "malformed", "non_ip", "filtered", "counted", "bytes",
	};
	const struct packets_options *options = gale_options(task);
	*emitter = (struct emitter){
		.task = task,
		.options = options,
		.lateness = options->lateness,
		.ceiling = INT64_MAX,
		.wants = row_wants(gale_output(task, STREAM_IP)),
		.selects = options->program || options->from || options->to,
		.fragments.task = task,
	};
	for (unsigned stream = 0; stream < GALE_COUNT(emitter->subscribed); stream++)
		emitter->subscribed[stream] = gale_subscribed(task, stream);
	for (enum book book = 0; book < BOOKS; book++)
		emitter->counters[book] = gale_counter_make(
			task,
			(gale_counter_spec){ names[book], .subject = book == BOOK_BYTES
									     ? GALE_OF_COMPONENT
									     : GALE_OF_PACKETS });
	gale_counter_make(task, (gale_counter_spec){ "dropped", .subject = GALE_OF_PACKETS });
}

void emitter_close(struct emitter *emitter)
{
	fragments_release(&emitter->fragments);
	free(emitter->held);
}

static void publish_books(struct emitter *emitter)
{
	uint64_t *books = emitter->books;
	books[BOOK_RECEIVED] = books[BOOK_MALFORMED] + books[BOOK_NON_IP] + books[BOOK_FILTERED] +
			       books[BOOK_COUNTED];
	for (enum book book = 0; book < BOOKS; book++)
		gale_counter_set(emitter->counters[book], books[book]);
}

static int64_t watermark_of(const struct emitter *emitter)
{
	return MIN(emitter->clock.reached - emitter->lateness, emitter->ceiling);
}

static inline void stamp(struct packet_row *row, const struct frame *frame, struct moment moment)
{
	row->time.ns = moment.time;
	row->wire_bytes = frame->wire;
	row->behind = MAX(moment.watermark - moment.time, 0);
}

static void check_link(struct emitter *emitter, enum link link)
{
	emitter->warned_links |= 1U << link;
	const char *why = packet_filter_unfit(emitter->options->program, link);
	if (why)
		gale_fault(emitter->task, "the filter cannot match frames of link type %s: %s",
			   link_type_name(link_dlt(link)), why);
}

static bool in_range(const struct packets_options *options, int64_t time)
{
	return time >= options->from_time && time < options->to_time;
}

static bool selected(struct emitter *emitter, const struct frame *frame, int64_t time,
		     const uint8_t *ip, uint32_t bytes)
{
	const struct packets_options *options = emitter->options;
	if (options->program && !(emitter->warned_links >> frame->link & 1))
		check_link(emitter, frame->link);
	bool wanted =
		in_range(options, time) &&
		(!options->program || packet_filter_match(options->program, frame, ip, bytes));
	emitter->books[BOOK_FILTERED] += !wanted;
	return wanted;
}

// These streams carry little, so each row is sent by itself.
static void divert(struct emitter *emitter, const struct frame *frame, struct moment moment,
		   const struct decoded *packet, enum verdict verdict)
{
	unsigned stream = verdict == VERDICT_NON_IP ? STREAM_NON_IP : STREAM_MALFORMED;
	emitter->books[verdict == VERDICT_NON_IP ? BOOK_NON_IP : BOOK_MALFORMED]++;
	if (!emitter->subscribed[stream] || !in_range(emitter->options, moment.time))
		return;
	struct packet_row row = { 0 };
	stamp(&row, frame, moment);
	row_describe_frame(&row, frame, packet);
	gale_out out = gale_out_begin(emitter->task, stream);
	memcpy(gale_emit(&out, GALE_UNANCHORED), &row, out.row_size);
	gale_out_end(&out);
}

// Writes a whole struct packet_row, unless the packet is filtered out.
static inline bool write_row(struct emitter *emitter, const struct frame *frame,
			     struct moment moment, const struct decoded *packet,
			     struct packet_row *row)
{
	if (emitter->selects &&
	    !selected(emitter, frame, moment.time, frame->data + packet->ip, packet->bytes))
		return false;
	emitter->books[BOOK_BYTES] += packet->bytes;
	// By the field, as they were just written: a wider load would wait for those stores.
	row->src = packet->key.src;
	row->dst = packet->key.dst;
	row->sport = packet->key.sport;
	row->dport = packet->key.dport;
	row->proto = packet->key.proto;
	row->bytes = packet->bytes;
	stamp(row, frame, moment);
	if (emitter->wants & WANTS_HEADERS)
		row_describe_headers(row, frame, packet);
	if (emitter->wants & WANTS_FRAME)
		row_describe_frame(row, frame, packet);
	if (emitter->wants & WANTS_PAYLOAD)
		row->payload = decode_payload(frame, packet);
	return true;
}

// A port goes on without the first fragments that it has no room for.
static void resolve(struct emitter *emitter, struct fragments *fragments, struct decoded *packet,
		    struct moment moment)
{
	if (!fragments_resolve(fragments, packet, moment.time, moment.watermark) &&
	    !gale_is_live(emitter->task))
		gale_abort_over_budget(emitter->task, "read fewer fragments");
}

static bool convert(struct emitter *emitter, const struct frame *frame, struct packet_row *row)
{
	struct packet_clock *clock = &emitter->clock;
	packet_clock_see(clock, frame->time + emitter->shift);
	const struct moment moment = { clock->previous, watermark_of(emitter) };
	struct decoded packet;
	const bool inner = emitter->options->inner;
	enum verdict verdict = VERDICT_IP;
	// Without other fields to fill, only what convert_common has declined comes here.
	if (!emitter->wants || !decode_common_fully(frame, &packet) ||
	    (inner && may_be_tunnel(&packet.key)))
		verdict = decode_frame(frame, inner, &packet);
	if (verdict != VERDICT_IP) {
		divert(emitter, frame, moment, &packet, verdict);
		return false;
	}
	if (packet.fragment != FRAGMENT_NONE && emitter->holds_fragments) {
		GALE_APPEND(emitter->held, emitter->held_count,
			    (struct held_fragment){ *frame, moment, packet });
		return false;
	}
	if (packet.fragment != FRAGMENT_NONE)
		resolve(emitter, &emitter->fragments, &packet, moment);
	return write_row(emitter, frame, moment, &packet, row);
}

// Frames to read, and the rows to write for them.
struct run {
	const struct frame *frame, *end;
	const struct frame *fetched_end; // of those that have one PREFETCH_FRAMES after them
	char *row;
	size_t row_size;
};

static inline void prefetch(const struct frame *frame, const struct frame *fetched_end)
{
	if (frame < fetched_end)
		__builtin_prefetch(frame[PREFETCH_FRAMES].data + ETHER_HDR_LEN);
}

// Goes on for as long as frames are common, and come no later than `lateness` allows.
static inline __attribute__((always_inline)) uint32_t
convert_common(struct emitter *emitter, struct run *run, bool selects, bool inner)
{
	const int64_t shift = emitter->shift, lateness = emitter->lateness;
	struct packet_clock clock = emitter->clock;
	struct run at = *run;
	uint64_t bytes = 0;
	uint32_t left_out = 0;
	for (; at.frame < at.end; at.frame++) {
		prefetch(at.frame, at.fetched_end);
		struct packet_row *row = (struct packet_row *)at.row;
		const int64_t time = at.frame->time + shift;
		const uint32_t wire = at.frame->wire;
		uint32_t length = 0;
		const uint8_t *ip = decode_common(at.frame, &row->key, &length);
		while (inner && ip && may_be_tunnel(&row->key))
			ip = decode_common_vxlan(at.frame, ip, &row->key, &length);
		if (__builtin_expect(!ip || time + lateness < clock.reached, 0))
			break;
		packet_clock_see(&clock, time);
		if (selects && !selected(emitter, at.frame, time, ip, length)) {
			left_out++;
			continue;
		}
		row->time.ns = time;
		row->bytes = length;
		row->wire_bytes = wire;
		row->behind = 0;
		bytes += length;
		at.row += at.row_size;
	}
	const uint32_t made = at.frame - run->frame - left_out;
	emitter->clock = clock;
	emitter->books[BOOK_BYTES] += bytes;
	run->frame = at.frame;
	run->row = at.row;
	return made;
}

static __attribute__((noinline)) uint32_t convert_all_common(struct emitter *emitter,
							     struct run *run)
{
	return convert_common(emitter, run, false, false);
}

// Returns how many rows it made. Each is written whole, over the start of those after it, so there
// must be room for that behind the last.
static uint32_t fill(struct emitter *emitter, struct run run)
{
	const bool inner = emitter->options->inner, plain = !emitter->selects && !inner;
	uint32_t made = 0;
	while (run.frame < run.end) {
		if (!emitter->wants && run.frame->link == LINK_ETHERNET)
			made += plain ? convert_all_common(emitter, &run)
				      : convert_common(emitter, &run, emitter->selects, inner);
		if (run.frame == run.end)
			break;
		prefetch(run.frame, run.fetched_end);
		if (convert(emitter, run.frame++, (struct packet_row *)run.row)) {
			run.row += run.row_size;
			made++;
		}
	}
	return made;
}

bool emitter_push(struct emitter *emitter, const struct frame *frames, uint32_t count)
{
	const struct frame *end = frames + count, *fetched_end = end - MIN(count, PREFETCH_FRAMES);
	const size_t written = emitter->wants ? sizeof(struct packet_row) : ROW_CORE;
	gale_out out = gale_out_begin(emitter->task, STREAM_IP);
	// The rows at the end of a batch that have too little behind them go by way of `spare`.
	const uint32_t last_rows = out.row_size ? (written - 1) / out.row_size : UINT32_MAX;
	while (frames < end) {
		unsigned room;
		void *rows = gale_out_rows(&out, &room);
		struct packet_row spare;
		bool fits = room > last_rows;
		count = fits ? MIN(room - last_rows, end - frames) : 1;
		unsigned made = fill(emitter, (struct run){ frames, frames + count, fetched_end,
							    fits ? rows : &spare, out.row_size });
		if (!fits && made)
			memcpy(rows, &spare, out.row_size);
		gale_out_commit(&out, GALE_UNANCHORED, made);
		emitter->books[BOOK_COUNTED] += made;
		frames += count;
	}
	gale_out_end(&out);
	publish_books(emitter);
	return !gale_out_blocked(&out);
}

void emitter_release(struct emitter *emitter, struct fragments *fragments)
{
	gale_out out = gale_out_begin(emitter->task, STREAM_IP);
	for (size_t i = 0; i < emitter->held_count; i++) {
		struct held_fragment *held = &emitter->held[i];
		struct packet_row row;
		if (i % FRAGMENTS_FETCHED == 0)
			fragments_prefetch(fragments, &held->packet, sizeof *held,
					   MIN(emitter->held_count - i, FRAGMENTS_FETCHED));
		resolve(emitter, fragments, &held->packet, held->moment);
		if (write_row(emitter, &held->frame, held->moment, &held->packet, &row)) {
			memcpy(gale_emit(&out, GALE_UNANCHORED), &row, out.row_size);
			emitter->books[BOOK_COUNTED]++;
		}
	}
	emitter->held_count = 0;
	gale_out_end(&out);
	publish_books(emitter);
}

void emitter_advance(struct emitter *emitter, int64_t reached)
{
	emitter->clock.reached = MAX(emitter->clock.reached, reached);
	int64_t watermark = watermark_of(emitter);
	if (watermark > emitter->advanced && emitter->held_count == 0) {
		emitter->advanced = watermark;
		gale_advance(emitter->task, (gale_time){ watermark });
	}
}

void emitter_set_watermark(struct emitter *emitter, int64_t watermark)
{
	emitter->ceiling = MAX(watermark, emitter->advanced);
	emitter_advance(emitter, watermark + emitter->lateness);
}
