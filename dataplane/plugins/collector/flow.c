// SPDX-License-Identifier: BSD-3-Clause
// The fields of the `collector` spout, and their values for a sampled packet.
#include "flow.h"

#define FIELD(member, text, ...) GALE_FIELD(struct flow_row, member, .help = (text), __VA_ARGS__)

const gale_field flow_fields[] = {
	FIELD(src, "source address"),
	FIELD(dst, "destination address"),
	FIELD(sport, "source port of TCP, UDP or SCTP; else 0"),
	FIELD(dport, "destination port of TCP, UDP or SCTP; else 0"),
	FIELD(proto, "IP protocol", .meaning = GALE_PROTOCOL),
	FIELD(tcp_flags, "the TCP flags of all its packets", .meaning = GALE_TCP_FLAGS),
	FIELD(ttl, "time to live, or hop limit"),
	FIELD(dscp, "differentiated services code point"),
	FIELD(time, "when it counts", .event_time = true),
	FIELD(bytes, "IP bytes, scaled by the sampling rate"),
	FIELD(packets, "packets, scaled by the sampling rate"),
	FIELD(first, "when its first packet was seen"),
	FIELD(last, "when its last packet was seen"),
	FIELD(sampling_rate, "one packet in this many was seen"),
	FIELD(records, "1, but 0 in the later parts of a record that is spread over windows"),
	FIELD(ip_version, "4 or 6"),
	FIELD(sampled, "it was scaled up from samples", .role = GALE_MARK_SAMPLED),
	FIELD(egress, "it was measured as it left the exporter"),
	FIELD(exporter, "address of the router, or of the sFlow agent"),
	FIELD(next_hop, "address of the next router"),
	FIELD(domain, "observation domain, source id, engine or sub-agent"),
	FIELD(in_interface, "the exporter's index of the interface that it came in on"),
	FIELD(out_interface, "the exporter's index of the interface that it left on"),
	FIELD(src_as, "AS number of the source"),
	FIELD(dst_as, "AS number of the destination"),
	FIELD(vlan, "VLAN id"),
	FIELD(icmp_type, "type of ICMP or ICMPv6; else 0"),
	FIELD(icmp_code, "code of ICMP or ICMPv6; else 0"),
	FIELD(src_mac, "source MAC"),
	FIELD(dst_mac, "destination MAC"),
};

bool flow_wants_details(const gale_schema *schema)
{
	for (const gale_field *field = schema->fields; field < schema->fields + schema->count;
	     field++) {
		const uint32_t at = field->offset;
		if (!field->unused && (at >= offsetof(struct flow_row, egress) ||
				       (at > offsetof(struct flow_row, proto) &&
					at < offsetof(struct flow_row, time))))
			return true;
	}
	return false;
}

bool flow_read_frame(struct flow_row *flow, const gale_frame *frame)
{
	enum { TCP_FLAGS_AT = 13, IPV4_TTL_AT = 8, IPV6_HOPS_AT = 7 };
	gale_packet packet;
	if (gale_decode(frame, false, &packet) != GALE_FRAME_IP)
		return false;
	const uint8_t *ip = frame->data + packet.ip, *transport = frame->data + packet.transport;
	const uint32_t size =
		packet.fragment == GALE_LATER_FRAGMENT ? 0 : packet.end - packet.transport;
	const bool ipv4 = packet.version == 4;
	flow->src = packet.key.src;
	flow->dst = packet.key.dst;
	flow->sport = packet.key.sport;
	flow->dport = packet.key.dport;
	flow->proto = packet.key.proto;
	if (!gale_proto_has_ports(flow->proto))
		flow_settle_ports(flow, size >= 2 ? gale_load_be16(transport) : 0);
	if (flow->proto == IPPROTO_TCP && size > TCP_FLAGS_AT)
		flow->tcp_flags = transport[TCP_FLAGS_AT];
	flow->ttl = ip[ipv4 ? IPV4_TTL_AT : IPV6_HOPS_AT];
	flow->dscp = gale_load_be16(ip) >> (ipv4 ? 2 : 6) & 0x3f;
	flow->ip_version = packet.version;
	flow->vlan = packet.vlan ?: flow->vlan;
	flow->bytes = packet.bytes;
	flow->packets = 1;
	if (frame->link == GALE_LINK_ETHERNET) {
		memcpy(&flow->dst_mac, frame->data, sizeof(gale_mac));
		memcpy(&flow->src_mac, frame->data + sizeof(gale_mac), sizeof(gale_mac));
	}
	return true;
}
