// SPDX-License-Identifier: BSD-3-Clause
// What `gale summary` computes. Only three components see every packet: `rates`, `shapes` and
// `connections`. All the others work on their results, which are far fewer.
#include "apps/cli/summary_stages.h"

#define SHAPE_SUMS "compute.frames=sum(count)", "compute.wire_bytes=sum(count * wire_bytes)"
#define IP_SUMS "compute.packets=sum(packets)", "compute.bytes=sum(bytes)"
#define BOTH_ENDS "compute.host=min(src, dst)", "compute.peer=max(src, dst)"
#define ALL_SHAPES                                                                                 \
	{                                                                                          \
		"shapes", "non_ip_shapes", "malformed_shapes"                                      \
	}

// clang-format off
const struct summary_stage summary_of_packets[] = {
	{ "rates", "aggregate", .streams = { "default", "non_ip", "malformed" },
	  { "window=1ms", "compute.frames=count", "compute.wire_bytes=sum(wire_bytes)",
	    "compute.first=min(time)", "compute.last=max(time)" }, SUMMARY_SHOWN },

	{ "shapes", "aggregate", .streams = { "default" },
	  { "by=wire_bytes", "by=bytes", "by=ip_version", "by=proto", "by=fragment" } },
	{ "non_ip_shapes", "aggregate", .streams = { "non_ip" },
	  { "by=protocol", "by=wire_bytes" }, .not_ip = true },
	{ "malformed_shapes", "aggregate", .streams = { "malformed" },
	  { "by=protocol", "by=wire_bytes" }, .not_ip = true },
	{ "all_frames", "aggregate", ALL_SHAPES, .settings = { SHAPE_SUMS }, .section = "totals" },
	{ "ip_packets", "aggregate", { "shapes" },
	  .settings = { "compute.packets=sum(count)", "compute.bytes=sum(count * bytes)" },
	  .section = "totals" },

	{ "by_protocol", "aggregate", { "shapes" },
	  .settings = { "by=proto", "by=ip_version", SHAPE_SUMS } },
	{ "protocols", "top", { "by_protocol" }, .settings = { "by=wire_bytes", "n=0" },
	  SUMMARY_SHOWN },
	{ "by_non_ip", "aggregate", { "non_ip_shapes", "malformed_shapes" },
	  .settings = { "by=protocol", SHAPE_SUMS }, .not_ip = true },
	{ "non_ip", "top", { "by_non_ip" }, .settings = { "by=wire_bytes", "n=1000" },
	  SUMMARY_SHOWN, .not_ip = true },

	// These are the ranges of RMON's counters.
	{ "size_ranges", "project", ALL_SHAPES,
	  .settings = { "compute.size=if(wire_bytes <= 64, '0-64', if(wire_bytes < 128, '65-127', "
			"if(wire_bytes < 256, '128-255', if(wire_bytes < 512, '256-511', "
			"if(wire_bytes < 1024, '512-1023', "
			"if(wire_bytes <= 1518, '1024-1518', '1519+'))))))" } },
	{ "by_size", "aggregate", { "size_ranges" },
	  .settings = { "by=size", "compute.frames=sum(count)", "compute.least=min(wire_bytes)" } },
	{ "sizes_in_order", "top", { "by_size" }, .settings = { "by=least", "smallest=true", "n=0" } },
	{ "sizes", "project", { "sizes_in_order" }, .settings = { "keep=size", "keep=frames" },
	  SUMMARY_SHOWN },

	{ "connections", "connections", .streams = { "default" }, { "interim=0" } },
	{ "talks", "project", { "connections" },
	  .settings = { "keep=proto", "keep=service", "keep=packets", "keep=bytes",
			BOTH_ENDS,
			"compute.port=if(proto in [tcp, udp, sctp], dport, 0)" } },
	{ "by_service", "aggregate", { "talks" },
	  .settings = { "by=proto", "by=port", "compute.service=max(service)", IP_SUMS } },
	{ 0 },
};

// A record does not say which end began, so the lower port is taken for the service.
const struct summary_stage summary_of_flows[] = {
	{ "rates", "aggregate", .streams = { "default" },
	  { "window=10s", IP_SUMS, "compute.first=min(first)", "compute.last=max(last)" },
	  SUMMARY_SHOWN },
	{ "records", "aggregate", .streams = { "default" },
	  { "compute.records=sum(records)", IP_SUMS, "compute.exporters=exact_distinct(exporter)" },
	  .section = "totals" },
	{ "by_protocol", "aggregate", .streams = { "default" },
	  { "by=proto", "by=ip_version", IP_SUMS } },
	{ "protocols", "top", { "by_protocol" }, .settings = { "by=bytes", "n=0" }, SUMMARY_SHOWN },
	{ "talks", "project", .streams = { "default" },
	  { "keep=proto", "keep=packets", "keep=bytes", BOTH_ENDS,
	    "compute.port=if(proto in [tcp, udp, sctp], min(sport, dport), 0)" } },
	{ "by_service", "aggregate", { "talks" }, .settings = { "by=proto", "by=port", IP_SUMS } },
	{ "odd_records", "aggregate", .streams = { "default" },
	  { "compute.scaled=count(sampled and records > 0)" }, .section = "odd" },
	{ 0 },
};

