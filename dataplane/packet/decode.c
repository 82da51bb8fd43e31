// SPDX-License-Identifier: BSD-3-Clause
// Decodes IPv4, IPv6 and the start of their transport headers.
#include <limits.h>

#include "dataplane/packet/walk.h"

enum { IPV4_MORE_FRAGMENTS = 0x2000, IPV4_FRAGMENT_OFFSET = 0x1fff };
enum { IPV6_FRAGMENT_HEADER = 8, IPV6_FRAGMENT_OFFSET = 0xfff8 };
enum { TCP_HEADER = 20, SCTP_HEADER = 12, ICMP_HEADER = 8 };

// Ends the walk where the packet does, since a frame's padding is no part of it. A length of 0
// comes from segmentation offload, or a jumbogram: the packet then fills the frame.
static void measure(struct packet_walk *walk, gale_packet *packet, uint32_t length, uint32_t wire)
{
	packet->bytes = length ? length : MAX(wire, walk->end) - walk->at;
	if (walk_has(walk, packet->bytes))
		walk->end = walk->at + packet->bytes;
}

static bool ipv4(struct packet_walk *walk, gale_packet *packet, uint32_t wire)
{
	const uint8_t *ip = walk->data + walk->at;
	uint32_t size = 4 * (ip[0] & 0xf);
	if (size < GALE_IPV4_HEADER || !walk_has(walk, size))
		return false;
	measure(walk, packet, gale_load_be16(ip + 2), wire);
	if (!walk_take(walk, size))
		return false;
	gale_read_addresses(&gale_ip_layouts[0], ip, &packet->key);
	packet->key.proto = ip[9];
	packet->fragment_id = gale_load_be16(ip + 4);
	uint16_t place = gale_load_be16(ip + 6);
	packet->fragment_offset = 8 * (place & IPV4_FRAGMENT_OFFSET);
	packet->more_fragments = place & IPV4_MORE_FRAGMENTS;
	if (packet->fragment_offset)
		packet->fragment = GALE_LATER_FRAGMENT;
	else if (place & IPV4_MORE_FRAGMENTS)
		packet->fragment = GALE_FIRST_FRAGMENT;
	return true;
}

static void ipv6_extensions(struct packet_walk *walk, gale_packet *packet)
{
	while (is_ipv6_extension(packet->key.proto) && packet->fragment != GALE_LATER_FRAGMENT) {
		const uint8_t *header = walk->data + walk->at;
		bool fragments = packet->key.proto == IPPROTO_FRAGMENT;
		if (!walk_has(walk, fragments ? IPV6_FRAGMENT_HEADER : 2))
			return;
		packet->key.proto = header[0];
		if (!walk_take(walk, fragments ? IPV6_FRAGMENT_HEADER : 8 + 8 * header[1])) {
			walk->at = walk->end;
		} else if (fragments) {
			packet->fragment_offset = gale_load_be16(header + 2) & IPV6_FRAGMENT_OFFSET;
			packet->more_fragments = header[3] & 1;
			packet->fragment =
				packet->fragment_offset ? GALE_LATER_FRAGMENT : GALE_FIRST_FRAGMENT;
			packet->fragment_id = gale_load_be32(header + 4);
		}
	}
}

static bool ipv6(struct packet_walk *walk, gale_packet *packet, uint32_t wire)
{
	const uint8_t *ip = walk->data + walk->at;
	if (!walk_has(walk, GALE_IPV6_HEADER))
		return false;
	uint32_t payload = gale_load_be16(ip + 4);
	measure(walk, packet, payload || ip[6] == IPPROTO_NONE ? payload + GALE_IPV6_HEADER : 0,
		wire);
	walk->at += GALE_IPV6_HEADER;
	gale_read_addresses(&gale_ip_layouts[1], ip, &packet->key);
	packet->key.proto = ip[6];
	ipv6_extensions(walk, packet);
	return true;
}

static gale_frame_class stop(gale_packet *packet, uint32_t cause)
{
	packet->undecoded = cause;
	return cause == NEXT_CUT || cause == NEXT_INVALID || cause == NEXT_BAD_FCS
		       ? GALE_FRAME_MALFORMED
		       : GALE_FRAME_NON_IP;
}

