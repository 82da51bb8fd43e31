// SPDX-License-Identifier: BSD-3-Clause
// The loop from frames to rows.
#include <limits.h>
#include <stdlib.h>

#include <gale/arena.h>
#include <gale/gale.h>
#include <gale/packet_inline.h>

#include "emitter.h"
#include "row.h"
#include "shares.h"

// The loops take a few nanoseconds for a frame, and a fetch from memory takes over a hundred.
enum { PREFETCH_FRAMES = 64, DECLINED_RUN = 8 };

// In place of a watermark, this marks a fragment that is resolved but gets no row.
#define REMOVED_COPY INT64_MAX

void emitter_open(struct packets_emitter *emitter, gale_task *task)
{
	static const char *const names[] = { "received",        "malformed", "non_ip",
					     "filtered",        "counted",   "duplicates",
					     "tunnel_fragments" };
	const struct packets_options *options = gale_options(task);
	*emitter = (struct packets_emitter){
		.task = task,
		.options = options,
		.watermark = INT64_MIN,
		.early.account.task = task,
		.wants = row_wants(gale_output(task, STREAM_IP)),
		.selects = options->program || options->from || options->to,
	};
	for (unsigned stream = 0; stream < GALE_COUNT(emitter->subscribed); stream++)
		emitter->subscribed[stream] = gale_subscribed(task, stream);
	for (unsigned stream = STREAM_NON_IP; stream <= STREAM_MALFORMED; stream++)
		emitter->names_protocol[stream] =
			!gale_schema_find(gale_output(task, stream), "protocol")->unused;
	for (enum packets_stat stat = 0; stat < STAT_BYTES; stat++)
		if ((stat != STAT_DUPLICATES || options->dedupe) &&
		    (stat != STAT_TUNNEL_FRAGMENTS || options->inner))
			emitter->counters[stat] = gale_counter_make(
				task,
				(gale_counter_spec){ names[stat], .subject = GALE_OF_PACKETS });
	emitter->counters[STAT_BYTES] = gale_counter_new(task, "bytes");
	emitter->dropped = gale_counter_make(
		task, (gale_counter_spec){ "dropped", .subject = GALE_OF_PACKETS });
}

void emitter_close(struct packets_emitter *emitter)
{
	free(emitter->held);
	early_fragments_clear(&emitter->early);
}

static void publish_stats(struct packets_emitter *emitter)
{
	uint64_t *stats = emitter->stats;
	stats[STAT_RECEIVED] = stats[STAT_MALFORMED] + stats[STAT_NON_IP] + stats[STAT_FILTERED] +
			       stats[STAT_COUNTED];
	for (enum packets_stat stat = 0; stat < STAT_COUNT; stat++)
		if (emitter->counters[stat])
			gale_counter_set(emitter->counters[stat], stats[stat]);
	emitter->tally.received = stats[STAT_RECEIVED];
}

void emitter_count_duplicates(struct packets_emitter *emitter, uint32_t count)
{
	emitter->stats[STAT_FILTERED] += count;
	emitter->stats[STAT_DUPLICATES] += count;
}

static inline void stamp(struct packet_row *row, const gale_timed_packet *timed)
{
	row->time.ns = timed->time;
	row->wire_bytes = timed->frame->wire;
	row->behind = MAX(timed->watermark, timed->time) - timed->time;
}

static void check_link(struct packets_emitter *emitter, const gale_frame *frame)
{
	emitter->checked_links[frame->link] = true;
	const char *why = gale_packet_filter_unfit(emitter->options->program, frame);
	if (why)
		gale_fault(emitter->task, "the filter cannot match frames of link type %s: %s",
			   gale_link_describe(frame->link)->name, why);
}

static bool in_range(const struct packets_options *options, int64_t time)
{
	return time >= options->from_time && time < options->to_time;
}

// `packet` is NULL for a frame that gale_decode_key took, and `ip` is then what that returned.
GALE_ALWAYS_INLINE bool selected(struct packets_emitter *emitter, const gale_frame *frame,
				 int64_t time, const gale_packet *packet, const uint8_t *ip)
{
	const gale_packet_filter *filter = emitter->options->program;
	if (filter && !emitter->checked_links[frame->link])
		check_link(emitter, frame);
	const bool wanted =
		in_range(emitter->options, time) &&
		(!filter || (packet ? gale_packet_filter_match(filter, frame, packet)
				    : gale_packet_filter_match_common(filter, frame, ip)));
	if (!wanted)
		emitter->stats[STAT_FILTERED]++;
	return wanted;
}

