// SPDX-License-Identifier: BSD-3-Clause
// The schemas of the `packets` spout, and the code for the fields that few topologies use.
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <sys/param.h>

#include "row.h"

enum { TCP_FLAGS_AT = 13 };

#define FIELD(member, text, ...) GALE_FIELD(struct packet_row, member, .help = (text), __VA_ARGS__)

#define TIME FIELD(time, "when it was captured", .event_time = true)
#define WIRE_BYTES FIELD(wire_bytes, "length of the frame, whatever was captured")
#define BEHIND                                                                                     \
	FIELD(behind, "nanoseconds by which it came later than `lateness` allows; else 0",         \
	      .role = GALE_ROLE_BEHIND)
#define LINE_BYTES FIELD(line_bytes, "bytes of line time, with padding, FCS, preamble and gap")
#define LINK_FIELDS                                                                                \
	FIELD(vlan, "id of the outermost VLAN tag; else 0"),                                       \
		FIELD(port, "index in `ports`, or interface of a pcapng file",                     \
		      .meaning = GALE_INTERFACE),                                                  \
		FIELD(queue, "receive queue of a port"),                                           \
		FIELD(link, "link type, as capture files number it; 1 is Ethernet"),               \
		FIELD(ethertype, "EtherType behind any tags", .meaning = GALE_ETHERTYPE)
#define MACS                                                                                       \
	FIELD(src_mac, "source MAC of the frame"), FIELD(dst_mac, "destination MAC of the frame")
#define FRAME FIELD(frame, "all that was captured")

const gale_field packet_fields[] = {
	FIELD(src, "source address"),
	FIELD(dst, "destination address"),
	FIELD(sport, "source port of TCP, UDP or SCTP; else 0"),
	FIELD(dport, "destination port of TCP, UDP or SCTP; else 0"),
	FIELD(proto, "IP protocol, behind IPv6's extension headers", .meaning = GALE_PROTOCOL),
	FIELD(tcp_flags, "FIN 1, SYN 2, RST 4, PSH 8, ACK 16, URG 32, ECE 64, CWR 128",
	      .meaning = GALE_TCP_FLAGS),
	FIELD(ttl, "time to live, or hop limit"),
	FIELD(dscp, "differentiated services code point"),
	TIME,
	FIELD(bytes, "length of the IP packet, by its header"),
	WIRE_BYTES,
	BEHIND,
	LINE_BYTES,
	FIELD(tunnel, "with `inner`: VNI, TEID, GRE key or ERSPAN session; else 0"),
	LINK_FIELDS,
	FIELD(icmp_type, "type of ICMP or ICMPv6; else 0"),
	FIELD(icmp_code, "code of ICMP or ICMPv6; else 0"),
	FIELD(ip_version, "4 or 6"),
	FIELD(fragment, "it is a fragment, the first or a later one"),
	MACS,
	// These are hidden, so that only a bolt that names them pays for them.
	FIELD(more_fragments, "it is a fragment, but not the last", .hidden = true),
	FIELD(tcp_captured, "how much of TCP's fixed header was captured, from 0 to 20 bytes",
	      .hidden = true),
	FIELD(tcp_seq, "TCP's sequence number; else 0", .hidden = true),
	FIELD(tcp_ack, "TCP's acknowledgement number; else 0", .hidden = true),
	FIELD(ip_id, "identification of IPv4, or of an IPv6 fragment; else 0", .hidden = true),
	FIELD(payload_bytes, "length of the payload by the headers, whatever was captured",
	      .hidden = true),
	FIELD(tcp_window, "TCP's window, as in the header and so not scaled; else 0",
	      .hidden = true),
	FIELD(fragment_offset, "place of a later fragment in its packet, in bytes; else 0",
	      .hidden = true),
	FIELD(packets, "1, so that sum(packets) counts packets and flow records alike",
	      .hidden = true, .always_one = true),
	FIELD(payload, "what was captured behind the transport header"),
	FRAME,
	FIELD(early_fragments, "of UDP's first fragment: the later ones that came before it",
	      .hidden = true),
};

static const gale_field frame_fields[] = {
	TIME, WIRE_BYTES, BEHIND, LINE_BYTES, LINK_FIELDS, MACS, FRAME,
};

const gale_schema frame_schema = GALE_SCHEMA(struct packet_row, frame_fields);

static const gale_field undecoded_fields[] = {
	TIME,
	WIRE_BYTES,
	BEHIND,
	LINE_BYTES,
	LINK_FIELDS,
	MACS,
	FRAME,
	FIELD(protocol, "what it carries, such as ARP, or what is wrong with it", .hidden = true),
};

const gale_schema undecoded_schema = GALE_SCHEMA(struct packet_row, undecoded_fields);

static unsigned group_of(const gale_field *field)
{
	if (field->offset == offsetof(struct packet_row, frame) ||
	    field->offset == offsetof(struct packet_row, link))
		return WANTS_FRAME;
	if (field->offset == offsetof(struct packet_row, payload))
		return WANTS_PAYLOAD;
	if (field->offset == offsetof(struct packet_row, early_fragments))
		return WANTS_EARLY;
	if (field->offset >= offsetof(struct packet_row, more_fragments) &&
	    field->offset <= offsetof(struct packet_row, packets))
		return WANTS_NUMBERS;
	if (field->offset >= offsetof(struct packet_row, icmp_type) &&
	    field->offset <= offsetof(struct packet_row, tcp_flags))
		return WANTS_FLAGS;
	if (field->offset <= offsetof(struct packet_row, proto) ||
	    (field->offset >= offsetof(struct packet_row, time) && field->offset < ROW_CORE))
		return 0;
	return gale_schema_find(&frame_schema, field->name) ? WANTS_LINK : WANTS_HEADERS;
}

