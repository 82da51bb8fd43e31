// SPDX-License-Identifier: BSD-3-Clause
// The decoder's fast path, for loops that see every frame. It takes unfragmented TCP or UDP with no
// IP options, on Ethernet with at most one VLAN tag, and gives what gale_decode would. It declines
// any other frame, which the caller then gives to gale_decode. Use gale_decode_key or
// gale_decode_common, at the end of this file; the rest is their implementation.
//
// Real traffic mixes tags and protocols unpredictably, so those are told apart without a branch.
// For the IP version, a branch measured faster.
#pragma once

#include <net/ethernet.h>
#include <sys/param.h>

#include <gale/packet.h>

#define GALE_ALWAYS_INLINE static inline __attribute__((always_inline))

enum { GALE_VLAN_TAG = 4, GALE_IPV4_HEADER = 20, GALE_IPV6_HEADER = 40 };
enum { GALE_PORTS_SIZE = 4, GALE_UDP_HEADER = 8, GALE_VXLAN_HEADER = 8 };
enum { GALE_UDP_VXLAN = 4789, GALE_UDP_VXLAN_LINUX = 8472 };

typedef uint8_t gale_ip_vector __attribute__((vector_size(sizeof(gale_ip)), aligned(1), may_alias));

// Where the fields are in the fixed header of IPv4 and of IPv6.
struct gale_ip_layout {
	// A gale_ip is (16 bytes of the header & mask) | prefix. If it were stored in parts, the
	// load that copies it next would stall on store forwarding.
	uint8_t mask[sizeof(gale_ip)], prefix[sizeof(gale_ip)];
	// The first bytes under this mask, for a packet with no options that is no fragment.
	uint8_t plain_mask[8], plain[8];
	uint8_t size, src_at, dst_at, proto_at, length_at;
	uint8_t uncounted; // header bytes that the length field leaves out
};

static const struct gale_ip_layout gale_ip_layouts[2] = {
	{ .mask = { [GALE_IP4_OFFSET] = 0xff, 0xff, 0xff, 0xff },
	  .prefix = GALE_IP4_PREFIX,
	  .plain_mask = { 0xff, [6] = 0x3f, 0xff },
	  .plain = { 0x45 },
	  .size = GALE_IPV4_HEADER,
	  .src_at = 12 - GALE_IP4_OFFSET,
	  .dst_at = 16 - GALE_IP4_OFFSET,
	  .proto_at = 9,
	  .length_at = 2 },
	{ .mask = { [0 ... sizeof(gale_ip) - 1] = 0xff },
	  .plain_mask = { 0xf0 },
	  .plain = { 0x60 },
	  .size = GALE_IPV6_HEADER,
	  .src_at = 8,
	  .dst_at = 24,
	  .proto_at = 6,
	  .length_at = 4,
	  .uncounted = GALE_IPV6_HEADER },
};

static inline void gale_read_addresses(const struct gale_ip_layout *layout, const uint8_t *ip,
				       gale_flow_key *key)
{
	const gale_ip_vector mask = *(const gale_ip_vector *)layout->mask,
			     prefix = *(const gale_ip_vector *)layout->prefix;
	*(gale_ip_vector *)&key->src =
		(*(const gale_ip_vector *)(ip + layout->src_at) & mask) | prefix;
	*(gale_ip_vector *)&key->dst =
		(*(const gale_ip_vector *)(ip + layout->dst_at) & mask) | prefix;
}

// The flag for a valid VNI is set, and no other but that for group policy.
static inline bool gale_has_vxlan_flags(const uint8_t *header)
{
	return (header[0] & 0x7f) == 0x08;
}

// `captured` counts from the IP header, and is enough for the ports of IPv4.
GALE_ALWAYS_INLINE bool gale_read_common(const struct gale_ip_layout *layout, const uint8_t *ip,
					 size_t captured, gale_flow_key *key, uint32_t *bytes)
{
	static const bool is_common[256] = { [IPPROTO_TCP] = true, [IPPROTO_UDP] = true };
	const size_t ports_end = layout->size + GALE_PORTS_SIZE;
	const uint32_t length = gale_load_be16(ip + layout->length_at) + layout->uncounted;
	const uint8_t proto = ip[layout->proto_at];
	if (__builtin_expect((GALE_LOAD(uint64_t, ip) & GALE_LOAD(uint64_t, layout->plain_mask)) !=
				     GALE_LOAD(uint64_t, layout->plain),
			     0))
		return false;
	if (__builtin_expect(!is_common[proto] || length < ports_end ||
				     (layout->size > GALE_IPV4_HEADER && captured < ports_end),
			     0))
		return false;
	// On a little-endian CPU, this rotation gives both ports in the order of the key.
	const uint32_t swapped = gale_load_be32(ip + layout->size);
	const uint32_t ports = swapped >> 16 | swapped << 16;
	gale_read_addresses(layout, ip, key);
	memcpy((char *)key + offsetof(gale_flow_key, sport), &ports, sizeof ports);
	key->proto = proto;
	*bytes = length;
	return true;
}

