// SPDX-License-Identifier: BSD-3-Clause
// The loop from frames to rows.
#include <stdlib.h>

#include <gale/gale.h>

#include "dataplane/components/packets/emitter.h"
#include "dataplane/components/packets/row.h"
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
		"packets.received", "packets.malformed", "packets.non_ip",
		"packets.filtered", "packets.counted",   "bytes",
	};
	const struct packets_options *options = gale_options(task);
	*emitter = (struct emitter){
		.task = task,
		.options = options,
		.lateness = options->lateness,
		.ceiling = INT64_MAX,
		.details = row_wants_details(gale_output(task, STREAM_IP)),
		.selects = options->program || options->from || options->to,
		.fragments.task = task,
	};
	for (unsigned stream = 0; stream < GALE_COUNT(emitter->subscribed); stream++)
		emitter->subscribed[stream] = gale_subscribed(task, stream);
	for (enum book book = 0; book < BOOKS; book++)
		emitter->counters[book] = gale_counter_new(task, names[book]);
	gale_counter_new(task, "packets.dropped");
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
	row->key = packet->key;
	row->bytes = packet->bytes;
	stamp(row, frame, moment);
	if (emitter->details) {
		row_describe_frame(row, frame, packet);
		row_describe_packet(row, frame, packet);
	}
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

static __attribute__((noinline)) bool convert(struct emitter *emitter, const struct frame *frame,
					      struct moment moment, struct packet_row *row)
{
	struct decoded packet;
	enum verdict verdict = decode_frame(frame, emitter->options->inner, &packet);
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

// Writes a row for each frame that has one, `row_size` apart, and returns how many. As each is
// written whole, over the start of those after it, there must be room for that behind the last.
static inline __attribute__((always_inline)) uint32_t
fill_rows(struct emitter *emitter, const struct frame *frames, uint32_t count,
	  const struct frame *end, char *rows, size_t row_size, bool common, bool selects)
{
	const int64_t shift = emitter->shift, lateness = emitter->lateness,
		      ceiling = emitter->ceiling;
	struct packet_clock clock = emitter->clock;
	uint32_t made = 0;
	uint64_t bytes = 0;
	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		if (end - frame > PREFETCH_FRAMES)
			__builtin_prefetch(frame[PREFETCH_FRAMES].data + ETHER_HDR_LEN);
		packet_clock_see(&clock, frame->time + shift);
		struct moment moment = { clock.previous, MIN(clock.reached - lateness, ceiling) };
		struct packet_row *row = (struct packet_row *)rows;
		const uint8_t *ip = common ? decode_common(frame, &row->key, &row->bytes) : NULL;
		if (__builtin_expect(ip != NULL, common)) {
			if (selects && !selected(emitter, frame, moment.time, ip, row->bytes))
				continue;
			bytes += row->bytes;
			stamp(row, frame, moment);
		} else if (!convert(emitter, frame, moment, row)) {
			continue;
		}
		rows += row_size;
		made++;
	}
	emitter->clock = clock;
	emitter->books[BOOK_BYTES] += bytes;
	return made;
}

static uint32_t fill(struct emitter *emitter, const struct frame *frames, uint32_t count,
		     const struct frame *end, void *rows, size_t row_size)
{
	if (emitter->details || emitter->options->inner)
		return fill_rows(emitter, frames, count, end, rows, row_size, false, false);
	if (emitter->selects)
		return fill_rows(emitter, frames, count, end, rows, row_size, true, true);
	return fill_rows(emitter, frames, count, end, rows, row_size, true, false);
}

bool emitter_push(struct emitter *emitter, const struct frame *frames, uint32_t count)
{
	const struct frame *end = frames + count;
	const size_t written = emitter->details ? sizeof(struct packet_row) : ROW_CORE;
	gale_out out = gale_out_begin(emitter->task, STREAM_IP);
	// The rows at the end of a batch that have too little behind them go by way of `spare`.
	const uint32_t last_rows = out.row_size ? (written - 1) / out.row_size : UINT32_MAX;
	while (frames < end) {
		unsigned room, made;
		void *rows = gale_out_rows(&out, &room);
		if (room > last_rows) {
			count = MIN(room - last_rows, end - frames);
			made = fill(emitter, frames, count, end, rows, out.row_size);
		} else {
			struct packet_row spare;
			count = 1;
			made = fill(emitter, frames, count, end, &spare, 0);
			memcpy(rows, &spare, out.row_size);
		}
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
	int64_t watermark = MIN(emitter->clock.reached - emitter->lateness, emitter->ceiling);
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
