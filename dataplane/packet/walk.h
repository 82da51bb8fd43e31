// SPDX-License-Identifier: BSD-3-Clause
// The decoder's walk through a frame. Each step skips one header and returns the EtherType of the
// next, so link layers and tunnels can nest in any order. Every step moves forward, so a walk ends.
#pragma once

#include <gale/packet_inline.h>

// What can come next, besides the usual EtherTypes.
enum {
	NEXT_ETHERNET = 0x6558, // as GRE and GENEVE name it
	NEXT_PPP = 0x880b,
	NEXT_MPLS = 0x8847,
	NEXT_IP = 0x10000, // of either version
	NEXT_LLC,
	NEXT_OTHER,
	NEXT_CUT, // the bytes ran out
};

// Fields of the same size are kept apart. Otherwise gcc merges two loads into one, which then
// stalls on store forwarding.
struct packet_walk {
	uint32_t at;
	const uint8_t *data;
	uint32_t end;
	uint16_t vlan;
	bool tagged; // vlan is final
	uint32_t tunnel;
	uint16_t ethertype;
	bool typed; // ethertype is final
};

static inline bool walk_has(const struct packet_walk *walk, uint32_t size)
{
	return walk->end - walk->at >= size;
}

// Skips `size` bytes and returns them, or NULL if they were not all captured.
static inline const uint8_t *walk_take(struct packet_walk *walk, uint32_t size)
{
	if (!walk_has(walk, size))
		return NULL;
	walk->at += size;
	return walk->data + walk->at - size;
}

// Skips the frame's first header.
uint32_t walk_link(struct packet_walk *walk, gale_link_layer link);

// Skips all that precedes an IP header. Returns ETHERTYPE_IP, ETHERTYPE_IPV6, NEXT_IP,
// NEXT_OTHER or NEXT_CUT.
uint32_t walk_to_ip(struct packet_walk *walk, uint32_t next);

// Skips the tunnel header at the transport offset of `packet`. Returns NEXT_OTHER if there is none.
uint32_t walk_tunnel(struct packet_walk *walk, const gale_packet *packet);