// Leaves the walk at the transport header.
GALE_ALWAYS_INLINE gale_frame_class next_packet(struct packet_walk *walk, uint32_t next,
						uint32_t wire, gale_packet *packet)
{
	if (!next_is_ip(next) && !next_is_ip(next = walk_to_ip(walk, next)))
		return stop(packet, next);
	if (!walk_has(walk, GALE_IPV4_HEADER))
		return stop(packet, NEXT_CUT);
	packet->ip = walk->at;
	packet->version = walk->data[walk->at] >> 4;
	packet->fragment = GALE_UNFRAGMENTED;
	packet->tunnel = walk->tunnel;
	if (!(packet->version == 4 && next != ETHERTYPE_IPV6 && ipv4(walk, packet, wire)) &&
	    !(packet->version == 6 && next != ETHERTYPE_IP && ipv6(walk, packet, wire)))
		return stop(packet, NEXT_INVALID);
	packet->transport = walk->at;
	packet->end = walk->end;
	packet->key.sport = packet->key.dport = 0;
	if (gale_proto_has_ports(packet->key.proto) && packet->fragment != GALE_LATER_FRAGMENT &&
	    walk_has(walk, GALE_PORTS_SIZE)) {
		packet->key.sport = gale_load_be16(walk->data + walk->at);
		packet->key.dport = gale_load_be16(walk->data + walk->at + 2);
	}
	return GALE_FRAME_IP;
}

// Each inner packet overwrites the outer one, because saving a copy would stall on store
// forwarding. In the rare case that an inner packet is malformed, the frame is decoded again with
// one tunnel fewer.
static void enter_tunnels(struct packet_walk *walk, const gale_frame *frame,
			  const gale_tunnels *tunnels, unsigned depth, gale_packet *packet)
{
	for (unsigned passed = 0; passed < depth; passed++) {
		const bool fragment = packet->fragment == GALE_FIRST_FRAGMENT;
		const uint32_t next = walk_tunnel(walk, tunnels, packet);
		if (next == NEXT_NOTHING)
			return;
		if (next == NEXT_LATER_PART) {
			packet->split = GALE_LATER_PART;
			return;
		}
		const gale_frame_class found = next_packet(walk, next, frame->wire, packet);
		if (found == GALE_FRAME_IP) {
			if (fragment || walk->first_part)
				packet->split = GALE_IN_FIRST_FRAGMENT;
			continue;
		}
		const uint32_t cause = packet->undecoded;
		if (found == GALE_FRAME_MALFORMED)
			gale_decode_through(frame, tunnels, passed, packet);
		packet->undecoded = undecoded_in_tunnel(cause, walk->tunnel_kind);
		return;
	}
}

gale_frame_class gale_decode_through(const gale_frame *frame, const gale_tunnels *tunnels,
				     unsigned depth, gale_packet *packet)
{
	struct packet_walk walk = { .data = frame->data,
				    .end = frame->captured,
				    .wire_end = frame->wire };
	packet->undecoded = 0;
	packet->split = GALE_UNSPLIT;
	// Ethernet is so common that it is spared the table's indirect call.
	const uint32_t next = frame->link == GALE_LINK_ETHERNET
				      ? walk_run(&walk, ETHER_HDR_LEN, step_typed)
				      : walk_link(&walk, frame->link);
	const gale_frame_class found = next_packet(&walk, next, frame->wire, packet);
	packet->vlan = walk.vlan;
	packet->ethertype = walk.ethertype;
	if (found != GALE_FRAME_IP)
		return found;
	if (!packet->ethertype)
		packet->ethertype = packet->version == 4 ? ETHERTYPE_IP : ETHERTYPE_IPV6;
	enter_tunnels(&walk, frame, tunnels, depth, packet);
	if (walk.aggregate)
		packet->undecoded = NEXT_WLAN_AGGREGATE;
	return GALE_FRAME_IP;
}

gale_frame_class gale_decode(const gale_frame *frame, bool inner, gale_packet *packet)
{
	return gale_decode_through(frame, gale_known_tunnels, inner ? UINT_MAX : 0, packet);
}

static inline uint32_t transport_size(const gale_frame *frame, const gale_packet *packet)
{
	enum { TCP_SIZE_AT = 12 };
	const uint32_t size_at = packet->transport + TCP_SIZE_AT;
	if (packet->fragment == GALE_LATER_FRAGMENT)
		return 0;
	switch (packet->key.proto) {
	case IPPROTO_TCP:
		return size_at < packet->end ? MAX(4U * (frame->data[size_at] >> 4), TCP_HEADER)
					     : TCP_HEADER;
	case IPPROTO_UDP:
		return GALE_UDP_HEADER;
	case IPPROTO_SCTP:
		return SCTP_HEADER;
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return ICMP_HEADER;
	default:
		return 0;
	}
}

uint32_t gale_packet_transport_size(const gale_frame *frame, const gale_packet *packet)
{
	return transport_size(frame, packet);
}

gale_bytes gale_packet_payload(const gale_frame *frame, const gale_packet *packet)
{
	const uint32_t start = MIN(packet->transport + transport_size(frame, packet), packet->end);
	return (gale_bytes){ frame->data + start, packet->end - start };
}