// Emits a frame that has no IP packet. Such frames are rare, so each row is sent by itself.
static void divert(struct packets_emitter *emitter, const gale_timed_packet *timed,
		   gale_frame_class found)
{
	unsigned stream = found == GALE_FRAME_NON_IP ? STREAM_NON_IP : STREAM_MALFORMED;
	emitter->stats[found == GALE_FRAME_NON_IP ? STAT_NON_IP : STAT_MALFORMED]++;
	if (!emitter->subscribed[stream] && !emitter->subscribed[STREAM_FRAMES])
		tally_add(&emitter->tally.left_out, timed->packet.undecoded, 1);
	if (!emitter->subscribed[stream] || !in_range(emitter->options, timed->time))
		return;
	struct packet_row row = { 0 };
	stamp(&row, timed);
	row_describe_frame(&row, timed->frame, &timed->packet);
	struct {
		gale_undecoded_info info;
		char padding[GALE_VIEW_PADDING];
	} named;
	if (emitter->names_protocol[stream]) {
		named.info = gale_undecoded_describe(timed->packet.undecoded);
		row.protocol = (gale_text){ named.info.name, strlen(named.info.name) };
	}
	gale_out out = gale_out_begin(emitter->task, stream);
	memcpy(gale_emit(&out, GALE_UNANCHORED), &row, out.row_size);
	gale_out_end(&out);
}

// Writes a whole struct packet_row. Returns false if the packet is filtered out.
static inline bool write_row(struct packets_emitter *emitter, const gale_timed_packet *timed,
			     struct packet_row *row)
{
	const gale_frame *frame = timed->frame;
	const gale_packet *packet = &timed->packet;
	if (emitter->selects && !selected(emitter, frame, timed->time, packet, NULL))
		return false;
	emitter->stats[STAT_BYTES] += packet->bytes;
	// The key was just stored field by field, so a wider load would stall on store forwarding.
	row->src = packet->key.src;
	row->dst = packet->key.dst;
	row->sport = packet->key.sport;
	row->dport = packet->key.dport;
	row->proto = packet->key.proto;
	row->bytes = packet->bytes;
	stamp(row, timed);
	if (emitter->wants & (WANTS_FLAGS | WANTS_HEADERS))
		row_describe_headers(row, frame, packet);
	if (emitter->wants & WANTS_NUMBERS)
		row_describe_numbers(row, frame, packet);
	if (emitter->wants & WANTS_OF_FRAMES)
		row_describe_frame(row, frame, packet);
	if (emitter->wants & WANTS_PAYLOAD)
		row->payload = gale_packet_payload(frame, packet);
	return true;
}

// When memory runs out, a live run goes on, and some later fragments keep the ports 0.
static void resolve(gale_task *task, gale_fragments *table, gale_timed_packet *fragments,
		    size_t count)
{
	if (!gale_fragments_resolve(table, fragments, count) && !gale_is_live(task))
		gale_abort_over_budget(task, "read fewer fragments");
}

static void tally_unopened(struct packets_emitter *emitter, const gale_packet *packet)
{
	if (packet->undecoded)
		tally_add(&emitter->tally.unopened, packet->undecoded, 1);
}

// Writes the row of a fragment that has been resolved. A later part of a packet that a tunnel has
// split gets none, since the row of the first part has all its bytes.
static bool write_fragment(struct packets_emitter *emitter, const gale_timed_packet *timed,
			   struct packet_row *row)
{
	// Held fragments are not in the order of the input.
	const gale_bytes early = emitter->wants & WANTS_EARLY && emitter->fragments &&
						 timed->watermark != REMOVED_COPY
					 ? early_fragments_see(&emitter->early, timed)
					 : (gale_bytes){ 0 };
	if (timed->watermark == REMOVED_COPY ||
	    (emitter->divided && !shares_owns(emitter->task, &timed->packet.key)))
		return false;
	tally_unopened(emitter, &timed->packet);
	if (timed->packet.split == GALE_LATER_PART) {
		emitter->stats[STAT_FILTERED]++;
		emitter->stats[STAT_TUNNEL_FRAGMENTS]++;
		return false;
	}
	const bool written = write_row(emitter, timed, row);
	if (written && emitter->wants & WANTS_EARLY)
		row->early_fragments = early;
	return written;
}

