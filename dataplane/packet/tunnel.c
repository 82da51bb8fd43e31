// SPDX-License-Identifier: BSD-3-Clause
// The headers between an IP packet and another inside it.
#include <linux/if_ether.h>

#include "dataplane/packet/walk.h"

enum {
	GRE_CHECKSUM = 0x8000,
	GRE_ROUTING = 0x4000,
	GRE_KEY = 0x2000,
	GRE_SEQUENCE = 0x1000,
	GRE_ACKNOWLEDGEMENT = 0x80, // PPTP's version 1 only
	GRE_VERSION = 7,
};
enum { GRE_WCCP = 0x883e };
enum { GTP_VERSION_1 = 0x30, GTP_EXTENSION = 4, GTP_OPTIONS = 7, GTP_DATA = 255 };

// ERSPAN types II and III, whose version fields are 1 and 2.
static uint32_t erspan(struct packet_walk *walk)
{
	const uint8_t *header = walk_take(walk, 8);
	if (!header)
		return NEXT_CUT;
	walk->tunnel = gale_load_be16(header + 2) & 0x3ff;
	if (header[0] >> 4 != 2)
		return header[0] >> 4 == 1 ? NEXT_ETHERNET : NEXT_OTHER;
	const uint8_t *rest = walk_take(walk, 4);
	// The last bit says that a platform-specific subheader follows.
	if (!rest || (rest[3] & 1 && !walk_take(walk, 8)))
		return NEXT_CUT;
	unsigned frame_type = rest[2] >> 2 & 0x1f;
	return frame_type == 2 ? NEXT_IP : NEXT_ETHERNET;
}

static uint32_t gre(struct packet_walk *walk)
{
	const uint8_t *header = walk_take(walk, 4);
	if (!header)
		return NEXT_CUT;
	uint16_t flags = gale_load_be16(header), type = gale_load_be16(header + 2);
	if (flags & GRE_ROUTING || (flags & GRE_VERSION) > 1)
		return NEXT_OTHER;
	uint32_t key_at = flags & GRE_CHECKSUM ? 4 : 0;
	uint32_t size = key_at + (flags & GRE_KEY ? 4 : 0) + (flags & GRE_SEQUENCE ? 4 : 0) +
			(flags & GRE_VERSION && flags & GRE_ACKNOWLEDGEMENT ? 4 : 0);
	const uint8_t *options = walk_take(walk, size);
	if (!options)
		return NEXT_CUT;
	if (flags & GRE_KEY)
		walk->tunnel = gale_load_be32(options + key_at);
	// ERSPAN type I has neither a sequence number nor a header.
	if (type == ETH_P_ERSPAN && !(flags & GRE_SEQUENCE))
		return NEXT_ETHERNET;
	// Version 2 of WCCP puts a word before the IPv4 header.
	if (type == GRE_WCCP && walk_has(walk, 4)) {
		walk->at += walk->data[walk->at] >> 4 == 4 ? 0 : 4;
		return ETHERTYPE_IP;
	}
	return type == ETH_P_ERSPAN || type == ETH_P_ERSPAN2 ? erspan(walk) : type;
}

static uint32_t vxlan(struct packet_walk *walk)
{
	const uint8_t *header = walk_take(walk, 8);
	if (!header)
		return NEXT_CUT;
	walk->tunnel = gale_load_be32(header + 4) >> 8;
	return NEXT_ETHERNET;
}

static uint32_t geneve(struct packet_walk *walk)
{
	const uint8_t *header = walk_take(walk, 8);
	if (!header || !walk_take(walk, 4 * (header[0] & 0x3f)))
		return NEXT_CUT;
	walk->tunnel = gale_load_be32(header + 4) >> 8;
	return gale_load_be16(header + 2);
}

static uint32_t gtp(struct packet_walk *walk)
{
	const uint8_t *header = walk_take(walk, 8);
	if (!header || (header[0] & 0xf0) != GTP_VERSION_1 || header[1] != GTP_DATA)
		return NEXT_OTHER;
	walk->tunnel = gale_load_be32(header + 4);
	if (header[0] & GTP_OPTIONS && !walk_take(walk, 4))
		return NEXT_CUT;
	// An extension starts with its length in words, and ends with the next one's type.
	while (header[0] & GTP_EXTENSION && walk->data[walk->at - 1]) {
		uint32_t words = walk_has(walk, 1) ? walk->data[walk->at] : 0;
		if (!words || !walk_take(walk, 4 * words))
			return NEXT_CUT;
	}
	return NEXT_IP;
}

static uint32_t by_port(struct packet_walk *walk, uint16_t port)
{
	switch (port) {
	case GALE_UDP_GTP_U:
		return gtp(walk);
	case GALE_UDP_VXLAN:
		return vxlan(walk);
	case GALE_UDP_GENEVE:
		return geneve(walk);
	default:
		return NEXT_OTHER;
	}
}

static uint32_t udp(struct packet_walk *walk, const gale_flow_key *key)
{
	if (!walk_take(walk, GALE_UDP_HEADER))
		return NEXT_CUT;
	uint32_t payload = walk->at, next = by_port(walk, key->dport);
	return walk->at == payload ? by_port(walk, key->sport) : next;
}

uint32_t walk_tunnel(struct packet_walk *walk, const gale_packet *packet)
{
	if (packet->fragment == GALE_LATER_FRAGMENT)
		return NEXT_OTHER;
	switch (packet->key.proto) {
	case IPPROTO_IPIP:
	case IPPROTO_IPV6:
		return NEXT_IP;
	case IPPROTO_GRE:
		return gre(walk);
	case IPPROTO_UDP:
		return udp(walk, &packet->key);
	default:
		return NEXT_OTHER;
	}
}
