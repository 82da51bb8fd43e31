// SPDX-License-Identifier: BSD-3-Clause
// The link layers, and the headers between a frame's start and its IP packet.
#include <linux/if_ether.h>

#include "dataplane/packet/walk.h"

enum { ETHERTYPE_VNTAG = 0x8926, DEVICE_NETLINK = 824 };
enum { PPP_IPV4 = 0x21, PPP_IPV6 = 0x57, PPP_MPLS = 0x281, PPP_MPLS_MULTICAST = 0x283 };

const gale_link_info *gale_link_describe(gale_link_layer link)
{
	static const gale_link_info links[] = {
		[GALE_LINK_ETHERNET] = { "EN10MB", 1, ETHER_HDR_LEN },
		[GALE_LINK_RAW] = { "RAW", 101, 0 },
		[GALE_LINK_IPV4] = { "IPV4", 228, 0 },
		[GALE_LINK_IPV6] = { "IPV6", 229, 0 },
		[GALE_LINK_COOKED] = { "LINUX_SLL", 113, 16 },
		[GALE_LINK_COOKED2] = { "LINUX_SLL2", 276, 20 },
		[GALE_LINK_NULL] = { "NULL", 0, 4 },
		[GALE_LINK_LOOP] = { "LOOP", 108, 4 },
		[GALE_LINK_OTHER] = { "USER0", 147, 0 },
	};
	return &links[link];
}

gale_link_layer gale_link_of_type(uint32_t type)
{
	// Old files hold the number that their own system gave to raw IP.
	enum { RAW_ON_LINUX = 12, RAW_ON_OPENBSD = 14 };
	if (type == RAW_ON_LINUX || type == RAW_ON_OPENBSD)
		return GALE_LINK_RAW;
	gale_link_layer link = 0;
	while (link < GALE_LINK_OTHER && gale_link_describe(link)->type != type)
		link++;
	return link;
}

// Skips a header that ends in an EtherType, or in the length of an 802.3 frame.
static uint32_t typed_header(struct packet_walk *walk, uint32_t size)
{
	const uint8_t *header = walk_take(walk, size);
	if (!header)
		return NEXT_CUT;
	uint16_t type = gale_load_be16(header + size - 2);
	if (type < ETH_P_802_3_MIN)
		return NEXT_LLC;
	if (!walk->typed)
		walk->ethertype = type;
	return type;
}

static uint32_t vlan_tag(struct packet_walk *walk)
{
	if (!walk->tagged && !walk->typed && walk_has(walk, GALE_VLAN_TAG))
		walk->vlan = gale_load_be16(walk->data + walk->at) & 0xfff;
	walk->tagged = true;
	return typed_header(walk, GALE_VLAN_TAG);
}

// Only a SNAP header whose OUI is zero carries an EtherType.
static uint32_t llc(struct packet_walk *walk)
{
	if (!walk_has(walk, 8) || memcmp(walk->data + walk->at, "\xaa\xaa\x03\0\0\0", 6) != 0)
		return NEXT_OTHER;
	return typed_header(walk, 8);
}

// MPLS does not say what it carries, so that is guessed from the first four bits of the payload.
static uint32_t mpls(struct packet_walk *walk)
{
	const uint8_t *label;
	do {
		label = walk_take(walk, 4);
		if (!label || !walk_has(walk, 1))
			return NEXT_CUT;
	} while (!(label[2] & 1));
	unsigned version = walk->data[walk->at] >> 4;
	if (version == 4 || version == 6)
		return NEXT_IP;
	// Zero begins the control word of an Ethernet pseudowire.
	return version == 0 && walk_take(walk, 4) ? NEXT_ETHERNET : NEXT_OTHER;
}