// Returns true if it wrote the row, which it does not for a fragment that it holds.
static bool convert_fragment(struct packets_emitter *emitter, gale_timed_packet *timed,
			     struct packet_row *row)
{
	if (!emitter->fragments) {
		GALE_APPEND(emitter->held, emitter->held_count, *timed);
		return false;
	}
	resolve(emitter->task, emitter->fragments, timed, 1);
	return write_fragment(emitter, timed, row);
}

void emitter_note_first_fragment(struct packets_emitter *emitter, const gale_frame *frame)
{
	const gale_tunnels *tunnels = emitter->options->tunnels;
	gale_timed_packet timed = { frame, REMOVED_COPY, frame->time + emitter->shift };
	struct packet_row unused;
	gale_decode_through(frame, tunnels, tunnels ? UINT_MAX : 0, &timed.packet);
	convert_fragment(emitter, &timed, &unused);
}

// The general path, for any frame and any fields. Returns true if it wrote the row.
static bool convert(struct packets_emitter *emitter, const gale_frame *frame,
		    struct packet_row *row)
{
	gale_timed_packet timed;
	timed.frame = frame;
	timed.time = frame->time + emitter->shift;
	timed.watermark = emitter->watermark;
	const gale_tunnels *tunnels = emitter->options->tunnels;
	gale_packet *packet = &timed.packet;
	// If no further fields are wanted, convert_common has already tried the fast path.
	if (!emitter->wants || !gale_decode_common_through(frame, tunnels, packet)) {
		const gale_frame_class found =
			gale_decode_through(frame, tunnels, tunnels ? UINT_MAX : 0, packet);
		if (found != GALE_FRAME_IP) {
			divert(emitter, &timed, found);
			return false;
		}
		if (emitter_must_resolve(packet))
			return convert_fragment(emitter, &timed, row);
		tally_unopened(emitter, packet);
	}
	return write_row(emitter, &timed, row);
}

// The next frame to read, and the next row to write.
struct packets_cursor {
	const gale_frame *frame, *end;
	const gale_frame *fetched_end; // the frames before this have one PREFETCH_FRAMES after them
	char *row;
	size_t row_size;
};

// The IP and TCP headers lie in two cache lines more often than not. A frame of which only the key
// is wanted is read once, so it is fetched as non-temporal and displaces less of the bolts' tables.
static inline void prefetch_frame(const gale_frame *frame, bool headers)
{
	const uint8_t *type = frame->data + ETHER_HDR_LEN - 2;
	if (headers) {
		__builtin_prefetch(type);
		__builtin_prefetch(type + 2 + GALE_IPV6_HEADER + sizeof(struct tcphdr));
	} else {
		__builtin_prefetch(type, 0, 0);
	}
}

static inline void prefetch_ahead(const struct packets_cursor *cursor, bool headers)
{
	if (cursor->frame >= cursor->fetched_end)
		return;
	const gale_frame *frame = cursor->frame + PREFETCH_FRAMES;
	__builtin_prefetch(frame + 2 * PREFETCH_FRAMES, 0, 0);
	prefetch_frame(frame, headers);
}

// Like gale_decode_key_through, but it also fills the fields of the headers, and opens no tunnel.
GALE_ALWAYS_INLINE const uint8_t *decode_headers(const gale_frame *frame,
						 const gale_tunnels *tunnels,
						 struct packet_row *row, uint32_t *length,
						 unsigned wants)
{
	const uint8_t *ip = gale_read_outer(frame, &row->key, length);
	if (!ip || (tunnels && gale_may_be_tunnel(tunnels, &row->key)))
		return NULL;
	return row_describe_common(row, frame, ip, *length, wants) ? ip : NULL;
}

