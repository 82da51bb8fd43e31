// SPDX-License-Identifier: BSD-3-Clause
// Follows the two ends of a TCP connection as an observer sees them, by the rules in
// docs/reference/connections.md. The state and the history are those of Zeek's conn.log.
#pragma once

#include <netinet/tcp.h>
#include <sys/param.h>

#include "connection.h"

// A segment is followed only if it was captured as far as its flags.
enum { TCP_THROUGH_FLAGS = 14, TCP_THROUGH_WINDOW = 16 };
enum { TCP_HOLES_MAX = 4 };

enum tcp_end_state {
	END_SILENT,
	END_PARTIAL, // it was first seen in mid-stream
	END_OPENING,
	END_ESTABLISHED,
	END_CLOSED,
	END_RESET,
};

struct tcp_trouble {
	uint32_t out_of_order, zero_windows; // since the connection's last row
	struct tcp_end_trouble {
		uint32_t occurrences[3]; // of the letters from LETTER_REPEAT on
		// The peer has acknowledged up to here, which is beyond all that was seen.
		uint32_t acknowledged;
		bool acknowledged_ahead;
		// Sequence numbers that were passed over and are not yet acknowledged, in order.
		uint8_t hole_count;
		struct tcp_hole {
			uint32_t from, to;
			uint32_t since; // the low bits of the time in microseconds
		} holes[TCP_HOLES_MAX];
	} ends[2];
};

// Whether a segment with SYN begins another connection on the same addresses and ports.
bool tcp_begins_anew(const struct connection *connection, enum connection_role role,
		     const struct connection_packet *packet);

// Whether a segment is of the most common kind: the next in order on a connection that is open and
// has no holes, with nothing to add to the history. It has no branch, since none would predict
// well.
static inline bool tcp_is_steady(const struct connection *connection, enum connection_role role,
				 const struct connection_packet *packet)
{
	const struct connection_end *self = &connection->ends[role];
	const unsigned letter = LETTER_ACK + (packet->size != 0);
	return connection->steady & history_has(self, letter) & (packet->seq == self->next) &
	       ((packet->flags & (TH_SYN | TH_FIN | TH_RST | TH_ACK)) == TH_ACK) &
	       (packet->window != 0) & ((int32_t)(packet->ack - connection->ends[!role].next) <= 0);
}

// Does for such a segment what tcp_track would.
static inline void tcp_track_steady(struct connection *connection, enum connection_role role,
				    const struct connection_packet *packet)
{
	struct connection_end *self = &connection->ends[role];
	self->next += packet->size;
	self->flags |= packet->flags;
	self->advanced = packet->size;
}

// Takes any packet. A struct tcp_trouble comes from the arena when one is first needed.
// Returns false if there was no room for it, and the packet was followed only in part.
bool tcp_track(struct connection *connection, enum connection_role role,
	       const struct connection_packet *packet, gale_arena *arena);

static inline bool tcp_is_closed(const struct connection *connection)
{
	const unsigned one = connection->ends[ORIGINATOR].state,
		       other = connection->ends[RESPONDER].state;
	return MAX(one, other) == END_RESET || MIN(one, other) == END_CLOSED;
}

// Whether it has had only SYNs of one end.
static inline bool tcp_is_attempt(const struct connection *connection)
{
	const struct connection_end *ends = connection->ends;
	return ends[ORIGINATOR].letters + ends[RESPONDER].letters == 1 << LETTER_SYN;
}

static inline bool tcp_sent_syn(const struct connection_end *end)
{
	return end->flags & TH_SYN;
}

enum connection_state {
	STATE_OTH,
	STATE_S0,
	STATE_S1,
	STATE_S2,
	STATE_S3,
	STATE_SF,
	STATE_SH,
	STATE_SHR,
	STATE_REJ,
	STATE_RSTO,
	STATE_RSTR,
	STATE_RSTOS0,
	STATE_RSTRH,
	STATE_COUNT,
};

enum connection_state tcp_state(const struct connection *connection);