static uint32_t ppp(struct packet_walk *walk)
{
	if (walk_has(walk, 2) && gale_load_be16(walk->data + walk->at) == 0xff03)
		walk->at += 2;
	if (!walk_has(walk, 2))
		return NEXT_CUT;
	// An odd first byte is a protocol number compressed to that byte.
	bool compressed = walk->data[walk->at] & 1;
	uint16_t protocol =
		compressed ? walk->data[walk->at] : gale_load_be16(walk->data + walk->at);
	walk->at += compressed ? 1 : 2;
	switch (protocol) {
	case PPP_IPV4:
		return ETHERTYPE_IP;
	case PPP_IPV6:
		return ETHERTYPE_IPV6;
	case PPP_MPLS:
	case PPP_MPLS_MULTICAST:
		return NEXT_MPLS;
	default:
		return NEXT_OTHER;
	}
}

static uint32_t cooked(struct packet_walk *walk, gale_link_layer link)
{
	const uint8_t *header = walk_take(walk, gale_link_describe(link)->header_size);
	if (!header)
		return NEXT_CUT;
	uint16_t device = gale_load_be16(header + (link == GALE_LINK_COOKED ? 2 : 8));
	uint16_t protocol = gale_load_be16(header + (link == GALE_LINK_COOKED ? 14 : 0));
	if (device == DEVICE_NETLINK)
		return NEXT_OTHER;
	if (protocol >= ETH_P_802_3_MIN)
		return walk->ethertype = protocol;
	if (protocol == ETH_P_ALL)
		return NEXT_ETHERNET;
	return protocol == ETH_P_802_2 ? NEXT_LLC : NEXT_OTHER;
}

// The header is an address family, in the byte order and numbering of the capturing system.
static uint32_t loopback(struct packet_walk *walk)
{
	const uint8_t *header = walk_take(walk, 4);
	if (!header)
		return NEXT_CUT;
	uint32_t family = GALE_LOAD(uint32_t, header);
	switch (family > UINT16_MAX ? __builtin_bswap32(family) : family) {
	case 2:
		return ETHERTYPE_IP;
	case 10: // Linux
	case 23: // Windows
	case 24: // NetBSD, OpenBSD
	case 28: // FreeBSD
	case 30: // macOS
		return ETHERTYPE_IPV6;
	default:
		return NEXT_OTHER;
	}
}

uint32_t walk_link(struct packet_walk *walk, gale_link_layer link)
{
	switch (link) {
	case GALE_LINK_ETHERNET:
		return typed_header(walk, ETHER_HDR_LEN);
	case GALE_LINK_RAW:
	case GALE_LINK_IPV4:
	case GALE_LINK_IPV6:
		return NEXT_IP;
	case GALE_LINK_COOKED:
	case GALE_LINK_COOKED2:
		return cooked(walk, link);
	case GALE_LINK_NULL:
	case GALE_LINK_LOOP:
		return loopback(walk);
	default:
		return NEXT_OTHER;
	}
}

uint32_t walk_to_ip(struct packet_walk *walk, uint32_t next)
{
	for (;;) {
		switch (next) {
		case ETHERTYPE_IP:
		case ETHERTYPE_IPV6:
		case NEXT_IP:
		case NEXT_CUT:
			return next;
		case ETH_P_8021Q:
		case ETH_P_8021AD:
		case ETH_P_QINQ1:
			next = vlan_tag(walk);
			break;
		case ETHERTYPE_VNTAG:
			next = typed_header(walk, 6);
			break;
		case NEXT_LLC:
			next = llc(walk);
			break;
		case ETH_P_8021AH:
			next = walk_take(walk, 4) ? NEXT_ETHERNET : NEXT_CUT;
			break;
		case NEXT_ETHERNET:
			walk->typed = true;
			next = typed_header(walk, ETHER_HDR_LEN);
			break;
		case ETH_P_MPLS_UC:
		case ETH_P_MPLS_MC:
			next = mpls(walk);
			break;
		case ETH_P_PPP_SES:
			next = walk_take(walk, 6) ? NEXT_PPP : NEXT_CUT;
			break;
		case NEXT_PPP:
			next = ppp(walk);
			break;
		default:
			return NEXT_OTHER;
		}
	}
}