// The hot loop. It writes the first cache line of each row, and the groups of fields in `headers`
// and in `of_frames`, which is a part of WANTS_OF_FRAMES. It stops at a frame that the fast path
// declines or that is late. Returns how many rows it wrote.
GALE_ALWAYS_INLINE uint32_t convert_common(struct packets_emitter *emitter,
					   struct packets_cursor *cursor, unsigned headers,
					   unsigned of_frames, bool selects,
					   const gale_tunnels *tunnels)
{
	const int64_t shift = emitter->shift, watermark = emitter->watermark;
	struct packets_cursor at = *cursor;
	uint64_t bytes = 0;
	uint32_t left_out = 0;
	for (; at.frame < at.end; at.frame++) {
		prefetch_ahead(&at, headers);
		struct packet_row *row = (struct packet_row *)at.row;
		const int64_t time = at.frame->time + shift;
		const uint32_t wire = at.frame->wire;
		uint32_t length = 0;
		const uint8_t *ip =
			headers ? decode_headers(at.frame, tunnels, row, &length, headers)
				: gale_decode_key_through(at.frame, tunnels, &row->key, &length);
		if (__builtin_expect(!ip || time < watermark, 0))
			break;
		if (selects && !selected(emitter, at.frame, time, NULL, ip)) {
			left_out++;
			continue;
		}
		row->time.ns = time;
		row->bytes = length;
		row->wire_bytes = wire;
		row->behind = 0;
		if (of_frames)
			row_describe_common_frame(row, at.frame, of_frames);
		bytes += length;
		at.row += at.row_size;
	}
	const uint32_t made = at.frame - cursor->frame - left_out;
	emitter->stats[STAT_BYTES] += bytes;
	cursor->frame = at.frame;
	cursor->row = at.row;
	return made;
}

// The usual case is a function of its own, so that its loop gets all the registers.
static __attribute__((noinline)) uint32_t convert_all_common(struct packets_emitter *emitter,
							     struct packets_cursor *cursor)
{
	return convert_common(emitter, cursor, 0, 0, false, NULL);
}

static __attribute__((noinline)) uint32_t convert_with_headers(struct packets_emitter *emitter,
							       struct packets_cursor *cursor)
{
	const gale_tunnels *tunnels = emitter->options->tunnels;
	if (emitter->selects || tunnels)
		return convert_common(emitter, cursor, ~WANTS_OF_FRAMES, 0, emitter->selects,
				      tunnels);
	if (emitter->wants == WANTS_FLAGS)
		return convert_common(emitter, cursor, WANTS_FLAGS, 0, false, NULL);
	return (emitter->wants & ~WANTS_FLAGS) == WANTS_HEADERS
		       ? convert_common(emitter, cursor, WANTS_HEADERS, 0, false, NULL)
		       : convert_common(emitter, cursor, ~WANTS_OF_FRAMES, 0, false, NULL);
}

// Forwarding wants nothing but WANTS_FRAME.
static __attribute__((noinline)) uint32_t convert_with_frames(struct packets_emitter *emitter,
							      struct packets_cursor *cursor)
{
	const gale_tunnels *tunnels = emitter->options->tunnels;
	const unsigned headers = emitter->wants & ~WANTS_OF_FRAMES ? ~WANTS_OF_FRAMES : 0;
	if (headers || emitter->selects || tunnels)
		return convert_common(emitter, cursor, headers, WANTS_OF_FRAMES, emitter->selects,
				      tunnels);
	return emitter->wants == WANTS_FRAME
		       ? convert_common(emitter, cursor, 0, WANTS_FRAME, false, NULL)
		       : convert_common(emitter, cursor, 0, WANTS_OF_FRAMES, false, NULL);
}

// Returns how many rows it wrote. Rows may be shorter than struct packet_row, but each is written
// whole and so overwrites the start of the next. There must be room for that after the last one.
static uint32_t fill(struct packets_emitter *emitter, struct packets_cursor cursor)
{
	const gale_tunnels *tunnels = emitter->options->tunnels;
	const bool plain = !emitter->selects && !tunnels;
	uint32_t made = 0;
	// This is the last field, so rows that have it are whole. Only a fragment writes it again.
	for (size_t i = 0; emitter->wants & WANTS_EARLY && cursor.frame + i < cursor.end; i++)
		((struct packet_row *)(cursor.row + i * cursor.row_size))->early_fragments =
			(gale_bytes){ 0 };
	// On a link where the fast path declines every frame, such as one of MPLS, it is tried
	// less.
	for (uint32_t declined = 0; cursor.frame < cursor.end; declined++) {
		const gale_frame *first = cursor.frame;
		if (first->link == GALE_LINK_ETHERNET &&
		    (declined < DECLINED_RUN || declined % DECLINED_RUN == 0)) {
			if (emitter->wants & WANTS_OF_FRAMES)
				made += convert_with_frames(emitter, &cursor);
			else if (emitter->wants)
				made += convert_with_headers(emitter, &cursor);
			else if (plain)
				made += convert_all_common(emitter, &cursor);
			else
				made += convert_common(emitter, &cursor, 0, 0, emitter->selects,
						       tunnels);
			if (cursor.frame == cursor.end)
				break;
			if (cursor.frame != first)
				declined = 0;
		}
		prefetch_ahead(&cursor, false);
		if (convert(emitter, cursor.frame++, (struct packet_row *)cursor.row)) {
			cursor.row += cursor.row_size;
			made++;
		}
	}
	return made;
}

