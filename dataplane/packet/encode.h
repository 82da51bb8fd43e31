// SPDX-License-Identifier: BSD-3-Clause
// Writes the parts of pcap and pcapng files to memory, in the host's byte order and with times in
// nanoseconds. Each function returns the end of what it wrote.
#pragma once

#include <stdbool.h>
#include <string.h>

#include "dataplane/packet/frame.h"

// The most that any of them writes, beyond a frame's own bytes.
enum { ENCODE_OVERHEAD = 36 };

static inline char *encode_pcap_header(char *at, uint16_t link_type, uint32_t snap_length)
{
	const struct {
		uint32_t magic;
		uint16_t major, minor;
		uint32_t zone, accuracy, snap_length, link_type;
	} header = { 0xa1b23c4d, 2, 4, 0, 0, snap_length, link_type };
	return mempcpy(at, &header, sizeof header);
}

static inline char *encode_pcapng_section(char *at)
{
	const struct {
		uint32_t type, length, magic;
		uint16_t major, minor;
		int32_t unknown_size[2];
		uint32_t length_again;
	} block = { 0x0a0d0d0a, sizeof block, 0x1a2b3c4d, 1, 0, { -1, -1 }, sizeof block };
	return mempcpy(at, &block, sizeof block);
}

static inline char *encode_pcapng_interface(char *at, uint16_t link_type, uint32_t snap_length)
{
	const struct {
		uint32_t type, length;
		uint16_t link_type, reserved;
		uint32_t snap_length;
		uint16_t resolution_option, option_length;
		uint8_t decimals[4];
		uint32_t end_of_options, length_again;
	} block = { 1, sizeof block, link_type, 0, snap_length, 9, 1, { 9 }, 0, sizeof block };
	return mempcpy(at, &block, sizeof block);
}

// In pcapng, the frame's port is its interface.
static inline char *encode_frame(char *at, bool pcapng, const struct frame *frame)
{
	const uint64_t ns = frame->time;
	const uint32_t captured = frame->captured;
	if (!pcapng) {
		const uint32_t record[] = { ns / 1000000000, ns % 1000000000, captured,
					    frame->wire };
		return mempcpy(mempcpy(at, record, sizeof record), frame->data, captured);
	}
	const uint32_t padding = -captured % 4, length = 32 + captured + padding;
	const uint32_t block[] = { 6, length, frame->port, ns >> 32, ns, captured, frame->wire };
	at = mempcpy(mempcpy(at, block, sizeof block), frame->data, captured);
	return mempcpy(mempcpy(at, "\0\0\0", padding), &length, sizeof length);
}
