// SPDX-License-Identifier: BSD-3-Clause
// Finds the IP packet that counts in a frame, by the rules of docs/flows.md. Nothing beyond the
// captured bytes is read.
#pragma once

#include <net/ethernet.h>
#include <netinet/in.h>

#include <gale/schema.h>

#include "dataplane/packet/bytes.h"
#include "dataplane/packet/frame.h"

enum { IPV4_HEADER = 20, IPV6_HEADER = 40, VLAN_TAG = 4, UDP_HEADER = 8, PORTS_SIZE = 4 };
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

enum { PORT_GTP_U = 2152, PORT_VXLAN = 4789, PORT_GENEVE = 6081 };

static inline bool is_tunnel_port(uint16_t port)
{
	return port == PORT_GTP_U || port == PORT_VXLAN || port == PORT_GENEVE;
}

// Of TCP or UDP. The ports come first, since the protocol is beyond prediction.
static inline bool may_be_tunnel(const struct flow_key *key)
{
	return (is_tunnel_port(key->dport) || is_tunnel_port(key->sport)) &&
	       key->proto == IPPROTO_UDP;
}
