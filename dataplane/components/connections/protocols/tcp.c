// SPDX-License-Identifier: BSD-3-Clause
// Turns one side's TCP segments into the byte stream that a parser reads. A segment that is in
// order is parsed where it lies, and only the start of an incomplete message is copied. Bytes that
// a parser passes over, such as an HTTP body, need not be captured at all.
//
// A hole is awaited until it is known to be a gap in the capture: the other side has acknowledged
// it, the snap length made it, or too much has come after it. The parser then makes what it can of
// the bytes before the gap, and looks for a message at the start of each later segment.
#include "session.h"

enum {
	// An incomplete message is parsed again with each segment, so that work is bounded.
	// Otherwise a long message that goes on a byte at a time would keep the lcore busy.
	MOST_REPARSED = 4 << 20,
	// A sequence number this far from the expected one is taken to be wrong.
	FAR = 1 << 24,
};

static struct protocol_stream *stream_of(const struct inspection *in)
{
	return &in->session->streams[in->side];
}

static int64_t distance(const struct protocol_stream *stream, uint32_t seq)
{
	return (int32_t)(seq - stream->at.next);
}

// Parses messages from `data`, which begins at `next`. Returns how many bytes to pass over.
static uint64_t parse_messages(struct inspection *in, gale_bytes data, bool cut)
{
	struct protocol_stream_position *at = position_of(in);
	uint64_t used = 0;
	while (used < data.size && !in->state->done) {
		in->seq = at->next + (uint32_t)used;
		const uint64_t size = parse_stream(in, bytes_after(data, used), cut);
		if (size == 0)
			break;
		used += size;
	}
	at->reparsed = used ? 0 : at->reparsed + (uint32_t)data.size;
	return used;
}

// Passes over `count` bytes, of which only the first `seen` lie before the end of what was sent.
static void advance(struct inspection *in, uint64_t count, uint64_t seen)
{
	struct protocol_stream *stream = stream_of(in);
	seen = MIN(count, seen);
	if (stream->held.data)
		reassembly_drop(&stream->held, &in->protocols->account, seen);
	stream->at.next += (uint32_t)seen;
	stream->at.skip = count - seen;
}

static void parse_held(struct inspection *in)
{
	const struct reassembly *held = &stream_of(in)->held;
	for (uint64_t used; reassembly_front(held).size &&
			    (used = parse_messages(in, reassembly_front(held), false));)
		advance(in, used, reassembly_span(held));
}

static void pass_gap(struct inspection *in, uint64_t size)
{
	struct protocol_stream_position *at = position_of(in);
	advance(in, size, size);
	at->searching = true;
	at->phase = 0;
	at->size = 0;
	at->reparsed = 0;
	if (in->state->service != SERVICE_UNKNOWN)
		gale_count(in->protocols->gaps, 1);
}

// Stops waiting for the bytes before `seq`.
static void give_up_before(struct inspection *in, uint32_t seq)
{
	struct protocol_stream *stream = stream_of(in);
	while (!in->state->done) {
		const gale_bytes front = reassembly_front(&stream->held);
		const int64_t ahead = distance(stream, seq);
		if (ahead <= (int64_t)front.size)
			return;
		const uint64_t used = stream->at.skip ?: parse_messages(in, front, true);
		if (used > front.size) {
			advance(in, used, MAX((size_t)ahead, reassembly_span(&stream->held)));
		} else {
			size_t next_run = front.size;
			const bool has_more = reassembly_next_run(&stream->held, &next_run).size;
			pass_gap(in, has_more ? MIN(next_run, (size_t)ahead) : (size_t)ahead);
		}
		parse_held(in);
	}
}

void tcp_finish(struct inspection *in)
{
	struct protocol_stream *stream = stream_of(in);
	give_up_before(in, stream->at.next + (uint32_t)reassembly_span(&stream->held));
	parse_messages(in, reassembly_front(&stream->held), true);
	advance(in, reassembly_span(&stream->held), UINT64_MAX);
}

// The other side's bytes that this segment acknowledges will not be sent again.
static void take_ack(struct inspection *in, uint32_t ack)
{
	struct inspection other = *in;
	other.side = !in->side;
	const struct protocol_stream *stream = stream_of(&other);
	if (ack && stream->at.started && distance(stream, ack) > 0 &&
	    (uint64_t)distance(stream, ack) < stream->at.skip + FAR)
		give_up_before(&other, ack);
}

// Holds bytes at `offset`, and parses any message that they complete.
static void hold(struct inspection *in, size_t offset, gale_bytes data, bool already_parsed)
{
	struct protocol_stream *stream = stream_of(in);
	const uint32_t end = stream->at.next + (uint32_t)(offset + data.size);
	const size_t before = reassembly_front(&stream->held).size;
	if (!reassembly_add(&stream->held, &in->protocols->account, offset, data)) {
		if (offset + data.size <= REASSEMBLY_MAX)
			count_over_budget(in->protocols);
		if (already_parsed)
			parse_messages(in, data, true);
		give_up_before(in, end);
		return;
	}
	if (!already_parsed && reassembly_front(&stream->held).size > before)
		parse_held(in);
	if (stream->at.reparsed > MOST_REPARSED) {
		tcp_finish(in);
		pass_gap(in, 0);
	}
}

void tcp_add_segment(struct inspection *in, const struct protocol_payload *payload)
{
	take_ack(in, payload->ack);
	in->ack = payload->ack;
	struct protocol_stream *stream = stream_of(in);
	struct protocol_stream_position *at = &stream->at;
	if (!at->started) {
		at->started = true;
		at->searching = !payload->has_start || in->state->payloads[in->side] > 0;
		at->next = at->searching ? payload->seq : payload->start;
	}
	at->time = payload->time;

	const bool snapped = payload->captured < payload->size;
	const bool adrift = at->searching && !stream->held.data && !at->skip;
	int64_t offset = distance(stream, payload->seq);
	if (adrift && (offset > 0 || offset < -FAR))
		at->next = payload->seq;
	else if (offset > 0 &&
		 (snapped || offset + payload->size > REASSEMBLY_MAX + (int64_t)at->skip))
		give_up_before(in, payload->seq);
	const int64_t end = distance(stream, payload->seq) + payload->size;
	if (at->skip && end > 0)
		advance(in, at->skip, (uint64_t)end);

	offset = distance(stream, payload->seq);
	if (offset + payload->size <= 0 || in->state->done)
		return;
	const size_t repeated = offset < 0 ? (size_t)-offset : 0, size = payload->size - repeated;
	const gale_bytes data = bytes_after((gale_bytes){ payload->data, payload->captured },
					    MIN(repeated, payload->captured));
	if (offset > 0 || stream->held.data) {
		hold(in, (size_t)MAX(offset, 0), data, false);
		if (snapped)
			give_up_before(in, payload->seq + payload->size);
		return;
	}
	const uint64_t used = parse_messages(in, data, snapped);
	advance(in, used, size);
	if (used >= size || in->state->done)
		return;
	if (snapped)
		pass_gap(in, size - used);
	else
		hold(in, 0, bytes_after(data, used), true);
}
