// SPDX-License-Identifier: BSD-3-Clause
// Finds the IP packet that counts in a frame, by the rules of docs/flows.md. Nothing beyond the
// captured bytes is read.
#pragma once

#include <net/ethernet.h>
#include <netinet/in.h>

#include <gale/schema.h>

#include "dataplane/packet/bytes.h"
#include "dataplane/packet/frame.h"

enum { IPV4_HEADER = 20, IPV6_HEADER = 40, VLAN_TAG = 4, UDP_HEADER = 8 };
enum { IPV4_MORE_FRAGMENTS = 0x2000, IPV4_FRAGMENT_OFFSET = 0x1fff };

struct flow_key {
	gale_ip src, dst;
	uint16_t sport, dport;
	uint8_t proto;
};

enum verdict { VERDICT_IP, VERDICT_NON_IP, VERDICT_MALFORMED };
enum fragment { FRAGMENT_NONE, FRAGMENT_FIRST, FRAGMENT_LATER };

// Places are offsets in the frame, with ip <= transport <= end <= captured.
struct decoded {
	struct flow_key key; // a later fragment's ports are 0
	uint32_t bytes;
	uint32_t ip, transport, end;
	uint32_t fragment_id;
	uint32_t tunnel; // VNI, TEID, GRE key or ERSPAN session of the last tunnel entered
	uint8_t fragment; // enum fragment
	uint8_t version;
	// These two are of the frame itself, and are set whatever the verdict.
	uint16_t vlan; // of the outermost tag
	uint16_t ethertype; // behind any tags
};

// With `inner`, it goes through tunnels to the innermost whole IP header.
enum verdict decode_frame(const struct frame *frame, bool inner, struct decoded *packet);

// What follows the TCP, UDP, SCTP or ICMP header; of anything else, what follows the IP headers.
gale_bytes decode_payload(const struct frame *frame, const struct decoded *packet);

static inline bool proto_has_ports(uint8_t proto)
{
	return (proto == IPPROTO_TCP) | (proto == IPPROTO_UDP) | (proto == IPPROTO_SCTP);
}

// The short way for what most traffic is: unfragmented TCP or UDP, with no IP options, on Ethernet
// with at most one tag. It gives what decode_frame would and returns the IP header, or returns
// NULL, having perhaps overwritten the key.
static inline const uint8_t *decode_common(const struct frame *frame, struct flow_key *key,
					   uint32_t *bytes)
{
	enum { PORTS = 4, LEAST = ETHER_HDR_LEN + VLAN_TAG + IPV4_HEADER + PORTS };
	if (__builtin_expect(frame->link != LINK_ETHERNET || frame->captured < LEAST, 0))
		return NULL;
	// Arithmetic, since a trunk mixes tagged and untagged frames beyond prediction.
	size_t at = ETHER_HDR_LEN +
		    VLAN_TAG * (size_t)(load16(frame->data + 12) == htobe16(ETHERTYPE_VLAN));
	const uint8_t *ip = frame->data + at, *ports;
	uint16_t type = load16(ip - 2);
	if (__builtin_expect(type == htobe16(ETHERTYPE_IP), 1)) {
		*bytes = load_be16(ip + 2);
		if (ip[0] != 0x45 || *bytes < IPV4_HEADER + PORTS ||
		    load16(ip + 6) & htobe16(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))
			return NULL;
		key->src = gale_ip4(ip + 12);
		key->dst = gale_ip4(ip + 16);
		key->proto = ip[9];
		ports = ip + IPV4_HEADER;
	} else {
		*bytes = load_be16(ip + 4) + IPV6_HEADER;
		if (type != htobe16(ETHERTYPE_IPV6) || ip[0] >> 4 != 6 ||
		    *bytes < IPV6_HEADER + PORTS || frame->captured < at + IPV6_HEADER + PORTS)
			return NULL;
		memcpy(&key->src, ip + 8, sizeof key->src);
		memcpy(&key->dst, ip + 24, sizeof key->dst);
		key->proto = ip[6];
		ports = ip + IPV6_HEADER;
	}
	key->sport = load_be16(ports);
	key->dport = load_be16(ports + 2);
	// One test for both, for the same reason.
	const uint64_t common = 1 << IPPROTO_TCP | 1 << IPPROTO_UDP;
	return key->proto < 64 && common >> key->proto & 1 ? ip : NULL;
}
