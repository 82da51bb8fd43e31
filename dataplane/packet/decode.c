// SPDX-License-Identifier: BSD-3-Clause
// IPv4, IPv6 and the start of what they carry.
#include <limits.h>
#include <sys/param.h>

#include "dataplane/packet/common.h"
#include "dataplane/packet/layer.h"

enum { IPV6_FRAGMENT_HEADER = 8, IPV6_FRAGMENT_OFFSET = 0xfff8 };
enum { TCP_HEADER = 20, SCTP_HEADER = 12, ICMP_HEADER = 8 };

// Ends the walk where the packet does, since a frame's padding is no part of it. A length of 0
// comes from segmentation offload, or a jumbogram: the packet then fills the frame.
static void measure(struct walk *walk, struct decoded *packet, uint32_t length, uint32_t wire)
{
	packet->bytes = length ? length : MAX(wire, walk->end) - walk->at;
	if (walk_has(walk, packet->bytes))
		walk->end = walk->at + packet->bytes;
}

static bool ipv4(struct walk *walk, struct decoded *packet, uint32_t wire)
{
	const uint8_t *ip = walk->data + walk->at;
	uint32_t size = 4 * (ip[0] & 0xf);
	if (size < IPV4_HEADER || !walk_has(walk, size))
		return false;
	measure(walk, packet, load_be16(ip + 2), wire);
	if (!walk_take(walk, size))
		return false;
	read_addresses(&ip_shapes[0], ip, &packet->key);
	packet->key.proto = ip[9];
	packet->fragment_id = load_be16(ip + 4);
	uint16_t place = load_be16(ip + 6);
	if (place & IPV4_FRAGMENT_OFFSET)
		packet->fragment = FRAGMENT_LATER;
	else if (place & IPV4_MORE_FRAGMENTS)
		packet->fragment = FRAGMENT_FIRST;
	return true;
}

static bool is_extension(uint8_t proto)
{
	return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_FRAGMENT ||
	       proto == IPPROTO_DSTOPTS;
}

static void ipv6_extensions(struct walk *walk, struct decoded *packet)
{
	while (is_extension(packet->key.proto) && packet->fragment != FRAGMENT_LATER) {
		const uint8_t *header = walk->data + walk->at;
		bool fragments = packet->key.proto == IPPROTO_FRAGMENT;
		if (!walk_has(walk, fragments ? IPV6_FRAGMENT_HEADER : 2))
			return;
		packet->key.proto = header[0];
		if (!walk_take(walk, fragments ? IPV6_FRAGMENT_HEADER : 8 + 8 * header[1])) {
			walk->at = walk->end;
		} else if (fragments) {
			bool later = load_be16(header + 2) & IPV6_FRAGMENT_OFFSET;
			packet->fragment = later ? FRAGMENT_LATER : FRAGMENT_FIRST;
			packet->fragment_id = load_be32(header + 4);
		}
	}
}

static bool ipv6(struct walk *walk, struct decoded *packet, uint32_t wire)
{
	const uint8_t *ip = walk->data + walk->at;
	if (!walk_has(walk, IPV6_HEADER))
		return false;
	uint32_t payload = load_be16(ip + 4);
	measure(walk, packet, payload || ip[6] == IPPROTO_NONE ? payload + IPV6_HEADER : 0, wire);
	walk->at += IPV6_HEADER;
	read_addresses(&ip_shapes[1], ip, &packet->key);
	packet->key.proto = ip[6];
	ipv6_extensions(walk, packet);
	return true;
}

// Leaves the walk at the transport header.
static inline __attribute__((always_inline)) enum verdict
next_packet(struct walk *walk, uint32_t next, uint32_t wire, struct decoded *packet)
{
	if (next != ETHERTYPE_IP)
		next = walk_to_ip(walk, next);
	if (next == NEXT_OTHER)
		return VERDICT_NON_IP;
	if (next == NEXT_CUT || !walk_has(walk, IPV4_HEADER))
		return VERDICT_MALFORMED;
	packet->ip = walk->at;
	packet->version = walk->data[walk->at] >> 4;
	packet->fragment = FRAGMENT_NONE;
	packet->tunnel = walk->tunnel;
	if (!(packet->version == 4 && next != ETHERTYPE_IPV6 && ipv4(walk, packet, wire)) &&
	    !(packet->version == 6 && next != ETHERTYPE_IP && ipv6(walk, packet, wire)))
		return VERDICT_MALFORMED;
	packet->transport = walk->at;
	packet->end = walk->end;
	packet->key.sport = packet->key.dport = 0;
	if (proto_has_ports(packet->key.proto) && packet->fragment != FRAGMENT_LATER &&
	    walk_has(walk, PORTS_SIZE)) {
		packet->key.sport = load_be16(walk->data + walk->at);
		packet->key.dport = load_be16(walk->data + walk->at + 2);
	}
	return VERDICT_IP;
}

// Goes through at most so many tunnels. Each packet is written over the one around it, since a copy
// would wait for the stores that made it; in the rare case that it is malformed, the walk is
// redone.
static enum verdict decode_through(const struct frame *frame, unsigned tunnels,
				   struct decoded *packet)
{
	struct walk walk = { .data = frame->data, .end = frame->captured };
	enum verdict verdict =
		next_packet(&walk, walk_link(&walk, frame->link), frame->wire, packet);
	packet->vlan = walk.vlan;
	packet->ethertype = walk.ethertype;
	if (verdict != VERDICT_IP)
		return verdict;
	if (!packet->ethertype)
		packet->ethertype = packet->version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6;
	for (unsigned passed = 0; passed < tunnels && verdict == VERDICT_IP; passed++) {
		const uint32_t next = walk_tunnel(&walk, packet);
		if (next == NEXT_OTHER)
			break;
		verdict = next_packet(&walk, next, frame->wire, packet);
		if (verdict == VERDICT_MALFORMED)
			return decode_through(frame, passed, packet);
	}
	return VERDICT_IP;
}

enum verdict decode_frame(const struct frame *frame, bool inner, struct decoded *packet)
{
	return decode_through(frame, inner ? UINT_MAX : 0, packet);
}

static uint32_t transport_size(uint8_t proto, const uint8_t *header, uint32_t captured)
{
	switch (proto) {
	case IPPROTO_TCP:
		return captured < TCP_HEADER ? captured : MAX(4U * (header[12] >> 4), TCP_HEADER);
	case IPPROTO_UDP:
		return UDP_HEADER;
	case IPPROTO_SCTP:
		return SCTP_HEADER;
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return ICMP_HEADER;
	default:
		return 0;
	}
}

gale_bytes decode_payload(const struct frame *frame, const struct decoded *packet)
{
	const uint8_t *header = frame->data + packet->transport;
	uint32_t captured = packet->end - packet->transport, size = 0;
	if (packet->fragment != FRAGMENT_LATER)
		size = MIN(captured, transport_size(packet->key.proto, header, captured));
	return (gale_bytes){ header + size, captured - size };
}
