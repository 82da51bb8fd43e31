// SPDX-License-Identifier: BSD-3-Clause
// Frames, and the IP packets in them (docs/reference/packets-api.md). A frame may come from a
// capture (gale/capture.h), from a port (gale/port.h) or from any other bytes, such as the header
// in an sFlow sample. Any thread may call these functions, and none reads beyond the captured
// bytes.
#pragma once

#include <netinet/in.h>

#include <gale/schema.h>

typedef enum __attribute__((packed)) {
	GALE_LINK_ETHERNET,
	GALE_LINK_RAW, // IP of either version, with no link header
	GALE_LINK_IPV4,
	GALE_LINK_IPV6,
	GALE_LINK_COOKED, // Linux's SLL
	GALE_LINK_COOKED2,
	GALE_LINK_NULL, // BSD's loopback
	GALE_LINK_LOOP,
	GALE_LINK_NFLOG, // from here on, a header may vary in size
	GALE_LINK_PFLOG,
	GALE_LINK_ENC, // BSD's IPsec interface
	GALE_LINK_IPNET, // Solaris
	GALE_LINK_PPP,
	GALE_LINK_PPP_SERIAL,
	GALE_LINK_PPP_DIRECTED,
	GALE_LINK_PPPOE,
	GALE_LINK_CISCO_HDLC,
	GALE_LINK_FRAME_RELAY,
	GALE_LINK_DSA, // Ethernet with a switch's tag, as are the next three
	GALE_LINK_EDSA,
	GALE_LINK_BROADCOM,
	GALE_LINK_BROADCOM_PREPENDED,
	GALE_LINK_ARCNET,
	GALE_LINK_FDDI,
	GALE_LINK_INFINIBAND,
	GALE_LINK_WLAN, // 802.11; the next three put a radio header before it
	GALE_LINK_RADIOTAP,
	GALE_LINK_PRISM,
	GALE_LINK_AVS,
	GALE_LINK_JUNIPER_ETHERNET,
	GALE_LINK_JUNIPER_PPP,
	GALE_LINK_JUNIPER_HDLC,
	GALE_LINK_PPI, // this and the next two wrap a frame of another link layer
	GALE_LINK_PKTAP,
	GALE_LINK_ERF,
	GALE_LINK_OTHER, // any link layer that Gale cannot decode
} gale_link_layer;

typedef struct {
	const char *name; // libpcap's name for it, such as "EN10MB"
	uint16_t type; // its number in capture files, and in the `link` field of packet rows
	uint16_t header_size; // the least, if it varies
} gale_link_info;

GALE_API const gale_link_info *gale_link_describe(gale_link_layer link);
GALE_API gale_link_layer gale_link_of_type(uint32_t type);

// Times lie between the epoch and the year 2116, so that their sums and differences fit.
#define GALE_FRAME_TIME_MAX ((INT64_C(1) << 62) - 1)

typedef enum { GALE_DIRECTION_UNKNOWN, GALE_INBOUND, GALE_OUTBOUND } gale_direction;

typedef struct {
	const uint8_t *data;
	int64_t time; // nanoseconds since the epoch
	uint32_t captured; // bytes at `data`
	uint32_t wire; // bytes that the frame had on the wire
	uint16_t port; // the index of its port, or of its interface in a pcapng section
	uint16_t queue; // the port's receive queue
	gale_link_layer link;
	// A port sets these: a gale_direction, and the kernel's index of the interface or else 0.
	uint32_t direction : 2, ifindex : 22;
} gale_frame;

typedef struct {
	gale_ip src, dst;
	uint16_t sport, dport; // of TCP, UDP or SCTP, in the host's byte order; otherwise 0
	uint8_t proto;
} gale_flow_key;

