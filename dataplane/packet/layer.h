// SPDX-License-Identifier: BSD-3-Clause
// The decoder's walk through a frame. Each step passes one header and names the next by its
// EtherType, so link layers and tunnels nest in any order, and always moves forward.
#pragma once

#include "dataplane/packet/decode.h"

// Beyond EtherTypes.
enum {
	NEXT_ETHERNET = 0x6558, // as GRE and GENEVE name it
	NEXT_PPP = 0x880b,
	NEXT_MPLS = 0x8847,
	NEXT_IP = 0x10000, // of either version
	NEXT_LLC,
	NEXT_OTHER,
	NEXT_CUT, // the bytes ran out
};

// Fields of one size lie apart, or gcc loads two at once and waits for the stores that wrote them.
struct walk {
	uint32_t at;
	const uint8_t *data;
	uint32_t end;
	uint16_t vlan;
	bool tagged; // vlan is final
	uint32_t tunnel;
	uint16_t ethertype;
	bool typed; // ethertype is final
};

static inline bool walk_has(const struct walk *walk, uint32_t size)
{
	return walk->end - walk->at >= size;
}

// Passes over `size` bytes and returns them, or NULL if they were not all captured.
static inline const uint8_t *walk_take(struct walk *walk, uint32_t size)
{
	if (!walk_has(walk, size))
		return NULL;
	walk->at += size;
	return walk->data + walk->at - size;
}

// Passes the frame's first header.
uint32_t walk_link(struct walk *walk, enum link link);

// Passes all that precedes an IP header. Returns ETHERTYPE_IP, ETHERTYPE_IPV6, NEXT_IP,
// NEXT_OTHER or NEXT_CUT.
uint32_t walk_to_ip(struct walk *walk, uint32_t next);

// From the transport header of `packet`, passes a tunnel's header; NEXT_OTHER if there is none.
uint32_t walk_tunnel(struct walk *walk, const struct decoded *packet);