// A filter is about IP packets, so with one, other frames get no row.
static void emit_whole_frames(struct packets_emitter *emitter, const gale_frame *frames,
			      uint32_t count)
{
	const gale_packet_filter *filter = emitter->options->program;
	const gale_tunnels *tunnels = emitter->options->tunnels;
	gale_out out = gale_out_begin(emitter->task, STREAM_FRAMES);
	struct packet_row row = { 0 };
	for (const gale_frame *frame = frames; frame < frames + count; frame++) {
		if (frames + count - frame > PREFETCH_FRAMES)
			prefetch_frame(frame + PREFETCH_FRAMES, true);
		gale_timed_packet timed = { frame, emitter->watermark,
					    frame->time + emitter->shift };
		const bool has_ip = gale_decode_common_through(frame, tunnels, &timed.packet) ||
				    gale_decode_through(frame, tunnels, tunnels ? UINT_MAX : 0,
							&timed.packet) == GALE_FRAME_IP;
		if (!in_range(emitter->options, timed.time) ||
		    (filter && !(has_ip && gale_packet_filter_match(filter, frame, &timed.packet))))
			continue;
		stamp(&row, &timed);
		row_describe_frame(&row, frame, &timed.packet);
		memcpy(gale_emit(&out, GALE_UNANCHORED), &row, out.row_size);
	}
	gale_out_end(&out);
}

void emitter_push(struct packets_emitter *emitter, gale_out *out, const gale_frame *frames,
		  uint32_t count)
{
	if (emitter->subscribed[STREAM_FRAMES])
		emit_whole_frames(emitter, frames, count);
	const gale_frame *end = frames + count, *fetched_end = end - MIN(count, PREFETCH_FRAMES);
	for (uint32_t i = 0; i < MIN(count, PREFETCH_FRAMES); i++)
		prefetch_frame(&frames[i], emitter->wants);
	const size_t written =
		emitter->wants ? offsetof(struct packet_row, early_fragments) : ROW_CORE;
	// The last rows of a batch have too little room after them, so they are built in `spare`.
	const uint32_t last_rows = out->row_size ? (written - 1) / out->row_size : UINT32_MAX;
	while (frames < end) {
		unsigned room;
		void *rows = gale_out_rows(out, &room);
		struct packet_row spare;
		bool fits = room > last_rows;
		count = fits ? MIN(room - last_rows, end - frames) : 1;
		unsigned made = fill(
			emitter, (struct packets_cursor){ frames, frames + count, fetched_end,
							  fits ? rows : &spare, out->row_size });
		if (!fits && made)
			memcpy(rows, &spare, out->row_size);
		gale_out_commit(out, GALE_UNANCHORED, made);
		emitter->stats[STAT_COUNTED] += made;
		frames += count;
	}
}

bool emitter_send(struct packets_emitter *emitter, gale_out *out)
{
	gale_out_end(out);
	publish_stats(emitter);
	return !gale_out_blocked(out);
}

void emitter_release(struct packets_emitter *emitter, gale_fragments *table)
{
	resolve(emitter->task, table, emitter->held, emitter->held_count);
	gale_out out = gale_out_begin(emitter->task, STREAM_IP);
	for (size_t i = 0; i < emitter->held_count; i++) {
		struct packet_row row;
		if (write_fragment(emitter, &emitter->held[i], &row)) {
			memcpy(gale_emit(&out, GALE_UNANCHORED), &row, out.row_size);
			emitter->stats[STAT_COUNTED]++;
		}
	}
	emitter->held_count = 0;
	emitter_send(emitter, &out);
}
