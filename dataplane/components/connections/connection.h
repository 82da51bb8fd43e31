// SPDX-License-Identifier: BSD-3-Clause
// What is kept of one connection. With its key it fills three cache lines. All that only a lossy
// or stalled connection needs is in a separate struct tcp_trouble.
#pragma once

#include <gale/timers.h>

#include "protocols/protocols.h"

enum connection_role { ORIGINATOR, RESPONDER };

// The ends are sorted, so that both directions have the same key. A "side" is an index into them.
struct connection_key {
	gale_ip addresses[2];
	uint16_t ports[2];
	uint16_t proto;
	// This is 0, except in the ICMP entries that must not match their reverse (see key.c).
	uint16_t kind;
};

// What the tracker reads of a packet.
struct connection_packet {
	int64_t time;
	uint32_t size; // of its payload, by the headers
	uint32_t seq, ack;
	uint16_t window;
	uint8_t flags;
	uint8_t tcp_captured; // how much of TCP's fixed header there is; 0 in a later fragment
	bool later_fragment;
};

// The letters of a history, in the order of history_letters.
enum history_letter {
	LETTER_SYN,
	LETTER_ACK,
	LETTER_DATA,
	LETTER_FIN,
	LETTER_RST,
	LETTER_FIN_RST,
	LETTER_SYN_END, // a SYN with FIN or RST
	LETTER_SYN_ACK,
	// These are written at their first, tenth, hundredth and so on occurrence.
	LETTER_REPEAT,
	LETTER_ZERO_WINDOW,
	LETTER_GAP,
};

enum { HISTORY_LETTER_BITS = 5, HISTORY_PER_WORD = 12, HISTORY_MAX = 2 * HISTORY_PER_WORD };

// One end of a connection. Other protocols than TCP use only `letters`.
struct connection_end {
	uint32_t initial; // the sequence number of its SYN
	uint32_t next; // the one after the highest that it has sent
	uint16_t fin_at, rst_at; // the low bits of the sequence numbers of its last FIN and RST
	uint8_t state; // an enum tcp_end_state
	uint8_t flags; // all the TCP flags that it has sent
	uint8_t letters; // a bit for each letter before LETTER_REPEAT that it has in the history
	bool was_closed : 1; // before it was reset
	bool advanced : 1; // its last segment moved `next`, so later fragments do too
};

enum connection_timeout {
	TIMEOUT_OTHER,
	TIMEOUT_TCP,
	TIMEOUT_LOGIN, // TCP on the ports of interactive sessions
	TIMEOUT_BRIEF, // TCP that was never answered, or has been closed
	TIMEOUT_RETRY, // TCP that was never answered, and whose SYNs come ever more slowly
	TIMEOUT_COUNT,
};

// A zeroed one is an entry that has had no packet yet. The arrays are indexed by role.
struct connection {
	uint64_t history[2];
	union {
		int64_t syn_time; // until `timed`
		int64_t rtt;
		uint8_t icmp[2]; // the type and code, in an entry that stands for a fragment
	};
	struct tcp_trouble *trouble;
	struct protocol_state protocol;

	gale_timer timer; // for its end or, with `interim_next`, for its next row
	// These and `retransmits` cover the packets since its last row.
	int64_t first, last;
	uint64_t bytes[2];
	uint32_t packets[2];
	uint32_t retransmits;

	struct connection_end ends[2];
	uint8_t history_size;
	uint8_t timeout; // an enum connection_timeout
	bool originator; // its side in the key
	bool flipped : 1; // the first packet was the responder's
	bool timed : 1;
	bool established : 1; // both ends have been, at some time
	bool steady : 1; // see tcp_is_steady
	bool interim_next : 1;
	bool continued : 1; // it has had a row
	bool cut : 1; // a lack of memory or a far stamp may have split it
};

_Static_assert(sizeof(struct connection) + sizeof(struct connection_key) == 192, "three lines");

static inline void history_add(struct connection *connection, enum connection_role role,
			       enum history_letter letter)
{
	const unsigned at = connection->history_size;
	if (at == HISTORY_MAX)
		return;
	connection->history[at / HISTORY_PER_WORD] |=
		(uint64_t)(2 * letter + role) << at % HISTORY_PER_WORD * HISTORY_LETTER_BITS;
	connection->history_size++;
}

static inline bool history_has(const struct connection_end *end, enum history_letter letter)
{
	return end->letters >> letter & 1;
}

// Adds a letter unless the end already has it.
static inline void history_add_once(struct connection *connection, enum connection_role role,
				    enum history_letter letter)
{
	if (history_has(&connection->ends[role], letter))
		return;
	connection->ends[role].letters |= 1 << letter;
	history_add(connection, role, letter);
}

// Writes the history as Zeek does, in at most HISTORY_MAX + 1 bytes, and returns its length.
static inline size_t history_write(const struct connection *connection, char *text)
{
	static const char history_letters[] = "SsAaDdFfRrIiQqHhTtWwGg";
	char *at = text;
	if (connection->flipped)
		*at++ = '^';
	for (unsigned i = 0; i < connection->history_size; i++)
		*at++ = history_letters[(connection->history[i / HISTORY_PER_WORD] >>
					 i % HISTORY_PER_WORD * HISTORY_LETTER_BITS) %
					(1 << HISTORY_LETTER_BITS)];
	return at - text;
}
