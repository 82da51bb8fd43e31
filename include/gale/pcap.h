// SPDX-License-Identifier: BSD-3-Clause
// Writes the parts of pcap and pcapng files to memory, in the host's byte order and with times in
// nanoseconds. A pcap file is a header and then records. A pcapng file is a section, an interface
// for each link type, and then records. Each function returns the end of what it wrote.
#pragma once

#include <gale/packet.h>

// The most that any of these functions writes, not counting a frame's own bytes.
enum { GALE_PCAP_OVERHEAD = 36 };

static inline char *gale_pcap_header(char *at, uint16_t link_type, uint32_t snap_length)
{
	const struct {
		uint32_t magic;
		uint16_t major, minor;
		uint32_t zone, accuracy, snap_length, link_type;
	} header = { 0xa1b23c4d, 2, 4, 0, 0, snap_length, link_type };
	return __builtin_mempcpy(at, &header, sizeof header);
}

static inline char *gale_pcapng_section(char *at)
{
	const struct {
		uint32_t type, length, magic;
		uint16_t major, minor;
		int32_t unknown_size[2];
		uint32_t length_again;
	} block = { 0x0a0d0d0a, sizeof block, 0x1a2b3c4d, 1, 0, { -1, -1 }, sizeof block };
	return __builtin_mempcpy(at, &block, sizeof block);
}

static inline char *gale_pcapng_interface(char *at, uint16_t link_type, uint32_t snap_length)
{
	const struct {
		uint32_t type, length;
		uint16_t link_type, reserved;
		uint32_t snap_length;
		uint16_t resolution_option, option_length;
		uint8_t decimals[4];
		uint32_t end_of_options, length_again;
	} block = { 1, sizeof block, link_type, 0, snap_length, 9, 1, { 9 }, 0, sizeof block };
	return __builtin_mempcpy(at, &block, sizeof block);
}

// In pcapng, the frame's port is the index of its interface.
static inline char *gale_pcap_record(char *at, bool pcapng, const gale_frame *frame)
{
	const uint64_t ns = frame->time;
	const uint32_t captured = frame->captured;
	if (!pcapng) {
		const uint32_t record[] = { ns / 1000000000, ns % 1000000000, captured,
					    frame->wire };
		return __builtin_mempcpy(__builtin_mempcpy(at, record, sizeof record), frame->data,
					 captured);
	}
	const uint32_t padding = -captured % 4, length = 32 + captured + padding;
	const uint32_t block[] = { 6, length, frame->port, ns >> 32, ns, captured, frame->wire };
	at = __builtin_mempcpy(__builtin_mempcpy(at, block, sizeof block), frame->data, captured);
	return __builtin_mempcpy(__builtin_mempcpy(at, "\0\0\0", padding), &length, sizeof length);
}
