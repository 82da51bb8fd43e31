// SPDX-License-Identifier: BSD-3-Clause
// The tracking of TCP. The input is a byte of options and then segments, each a struct
// fuzz_segment. They are followed twice, with and without the fast path, and the two must agree.
#include <assert.h>
#include <stdlib.h>

#include "dataplane/components/connections/tcp.h"

enum { SHORT_OF_MEMORY = 1, NEAR_THE_WRAP = 2 };
enum { FROM_RESPONDER = 1, SHUT = 2, CUT = 4, LATER_FRAGMENT = 8, FAR = 16 };

// The numbers are relative to the highest so far, so that most segments are plausible.
struct fuzz_segment {
	uint8_t options, flags, size;
	int8_t seq, ack, milliseconds;
};

static void check_holes(const struct connection *connection)
{
	for (unsigned role = 0; connection->trouble && role < 2; role++) {
		const struct tcp_end_trouble *end = &connection->trouble->ends[role];
		assert(end->hole_count <= TCP_HOLES_MAX);
		for (unsigned i = 0; i < end->hole_count; i++)
			assert(end->holes[i].from != end->holes[i].to);
	}
}

static struct connection_packet make_packet(const struct connection *connection,
					    const struct fuzz_segment *segment, int64_t time)
{
	const bool role = segment->options & FROM_RESPONDER,
		   later = segment->options & LATER_FRAGMENT;
	const uint32_t scale = segment->options & FAR ? 1 << 24 : 1;
	const uint8_t captured = later ? 0 : segment->options & CUT ? segment->size % 20 : 20;
	return (struct connection_packet){
		.time = time,
		.size = segment->size,
		.seq = connection->ends[role].next + (uint32_t)segment->seq * scale,
		.ack = connection->ends[!role].next + (uint32_t)segment->ack * scale,
		.window = captured >= TCP_THROUGH_WINDOW && !(segment->options & SHUT),
		.flags = captured >= TCP_THROUGH_FLAGS ? segment->flags : 0,
		.tcp_captured = captured,
		.later_fragment = later,
	};
}

static struct connection play(const uint8_t *data, size_t size, bool fast, gale_arena *arena)
{
	const uint32_t start = data[0] & NEAR_THE_WRAP ? UINT32_MAX - 100 : 0;
	struct connection connection = { .ends = { { .next = start }, { .next = start } } };
	const struct fuzz_segment *segments = (const void *)(data + 1);
	const size_t count = (size - 1) / sizeof *segments;
	int64_t time = 1000 * GALE_SECOND;
	for (const struct fuzz_segment *segment = segments; segment < segments + count; segment++) {
		const enum connection_role role = segment->options & FROM_RESPONDER;
		time += segment->milliseconds * GALE_MILLISECOND;
		const struct connection_packet packet = make_packet(&connection, segment, time);
		if (packet.flags & TH_SYN && tcp_begins_anew(&connection, role, &packet))
			connection = (struct connection){ 0 };
		if (fast && tcp_is_steady(&connection, role, &packet))
			tcp_track_steady(&connection, role, &packet);
		else
			tcp_track(&connection, role, &packet, arena);
		check_holes(&connection);
		char history[HISTORY_MAX + 1];
		history_write(&connection, history);
		assert(tcp_state(&connection) < STATE_COUNT);
		assert(!connection.timed || connection.rtt >= 0);
	}
	assert(connection.retransmits +
		       (connection.trouble ? connection.trouble->out_of_order : 0) <=
	       count);
	return connection;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	gale_account account = { .limit = data[0] & SHORT_OF_MEMORY };
	gale_arena arena = { &account };
	const struct connection one = play(data, size, false, &arena),
				other = play(data, size, true, &arena);
	assert(memcmp(one.history, other.history, sizeof one.history) == 0);
	assert(one.rtt == other.rtt && one.retransmits == other.retransmits);
	assert(tcp_state(&one) == tcp_state(&other) && !one.trouble == !other.trouble);
	for (unsigned role = 0; role < 2; role++)
		assert(one.ends[role].next == other.ends[role].next &&
		       one.ends[role].flags == other.ends[role].flags);
	assert(!one.trouble || (one.trouble->out_of_order == other.trouble->out_of_order &&
				one.trouble->zero_windows == other.trouble->zero_windows));
	gale_arena_clear(&arena);
	return 0;
}
