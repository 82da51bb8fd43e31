// SPDX-License-Identifier: BSD-3-Clause
// The rows of the `packets` spout. The fields that counting flows needs fill the first cache line,
// and a row ends after the last field that is in use.
#pragma once

#include <netinet/tcp.h>

#include <gale/packet_inline.h>

enum { STREAM_IP, STREAM_NON_IP, STREAM_MALFORMED, STREAM_FRAMES, STREAM_SURVEY };

struct packet_row {
	union {
		gale_flow_key key;
		struct {
			gale_ip src, dst;
			uint16_t sport, dport;
			uint8_t proto;
			// These follow the key, so that a longer key with them is read in place
			// too.
			uint8_t icmp_type, icmp_code;
			uint8_t tcp_flags;
		};
	};
	gale_time time;
	uint32_t bytes, wire_bytes;
	uint64_t behind;

	uint32_t line_bytes, tunnel;
	uint16_t vlan, port, queue, link, ethertype;
	uint8_t ttl, dscp, ip_version;
	bool fragment;
	bool more_fragments;
	uint8_t tcp_captured;
	uint32_t tcp_seq, tcp_ack, ip_id, payload_bytes;
	uint16_t tcp_window, fragment_offset;
	uint32_t packets;
	union {
		gale_bytes payload;
		gale_text protocol; // of a frame that has no IP packet
	};
	gale_mac src_mac, dst_mac;
	gale_bytes frame, early_fragments;
};

enum { ROW_CORE = offsetof(struct packet_row, line_bytes) };

extern const gale_field packet_fields[37];
extern const gale_schema frame_schema; // of STREAM_FRAMES
extern const gale_schema undecoded_schema; // of STREAM_NON_IP and STREAM_MALFORMED

// Which groups of fields a stream's subscribers use. The key, time, bytes, wire_bytes and behind
// are always written.
enum {
	WANTS_FRAME = 1, // `frame` and `link`, which are all that it takes to send or save it
	WANTS_LINK = 2, // the other fields that any frame has
	WANTS_FLAGS = 4, // the rest of the first cache line, from `icmp_type` to `tcp_flags`
	WANTS_HEADERS = 8,
	WANTS_PAYLOAD = 16,
	WANTS_NUMBERS = 32,
	WANTS_EARLY = 64,
	WANTS_OF_FRAMES = WANTS_FRAME | WANTS_LINK,
};
unsigned row_wants(const gale_schema *schema);

// These fill the fields that any frame has, and those of the IP and transport headers.
void row_describe_frame(struct packet_row *row, const gale_frame *frame, const gale_packet *packet);
void row_describe_headers(struct packet_row *row, const gale_frame *frame,
			  const gale_packet *packet);
// Fills the fields of WANTS_NUMBERS, from more_fragments to packets.
void row_describe_numbers(struct packet_row *row, const gale_frame *frame,
			  const gale_packet *packet);

// What a frame takes of line time beyond its own bytes.
enum { FCS_PREAMBLE_GAP = 4 + 8 + 12 };

// Like row_describe_frame, for an Ethernet frame that gale_read_outer took.
GALE_ALWAYS_INLINE void row_describe_common_frame(struct packet_row *row, const gale_frame *frame,
						  unsigned wants)
{
	enum { ETHERNET = 1, TYPE_AT = 2 * sizeof(gale_mac) };
	const gale_frame from = *frame;
	row->link = ETHERNET;
	row->frame = (gale_bytes){ from.data, from.captured };
	if (!(wants & WANTS_LINK))
		return;
	const uint32_t tagged = gale_load_be16(from.data + TYPE_AT) == ETHERTYPE_VLAN;
	row->line_bytes = MAX(from.wire, (uint32_t)ETH_ZLEN) + FCS_PREAMBLE_GAP;
	row->vlan = gale_load_be16(from.data + ETHER_HDR_LEN) & -tagged & 0xfff;
	row->port = from.port;
	row->queue = from.queue;
	row->ethertype = gale_load_be16(from.data + TYPE_AT + (size_t)GALE_VLAN_TAG * tagged);
	memcpy(&row->dst_mac, from.data, sizeof(gale_mac));
	memcpy(&row->src_mac, from.data + sizeof(gale_mac), sizeof(gale_mac));
}

// Fills the fields of the groups from WANTS_FLAGS up to the last one in `wants`, for a frame that
// gale_read_outer took. `ip` is what that returned, and the row has its key and `bytes`. Returns
// false unless the frame has room for a TCP header. TCP and UDP are told apart by a mask, since a
// branch would often be mispredicted.
GALE_ALWAYS_INLINE bool row_describe_common(struct packet_row *row, const gale_frame *frame,
					    const uint8_t *ip, uint32_t length, unsigned wants)
{
	const bool ipv4 = ip[0] >> 4 == 4;
	const uint32_t ip_size = ipv4 ? GALE_IPV4_HEADER : GALE_IPV6_HEADER;
	const uint32_t captured = frame->captured - (uint32_t)(ip - frame->data);
	const uint32_t is_tcp = -(uint32_t)(row->proto == IPPROTO_TCP);
	if (captured < ip_size + sizeof(struct tcphdr) ||
	    length < ip_size + (sizeof(struct tcphdr) & is_tcp))
		return false;
	const uint8_t *tcp = ip + ip_size;
	const uint32_t size_flags_window =
		gale_load_be32(tcp + offsetof(struct tcphdr, th_ack) + 4) & is_tcp;
	const uint32_t least =
		GALE_UDP_HEADER + ((sizeof(struct tcphdr) - GALE_UDP_HEADER) & is_tcp);
	const uint32_t headers = MIN(ip_size + MAX(4 * (size_flags_window >> 28), least), length);
	const uint32_t end = MIN(captured, length), start = MIN(headers, end);
	row->icmp_type = row->icmp_code = 0;
	row->tcp_flags = size_flags_window >> 16;
	if (wants == WANTS_FLAGS)
		return true;
	row->ttl = ip[7 + ipv4];
	row->dscp = gale_load_be16(ip) >> (6 - 4 * ipv4) & 0x3f;
	row->tunnel = 0;
	row->ip_version = ip[0] >> 4;
	row->fragment = false;
	if (!(wants & (WANTS_NUMBERS | WANTS_PAYLOAD)))
		return true;
	row->more_fragments = false;
	row->tcp_captured = sizeof(struct tcphdr) & is_tcp;
	row->tcp_seq = gale_load_be32(tcp + offsetof(struct tcphdr, th_seq)) & is_tcp;
	row->tcp_ack = gale_load_be32(tcp + offsetof(struct tcphdr, th_ack)) & is_tcp;
	row->ip_id = gale_load_be16(ip + 4) & -ipv4;
	row->payload_bytes = length - headers;
	row->tcp_window = size_flags_window;
	row->fragment_offset = 0;
	row->packets = 1;
	row->payload = (gale_bytes){ ip + start, end - start };
	return true;
}
