// SPDX-License-Identifier: BSD-3-Clause
// The key of a packet's connection, and which of its ends began it.
#pragma once

#include "connection.h"

static inline bool is_icmp(unsigned proto)
{
	return proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6;
}

// Fills the key, and returns the side of the packet's sender. Any order of the ends will do, so
// addresses are compared as two words, first by the one in which they are likelier to differ.
static inline bool key_make(struct connection_key *key, const gale_ip *src, const gale_ip *dst,
			    uint16_t sport, uint16_t dport, uint8_t proto)
{
	uint64_t from = GALE_LOAD(uint64_t, src->bytes + 8),
		 to = GALE_LOAD(uint64_t, dst->bytes + 8);
	if (__builtin_expect(from == to, 0)) {
		from = GALE_LOAD(uint64_t, src->bytes);
		to = GALE_LOAD(uint64_t, dst->bytes);
		if (from == to) {
			from = sport;
			to = dport;
		}
	}
	const bool side = from > to;
	// A mask swaps the ends, because the direction of the next packet cannot be predicted.
	const uintptr_t swap = ((uintptr_t)src ^ (uintptr_t)dst) & -(uintptr_t)side;
	const uint16_t port_swap = (sport ^ dport) & -side;
	key->addresses[0] = *(const gale_ip *)((uintptr_t)src ^ swap);
	key->addresses[1] = *(const gale_ip *)((uintptr_t)dst ^ swap);
	key->ports[0] = sport ^ port_swap;
	key->ports[1] = dport ^ port_swap;
	key->proto = proto;
	key->kind = 0;
	return side;
}

// The same for ICMP, whose type and the type of its reply, or else its code, stand in for ports.
bool key_make_icmp(struct connection_key *key, const gale_flow_key *flow, uint8_t type,
		   uint8_t code);

// The key of an entry that holds the type and code of a fragmented ICMP message.
void key_make_fragment(struct connection_key *key, const gale_flow_key *flow, uint32_t id);

// The key as a packet from this side has it.
static inline gale_flow_key key_from_side(const struct connection_key *key, bool side)
{
	return (gale_flow_key){ key->addresses[side], key->addresses[!side], key->ports[side],
				key->ports[!side], key->proto };
}

// Whether a connection's first packet, which this side sent, seems to be the responder's.
bool key_is_reply(const struct connection_key *key, bool side, uint8_t tcp_flags);

// Whether the connection is to a port on which people leave sessions idle.
bool key_is_login(const struct connection_key *key, bool originator);