unsigned row_wants(const gale_schema *schema)
{
	unsigned wants = 0;
	for (uint32_t i = 0; i < schema->count; i++)
		if (!schema->fields[i].unused)
			wants |= group_of(&schema->fields[i]);
	return wants;
}

static void describe_macs(struct packet_row *row, const gale_frame *frame, unsigned header_size)
{
	row->src_mac = row->dst_mac = (gale_mac){ 0 };
	if (frame->captured < header_size)
		return;
	// A cooked header has the length of the sender's address, and that address.
	const uint8_t *data = frame->data;
	if (frame->link == GALE_LINK_ETHERNET) {
		memcpy(&row->dst_mac, data, sizeof(gale_mac));
		memcpy(&row->src_mac, data + sizeof(gale_mac), sizeof(gale_mac));
	} else if (frame->link == GALE_LINK_COOKED && data[5] == sizeof(gale_mac)) {
		memcpy(&row->src_mac, data + 6, sizeof(gale_mac));
	} else if (frame->link == GALE_LINK_COOKED2 && data[11] == sizeof(gale_mac)) {
		memcpy(&row->src_mac, data + 12, sizeof(gale_mac));
	}
}

// Where the link header varies in size, all that precedes the IP packet is taken for it.
static uint32_t link_header_size(const gale_frame *frame, const gale_link_info *link)
{
	gale_packet outer;
	return frame->link > GALE_LINK_LOOP && gale_decode(frame, false, &outer) == GALE_FRAME_IP
		       ? outer.ip
		       : link->header_size;
}

void row_describe_frame(struct packet_row *row, const gale_frame *frame, const gale_packet *packet)
{
	const gale_link_info *link = gale_link_describe(frame->link);
	// Line time is computed as if the link were Ethernet.
	int64_t ethernet = (int64_t)frame->wire - link_header_size(frame, link) + ETHER_HDR_LEN;
	row->line_bytes = MAX(ethernet, ETH_ZLEN) + FCS_PREAMBLE_GAP;
	row->vlan = packet->vlan;
	row->port = frame->port;
	row->queue = frame->queue;
	row->link = link->type;
	row->ethertype = packet->ethertype;
	row->frame = (gale_bytes){ frame->data, frame->captured };
	describe_macs(row, frame, link->header_size);
}

void row_describe_headers(struct packet_row *row, const gale_frame *frame,
			  const gale_packet *packet)
{
	const uint8_t *ip = frame->data + packet->ip, *transport = frame->data + packet->transport;
	uint32_t size =
		packet->fragment == GALE_LATER_FRAGMENT ? 0 : packet->end - packet->transport;
	uint8_t proto = packet->key.proto;
	bool icmp = (proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6);
	// Masks and arithmetic replace branches on the protocol and the version, which mispredict.
	bool tcp = (proto == IPPROTO_TCP) & (size > TCP_FLAGS_AT), ipv4 = packet->version == 4;
	row->tcp_flags = ip[(packet->transport - packet->ip + TCP_FLAGS_AT) & -tcp] & -tcp;
	row->icmp_type = icmp && size > 0 ? transport[0] : 0;
	row->icmp_code = icmp && size > 1 ? transport[1] : 0;
	row->ttl = ip[7 + ipv4];
	row->dscp = gale_load_be16(ip) >> (6 - 4 * ipv4) & 0x3f;
	row->tunnel = packet->tunnel;
	row->ip_version = packet->version;
	row->fragment = packet->fragment != GALE_UNFRAGMENTED;
}

void row_describe_numbers(struct packet_row *row, const gale_frame *frame,
			  const gale_packet *packet)
{
	const bool is_tcp =
		packet->key.proto == IPPROTO_TCP && packet->fragment != GALE_LATER_FRAGMENT;
	struct tcphdr tcp = { 0 };
	row->tcp_captured = is_tcp ? MIN(packet->end - packet->transport, sizeof tcp) : 0;
	if (row->tcp_captured == sizeof tcp)
		memcpy(&tcp, frame->data + packet->transport, sizeof tcp);
	else if (row->tcp_captured > TCP_FLAGS_AT)
		memcpy(&tcp, frame->data + packet->transport, row->tcp_captured & ~1U);
	row->tcp_seq = ntohl(tcp.th_seq);
	row->tcp_ack = ntohl(tcp.th_ack);
	row->tcp_window = ntohs(tcp.th_win);
	const uint32_t headers =
		packet->transport - packet->ip + gale_packet_transport_size(frame, packet);
	row->payload_bytes = packet->bytes - MIN(packet->bytes, headers);

	const bool fragment = packet->fragment != GALE_UNFRAGMENTED;
	row->more_fragments = fragment && packet->more_fragments;
	row->fragment_offset = fragment ? packet->fragment_offset : 0;
	row->packets = 1;
	if (packet->version == 4)
		row->ip_id = gale_load_be16(frame->data + packet->ip + offsetof(struct ip, ip_id));
	else
		row->ip_id = fragment ? packet->fragment_id : 0;
}