GALE_ALWAYS_INLINE const uint8_t *gale_read_outer(const gale_frame *frame, gale_flow_key *key,
						  uint32_t *bytes)
{
	const uint8_t *data = frame->data;
	const size_t captured = frame->captured;
	if (__builtin_expect(frame->link != GALE_LINK_ETHERNET ||
				     captured < ETHER_HDR_LEN + GALE_VLAN_TAG + GALE_IPV4_HEADER +
							GALE_PORTS_SIZE,
			     0))
		return NULL;
	const size_t at = ETHER_HDR_LEN + GALE_VLAN_TAG * (size_t)(GALE_LOAD(uint16_t, data + 12) ==
								   htons(ETHERTYPE_VLAN));
	const uint8_t *ip = data + at;
	if (__builtin_expect(GALE_LOAD(uint16_t, ip - 2) == htons(ETHERTYPE_IP), 1))
		return gale_read_common(&gale_ip_layouts[0], ip, captured - at, key, bytes) ? ip
											    : NULL;
	if (GALE_LOAD(uint16_t, ip - 2) == htons(ETHERTYPE_IPV6))
		return gale_read_common(&gale_ip_layouts[1], ip, captured - at, key, bytes) ? ip
											    : NULL;
	return NULL;
}

static inline bool gale_has_udp_port(const uint64_t *ports, uint16_t port)
{
	return ports[port / 64] >> port % 64 & 1;
}

// Replaces the key and length of the VXLAN packet at `ip` with those of the packet inside.
static inline const uint8_t *gale_read_vxlan(const gale_frame *frame, const gale_tunnels *tunnels,
					     const uint8_t *ip, gale_flow_key *key, uint32_t *bytes)
{
	const uint32_t headers =
		gale_ip_layouts[ip[0] >> 4 == 6].size + GALE_UDP_HEADER + GALE_VXLAN_HEADER;
	const uint32_t size = MIN(*bytes, frame->captured - (uint32_t)(ip - frame->data));
	if ((key->dport != GALE_UDP_VXLAN && key->dport != GALE_UDP_VXLAN_LINUX &&
	     !gale_has_udp_port(tunnels->vxlan, key->dport)) ||
	    size < headers || !gale_has_vxlan_flags(ip + headers - GALE_VXLAN_HEADER))
		return NULL;
	const gale_frame inside = { .data = ip + headers,
				    .captured = size - headers,
				    .link = GALE_LINK_ETHERNET };
	return gale_read_outer(&inside, key, bytes);
}

// The ports are tested first, because a branch on TCP against UDP is often mispredicted.
static inline bool gale_may_be_tunnel(const gale_tunnels *tunnels, const gale_flow_key *key)
{
	return __builtin_expect(gale_has_udp_port(tunnels->any, key->dport) ||
					gale_has_udp_port(tunnels->any, key->sport),
				0) &&
	       key->proto == IPPROTO_UDP;
}

// Finds only the packet's key and length, inside tunnels unless `tunnels` is NULL. Returns its IP
// header, or NULL if it declines the frame.
GALE_ALWAYS_INLINE const uint8_t *gale_decode_key_through(const gale_frame *frame,
							  const gale_tunnels *tunnels,
							  gale_flow_key *key, uint32_t *bytes)
{
	const uint8_t *ip = gale_read_outer(frame, key, bytes);
	while (tunnels && ip && gale_may_be_tunnel(tunnels, key))
		ip = gale_read_vxlan(frame, tunnels, ip, key, bytes);
	return ip;
}

GALE_ALWAYS_INLINE const uint8_t *gale_decode_key(const gale_frame *frame, bool inner,
						  gale_flow_key *key, uint32_t *bytes)
{
	return gale_decode_key_through(frame, inner ? gale_known_tunnels : NULL, key, bytes);
}

// Fills the whole gale_packet. Returns false if it declines the frame.
static inline bool gale_decode_common_through(const gale_frame *frame, const gale_tunnels *tunnels,
					      gale_packet *packet)
{
	const uint8_t *ip = gale_read_outer(frame, &packet->key, &packet->bytes);
	if (!ip || (tunnels && gale_may_be_tunnel(tunnels, &packet->key)))
		return false;
	packet->ip = ip - frame->data;
	packet->transport = packet->ip + gale_ip_layouts[ip[0] >> 4 == 6].size;
	packet->end = MIN(frame->captured, packet->ip + packet->bytes);
	packet->tunnel = packet->undecoded = 0;
	packet->fragment = GALE_UNFRAGMENTED;
	packet->split = GALE_UNSPLIT;
	packet->version = ip[0] >> 4;
	packet->vlan = gale_load_be16(ip - GALE_VLAN_TAG) & -(packet->ip > ETHER_HDR_LEN) & 0xfff;
	packet->ethertype = gale_load_be16(ip - 2);
	return true;
}

static inline bool gale_decode_common(const gale_frame *frame, bool inner, gale_packet *packet)
{
	return gale_decode_common_through(frame, inner ? gale_known_tunnels : NULL, packet);
}
