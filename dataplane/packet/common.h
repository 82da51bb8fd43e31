// SPDX-License-Identifier: BSD-3-Clause
// The short way through the decoder. Traffic mixes tags and protocols beyond prediction, so it
// tells those apart without a branch. On the IP version, a branch measured faster.
#pragma once

#include <sys/param.h>

#include "dataplane/packet/decode.h"

enum { VXLAN_HEADER = 8 };

typedef uint8_t ip_vector __attribute__((vector_size(sizeof(gale_ip)), aligned(1), may_alias));

// Where the fixed header of an IP version keeps things.
struct ip_shape {
	// An address is (16 bytes of the header & mask) | prefix. Built from parts in memory, it
	// would stall the load that copies it.
	uint8_t mask[sizeof(gale_ip)], prefix[sizeof(gale_ip)];
	uint8_t plain_mask[8], plain[8]; // the first bytes, if it has no options and is no fragment
	uint8_t size, src_at, dst_at, proto_at, length_at;
	uint8_t uncounted; // by its length field
};

static const struct ip_shape ip_shapes[2] = {
	{ .mask = { [GALE_IP4_OFFSET] = 0xff, 0xff, 0xff, 0xff },
	  .prefix = GALE_IP4_PREFIX,
	  .plain_mask = { 0xff, [6] = 0x3f, 0xff },
	  .plain = { 0x45 },
	  .size = IPV4_HEADER,
	  .src_at = 12 - GALE_IP4_OFFSET,
	  .dst_at = 16 - GALE_IP4_OFFSET,
	  .proto_at = 9,
	  .length_at = 2 },
	{ .mask = { [0 ... sizeof(gale_ip) - 1] = 0xff },
	  .plain_mask = { 0xf0 },
	  .plain = { 0x60 },
	  .size = IPV6_HEADER,
	  .src_at = 8,
	  .dst_at = 24,
	  .proto_at = 6,
	  .length_at = 4,
	  .uncounted = IPV6_HEADER },
};

static inline void read_addresses(const struct ip_shape *shape, const uint8_t *ip,
				  struct flow_key *key)
{
	const ip_vector mask = *(const ip_vector *)shape->mask,
			prefix = *(const ip_vector *)shape->prefix;
	*(ip_vector *)&key->src = (*(const ip_vector *)(ip + shape->src_at) & mask) | prefix;
	*(ip_vector *)&key->dst = (*(const ip_vector *)(ip + shape->dst_at) & mask) | prefix;
}

// `captured` counts from the IP header, of which IPV4_HEADER bytes are known to be there.
static inline __attribute__((always_inline)) bool read_common(const struct ip_shape *shape,
							      const uint8_t *ip, size_t captured,
							      struct flow_key *key, uint32_t *bytes)
{
	static const bool is_common[256] = { [IPPROTO_TCP] = true, [IPPROTO_UDP] = true };
	const size_t ports_end = shape->size + PORTS_SIZE;
	const uint32_t length = load_be16(ip + shape->length_at) + shape->uncounted;
	const uint8_t proto = ip[shape->proto_at];
	if (__builtin_expect((load64(ip) & load64(shape->plain_mask)) != load64(shape->plain) ||
				     length < ports_end || captured < ports_end ||
				     !is_common[proto],
			     0))
		return false;
	const uint32_t ports = load_be32(ip + shape->size);
	read_addresses(shape, ip, key);
	key->sport = ports >> 16;
	key->dport = ports;
	key->proto = proto;
	*bytes = length;
	return true;
}

// For unfragmented TCP or UDP with no IP options, on Ethernet with at most one tag, it gives what
// decode_frame would, and returns the IP header. For anything else it returns NULL.
static inline __attribute__((always_inline)) const uint8_t *
decode_common(const struct frame *frame, struct flow_key *key, uint32_t *bytes)
{
	const uint8_t *data = frame->data;
	const size_t captured = frame->captured;
	if (__builtin_expect(frame->link != LINK_ETHERNET ||
				     captured < ETHER_HDR_LEN + VLAN_TAG + IPV4_HEADER,
			     0))
		return NULL;
	const size_t at =
		ETHER_HDR_LEN + VLAN_TAG * (size_t)(load16(data + 12) == htobe16(ETHERTYPE_VLAN));
	const uint8_t *ip = data + at;
	if (__builtin_expect(load16(ip - 2) == htobe16(ETHERTYPE_IP), 1))
		return read_common(&ip_shapes[0], ip, captured - at, key, bytes) ? ip : NULL;
	if (load16(ip - 2) == htobe16(ETHERTYPE_IPV6))
		return read_common(&ip_shapes[1], ip, captured - at, key, bytes) ? ip : NULL;
	return NULL;
}

// The same for the packet inside, if that at `ip`, of which `key` and `bytes` tell, is VXLAN.
static inline const uint8_t *decode_common_vxlan(const struct frame *frame, const uint8_t *ip,
						 struct flow_key *key, uint32_t *bytes)
{
	const uint32_t headers = ip_shapes[ip[0] >> 4 == 6].size + UDP_HEADER + VXLAN_HEADER;
	const uint32_t size = MIN(*bytes, frame->captured - (uint32_t)(ip - frame->data));
	if (key->dport != PORT_VXLAN || size < headers)
		return NULL;
	const struct frame inside = { .data = ip + headers,
				      .captured = size - headers,
				      .link = LINK_ETHERNET };
	return decode_common(&inside, key, bytes);
}

// What decode_common does, for all of a struct decoded.
static inline bool decode_common_fully(const struct frame *frame, struct decoded *packet)
{
	const uint8_t *ip = decode_common(frame, &packet->key, &packet->bytes);
	if (!ip)
		return false;
	packet->ip = ip - frame->data;
	packet->transport = packet->ip + ip_shapes[ip[0] >> 4 == 6].size;
	packet->end = MIN(frame->captured, packet->ip + packet->bytes);
	packet->tunnel = 0;
	packet->fragment = FRAGMENT_NONE;
	packet->version = ip[0] >> 4;
	packet->vlan = load_be16(ip - VLAN_TAG) & -(packet->ip > ETHER_HDR_LEN) & 0xfff;
	packet->ethertype = load_be16(ip - 2);
	return true;
}
