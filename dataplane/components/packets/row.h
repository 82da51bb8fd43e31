// SPDX-License-Identifier: BSD-3-Clause
// The rows of the `packets` spout. The fields that counting flows needs fill the first cache line,
// and a row ends after the last field that is in use.
#pragma once

#include <gale/packet.h>

enum { STREAM_IP, STREAM_NON_IP, STREAM_MALFORMED, STREAM_FRAMES };

struct packet_row {
	union {
		gale_flow_key key;
		struct {
			gale_ip src, dst;
			uint16_t sport, dport;
			uint8_t proto, tcp_flags, ttl, dscp;
		};
	};
	gale_time time;
	uint32_t bytes, wire_bytes;
	uint64_t behind;

	uint32_t line_bytes, tunnel;
	uint16_t vlan, port, queue, link, ethertype;
	uint8_t icmp_type, icmp_code, ip_version;
	bool fragment;
	bool more_fragments;
	uint8_t tcp_captured;
	uint32_t tcp_seq, tcp_ack, ip_id, payload_bytes;
	uint16_t tcp_window, fragment_offset;
	gale_bytes payload;
	gale_mac src_mac, dst_mac;
	gale_bytes frame;
};

enum { ROW_CORE = offsetof(struct packet_row, line_bytes) };

extern const gale_field packet_fields[35];
extern const gale_schema frame_schema; // of the streams other than STREAM_IP

// Which groups of fields a stream's subscribers use. The key, time, bytes, wire_bytes and behind
// are always written.
enum { WANTS_FRAME = 1, WANTS_HEADERS = 2, WANTS_PAYLOAD = 4, WANTS_NUMBERS = 8 };
unsigned row_wants(const gale_schema *schema);

// These fill the fields that any frame has, and those of the IP and transport headers.
void row_describe_frame(struct packet_row *row, const gale_frame *frame, const gale_packet *packet);
void row_describe_headers(struct packet_row *row, const gale_frame *frame,
			  const gale_packet *packet);
// Fills the fields of WANTS_NUMBERS, from more_fragments to fragment_offset.
void row_describe_numbers(struct packet_row *row, const gale_frame *frame,
			  const gale_packet *packet);
