// SPDX-License-Identifier: BSD-3-Clause
// A flow is one direction of an exported record, or one sampled packet. It is also the row of the
// `collector` spout, which ends after the last field that is in use.
#pragma once

#include <sys/param.h>

#include <gale/packet.h>

struct flow_row {
	gale_ip src, dst;
	uint16_t sport, dport;
	uint8_t proto, tcp_flags, ttl, dscp;
	gale_time time; // `first`, or the watermark if that was later
	uint64_t bytes, packets;
	gale_time first, last;
	uint32_t sampling_rate;
	uint8_t records, ip_version;
	bool sampled, egress;

	gale_ip exporter, next_hop;
	uint32_t domain, in_interface, out_interface, src_as, dst_as;
	uint16_t vlan;
	uint8_t icmp_type, icmp_code;
	gale_mac src_mac, dst_mac;
};

enum { FLOW_CORE = offsetof(struct flow_row, exporter) };

extern const gale_field flow_fields[30];

// Whether a field is in use that totals by address and port do not need. If none is, a decoder may
// leave those fields unset.
bool flow_wants_details(const gale_schema *schema);

// Sets the fields that a packet's headers give, and counts it as one packet of its IP length.
// Returns false if the frame has no IP packet.
bool flow_read_frame(struct flow_row *flow, const gale_frame *frame);

// The time that some flows cover, and whether any began before the watermark.
struct flow_span {
	int64_t first, last;
	bool overdue;
};

struct flow_summary {
	uint64_t packets, bytes;
	uint64_t overdue; // how many flows began before the watermark
	int64_t first, last;
};

#define FLOW_SUMMARY_EMPTY ((struct flow_summary){ .first = INT64_MAX, .last = INT64_MIN })

// Completes a flow that has its times and its scaled counts.
static inline void flow_admit(struct flow_row *flow, int64_t watermark,
			      struct flow_summary *summary)
{
	flow->time.ns = MAX(flow->first.ns, watermark);
	flow->records = 1;
	summary->packets += flow->packets;
	summary->bytes += flow->bytes;
	summary->overdue += flow->first.ns < watermark;
	summary->first = MIN(summary->first, flow->first.ns);
	summary->last = MAX(summary->last, flow->last.ns);
}

// Exporters put ICMP's type and code where the ports would be. Rows have them as packets do.
static inline void flow_settle_ports(struct flow_row *flow, uint16_t type_and_code)
{
	const bool icmp = flow->proto == IPPROTO_ICMP || flow->proto == IPPROTO_ICMPV6;
	flow->icmp_type = icmp ? type_and_code >> 8 : 0;
	flow->icmp_code = icmp ? type_and_code : 0;
	flow->sport = flow->dport = 0;
}