const struct summary_stage summary_of_talks[] = {
	{ "by_pair", "aggregate", { "talks" }, .settings = { "by=host", "by=peer", IP_SUMS } },
	{ "other_ends", "project", { "by_pair" }, .settings = { "compute.host=peer" } },
	{ "by_host", "aggregate", { "by_pair", "other_ends" }, .settings = { "by=host", IP_SUMS } },
	{ "hosts", "top", { "by_host" }, .settings = { "by=bytes" }, SUMMARY_TOP },
	{ "services", "top", { "by_service" }, .settings = { "by=bytes" }, SUMMARY_TOP },
	{ "conversations", "top", { "by_pair" }, .settings = { "by=bytes" }, SUMMARY_TOP },
	{ "host_count", "aggregate", { "by_host" }, .settings = { "compute.hosts=count" },
	  .section = "totals" },
	{ "pair_count", "aggregate", { "by_pair" }, .settings = { "compute.conversations=count" },
	  .section = "totals" },
	{ 0 },
};

const struct summary_stage summary_of_connections[] = {
	{ "connection_count", "aggregate", { "connections" },
	  .settings = { "compute.connections=count" }, .section = "totals" },
	{ "named", "filter", { "connections" }, .settings = { "where=name != ''" } },
	{ "by_name", "aggregate", { "named" },
	  .settings = { "by=name", "compute.connections=count", "compute.bytes=sum(bytes)" } },
	{ "names", "top", { "by_name" }, .settings = { "by=bytes" }, SUMMARY_TOP },

	{ "only_tcp", "filter", { "connections" }, .settings = { "where=proto == tcp" } },
	{ "tcp_outcomes", "aggregate", { "only_tcp" },
	  .settings = { "compute.connections=count", "compute.handshakes=count(rtt > 0)",
			"compute.refused=count(state == 'REJ')",
			"compute.unanswered=count(state in ['S0', 'RSTOS0'] and src_flags & ACK == 0)",
			"compute.reset=count(state in ['RSTO', 'RSTR', 'RSTRH'])",
			"compute.retransmits=sum(retransmits)",
			"compute.out_of_order=sum(out_of_order)",
			"compute.zero_windows=sum(zero_windows)" }, .section = "tcp" },
	{ "handshakes", "filter", { "only_tcp" }, .settings = { "where=rtt > 0" } },
	{ "round_trips", "aggregate", { "handshakes" },
	  .settings = { "compute.rtt_median=exact_quantile(rtt, 0.5)",
			"compute.rtt_p99=exact_quantile(rtt, 0.99)" }, .section = "tcp" },

	{ "odd_input", "aggregate", .streams = { "survey" },
	  { "compute.dropped=sum(dropped)", "compute.backwards=sum(backwards)",
	    "compute.duplicates=sum(duplicates)", "compute.removed=sum(removed)",
	    "compute.filtered=sum(filtered)", "compute.truncated=sum(truncated)" }, .section = "odd" },
	{ "odd_headers", "aggregate", { "malformed_shapes" },
	  .settings = { "compute.malformed=sum(count)" }, .section = "odd", .not_ip = true },
	{ "odd_packets", "aggregate", { "shapes" },
	  .settings = { "compute.oversize=sum(if(bytes > 1500, count, 0))",
			"compute.fragments=sum(if(fragment, count, 0))" },
	  .section = "odd" },
	// A lone reset has an ACK too, but is as likely to be backscatter.
	{ "odd_connections", "aggregate", { "only_tcp" },
	  .settings = { "compute.one_sided=count(min(src_packets, dst_packets) == 0 and "
			"(src_flags | dst_flags) & ACK and "
			"(packets > 1 or (src_flags | dst_flags) & RST == 0))",
			"compute.gaps=count(contains(history, 'g') or contains(history, 'G'))" },
	  .section = "odd" },
	{ 0 },
};

// A run on files fails when its memory ends. A live one goes on, and must say what that has cost.
const struct summary_stage summary_of_live_input[] = {
	{ "odd_memory", "aggregate", { "by_pair", "by_host", "by_service" },
	  .settings = { "compute.lumped=max(if(overflow, packets, 0))" }, .section = "odd" },
	{ 0 },
};
// clang-format on

const struct summary_words summary_words[] = {
	{ "wire_bytes", "on the wire" },
	{ "packets", "IP packets" },
	{ "bytes", "of IP" },
	{ "ip_version", "IPv" },
	{ "peer", "↔ " },
	{ "out_of_order", "out of order" },
	{ "zero_windows", "zero windows" },
	{ "rtt_median", "median round trip" },
	{ "rtt_p99", "at the 99th percentile" },
	{ "dropped", "dropped: the capture lost these frames" },
	{ "backwards", "out of time order: stamped before the frame ahead of them" },
	{ "duplicates", "duplicated: as by a mirror port; --dedupe removes the copies" },
	{ "removed", "removed as duplicates" },
	{ "filtered", "left out: by --filter, --from or --to" },
	{ "truncated", "truncated: only the start of these frames was captured" },
	{ "malformed", "malformed: their link or IP header is cut or invalid" },
	{ "oversize", "over 1500 bytes of IP: jumbo frames, or merged by offload" },
	{ "fragments", "fragmented: these packets are parts of larger ones" },
	{ "scaled", "scaled up from samples: the figures of these records are estimates" },
	{ "lumped", "lumped for lack of memory: hosts and conversations may be missing" },
	{ "one_sided", "one-sided: only one direction of these TCP connections was seen" },
	{ "gaps", "with gaps: these TCP connections acknowledge data that was not seen" },
	{ 0 },
};