typedef struct {
	gale_flow_key key; // the ports of a later fragment are 0 until gale_fragments_resolve
	uint32_t bytes; // the IP packet's length by its header, whatever was captured
	// Offsets in the frame, with ip <= transport <= end <= captured.
	uint32_t ip, transport, end;
	uint32_t fragment_id; // set only for a fragment
	uint32_t tunnel; // the VNI, TEID, GRE key or session of the innermost tunnel, or 0
	// Why a frame has no IP packet or, if it has one, what may hide further ones, such as a
	// tunnel that could not be opened. Otherwise it is 0. gale_undecoded_describe names it.
	uint32_t undecoded;
	enum __attribute__((packed)) {
		GALE_UNFRAGMENTED,
		GALE_FIRST_FRAGMENT,
		GALE_LATER_FRAGMENT,
	} fragment;
	// Whether a tunnel split the packet that it carries. Only the first part has the inner
	// headers, so for a later part all other members describe the tunnel's own packet.
	enum __attribute__((packed)) {
		GALE_UNSPLIT,
		GALE_IN_FIRST_FRAGMENT, // an enclosing packet is a first fragment of IP or CAPWAP
		GALE_LATER_PART, // by CAPWAP's header; gale_fragments_resolve confirms it
	} split;
	uint8_t version; // 4 or 6
	// These two are set only for a fragment. The offset is in bytes.
	bool more_fragments;
	uint16_t fragment_offset;
	// These two describe the frame itself, and are set even if it has no IP packet.
	uint16_t vlan; // the id in the outermost tag, or 0
	uint16_t ethertype; // the one that follows any tags
} gale_packet;

typedef enum { GALE_FRAME_IP, GALE_FRAME_NON_IP, GALE_FRAME_MALFORMED } gale_frame_class;

// Finds the frame's outermost IP packet or, with `inner`, the innermost one whose IP header is
// whole. gale/packet_inline.h has a faster path for the most common frames.
GALE_API gale_frame_class gale_decode(const gale_frame *frame, bool inner, gale_packet *packet);

// The UDP ports on which the decoder looks for tunnels, with a bit for each. To add a VXLAN port,
// copy gale_known_tunnels and call gale_tunnels_add_vxlan.
typedef struct {
	uint64_t any[(UINT16_MAX + 1) / 64];
	uint64_t vxlan[(UINT16_MAX + 1) / 64]; // the ports that were added
} gale_tunnels;

GALE_API extern const gale_tunnels *const gale_known_tunnels;
GALE_API void gale_tunnels_add_vxlan(gale_tunnels *tunnels, uint16_t port);

// Like gale_decode, but enters at most `depth` tunnels. `tunnels` may be NULL if that is 0.
GALE_API gale_frame_class gale_decode_through(const gale_frame *frame, const gale_tunnels *tunnels,
					      unsigned depth, gale_packet *packet);

typedef struct {
	char name[80]; // such as "ARP", "encrypted MACsec" or "EtherType 0x1234 in GRE"
	bool may_hide_ip; // false for a protocol that is known to carry none
} gale_undecoded_info;

GALE_API gale_undecoded_info gale_undecoded_describe(uint32_t undecoded);

// The size of the TCP, UDP, SCTP or ICMP header, even if it was not all captured; otherwise 0.
GALE_API uint32_t gale_packet_transport_size(const gale_frame *frame, const gale_packet *packet);

// What follows the TCP, UDP, SCTP or ICMP header. For other protocols, what follows the IP headers.
GALE_API gale_bytes gale_packet_payload(const gale_frame *frame, const gale_packet *packet);

// Divides up to GALE_BATCH_MAX flows among `tasks` tasks, with both directions of each in one. A
// bolt with as many tasks and the symmetric key src, dst, sport, dport, proto divides them alike.
GALE_API void gale_flow_owners(const gale_flow_key *keys, unsigned count, unsigned tasks,
			       uint16_t *owners);

// These read an integer at any alignment: in the host's byte order, and in the network's.
#define GALE_LOAD(type, at) (*(type *)memcpy(&(type){ 0 }, (at), sizeof(type)))

static inline uint16_t gale_load_be16(const void *at)
{
	return ntohs(GALE_LOAD(uint16_t, at));
}

static inline uint32_t gale_load_be32(const void *at)
{
	return ntohl(GALE_LOAD(uint32_t, at));
}

static inline bool gale_proto_has_ports(uint8_t proto)
{
	return (proto == IPPROTO_TCP) | (proto == IPPROTO_UDP) | (proto == IPPROTO_SCTP);
}
