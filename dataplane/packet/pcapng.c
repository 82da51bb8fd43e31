// SPDX-License-Identifier: BSD-3-Clause
// The pcapng format: sections, each with its own byte order and interfaces, made of blocks.
#include <inttypes.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/packet/format.h"

enum {
	BLOCK_SECTION = 0x0a0d0d0a,
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_PACKET = 6,
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
};
enum { OPTION_END = 0, OPTION_RESOLUTION = 9, OPTION_OFFSET = 14 };

// A block is its type, its length, a body, and its length again.
enum { BLOCK_HEADER = 8, BLOCK_FRAMING = 12 };
enum { SECTION_BODY = 16, INTERFACE_BODY = 8, PACKET_BODY = 20, SIMPLE_PACKET_BODY = 4 };
enum { INTERFACES_MAX = UINT16_MAX + 1 };

// 10^-n seconds, or 2^-n if the top bit is set; 0 if too fine for 64 bits.
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1;
	for (unsigned n = resolution & 0x7f; n > 0; n--)
		if (__builtin_mul_overflow(ticks, resolution & 0x80 ? 2 : 10, &ticks))
			return 0;
	return ticks;
}

static void read_options(struct capture_interface *interface, bool swapped, const uint8_t *at,
			 size_t size)
{
	while (size >= 4 && ordered16(swapped, at) != OPTION_END) {
		size_t code = ordered16(swapped, at), length = ordered16(swapped, at + 2);
		size_t whole = 4 + roundup(length, 4);
		if (whole > size)
			return;
		if (code == OPTION_RESOLUTION && length == 1)
			interface->ticks = ticks_per_second(at[4]);
		if (code == OPTION_OFFSET && length == 8)
			interface->offset =
				swapped ? __builtin_bswap64(load64(at + 4)) : load64(at + 4);
		at += whole;
		size -= whole;
	}
}

static const char *add_interface(struct capture *capture, const uint8_t *body, size_t size)
{
	if (size < INTERFACE_BODY)
		return "an interface block is too short";
	if (capture->interface_count == INTERFACES_MAX)
		return "a section has more than 65536 interfaces";
	struct capture_interface interface = {
		.link_type = ordered16(capture->swapped, body),
		.snap_length = ordered32(capture->swapped, body + 4),
		.ticks = GALE_SECOND / GALE_MICROSECOND,
	};
	interface.link = link_of_type(interface.link_type);
	read_options(&interface, capture->swapped, body + INTERFACE_BODY, size - INTERFACE_BODY);
	if (!interface.ticks)
		return "an interface's time resolution is impossible";
	if (GALE_SECOND % interface.ticks == 0)
		interface.tick_ns = GALE_SECOND / interface.ticks;
	GALE_APPEND(capture->interfaces, capture->interface_count, interface);
	return NULL;
}

static int64_t time_of(const struct capture_interface *interface, uint64_t ticks)
{
	__int128 ns = interface->tick_ns ? (__int128)ticks * interface->tick_ns
					 : (__int128)ticks * GALE_SECOND / interface->ticks;
	ns += (__int128)interface->offset * GALE_SECOND;
	return ns < 0 ? 0 : MIN(ns, FRAME_TIME_MAX);
}

// Beside an interface that can be decoded, the frames of one that cannot are only counted.
static void note_unsupported(struct capture *capture, uint32_t link_type, bool first_packet)
{
	bool hopeless = first_packet;
	for (size_t i = 0; hopeless && i < capture->interface_count; i++)
		hopeless = capture->interfaces[i].link == LINK_OTHER;
	capture_unsupported(capture, link_type, hopeless ? CAPTURE_REFUSED : CAPTURE_GOOD);
}

static inline const char *add_packet(struct capture *capture, uint32_t type, const uint8_t *body,
				     size_t size, struct slab *slab)
{
	const bool swapped = capture->swapped, simple = type == BLOCK_SIMPLE_PACKET;
	const size_t fixed = simple ? SIMPLE_PACKET_BODY : PACKET_BODY;
	if (size < fixed)
		return "a packet block is too short";
	uint32_t port = type == BLOCK_PACKET ? ordered32(swapped, body)
			: simple             ? 0
					     : ordered16(swapped, body);
	if (port >= capture->interface_count)
		return "a packet names an interface that was not described";
	const struct capture_interface *interface = &capture->interfaces[port];
	uint32_t wire = ordered32(swapped, body + fixed - 4), captured;
	if (simple) {
		// It has no time of its own, and takes that of the packet before it.
		captured = MIN(MIN(wire, size - fixed), interface->snap_length ?: wire);
	} else {
		captured = ordered32(swapped, body + 12);
		if (captured > size - fixed)
			return "a packet is longer than its block";
		capture->last_time =
			time_of(interface, (uint64_t)ordered32(swapped, body + 4) << 32 |
						   ordered32(swapped, body + 8));
	}
	if (interface->link == LINK_OTHER) {
		note_unsupported(capture, interface->link_type, !capture->packets && !slab->count);
		if (capture->state != CAPTURE_GOOD)
			return NULL;
	}
	slab->frames[slab->count++] = (struct frame){
		.data = body + fixed,
		.time = capture->last_time,
		.captured = captured,
		.wire = wire,
		.port = port,
		.link = interface->link,
	};
	return NULL;
}

// Returns what is wrong with it, or NULL.
static inline const char *read_block(struct capture *capture, const uint8_t *block, size_t length,
				     struct slab *slab)
{
	if (load32(block + 4) != load32(block + length - 4))
		return "a block's two lengths differ";
	const uint8_t *body = block + BLOCK_HEADER;
	size_t size = length - BLOCK_FRAMING;
	uint32_t type = ordered32(capture->swapped, block);
	switch (type) {
	case BLOCK_PACKET:
	case BLOCK_OLD_PACKET:
	case BLOCK_SIMPLE_PACKET:
		return add_packet(capture, type, body, size, slab);
	case BLOCK_INTERFACE:
		return add_interface(capture, body, size);
	case BLOCK_SECTION:
		capture->interface_count = 0;
		if (size < SECTION_BODY || ordered32(capture->swapped, body) != BYTE_ORDER_MAGIC)
			return "a section header is wrong";
		return ordered16(capture->swapped, body + 4) == 1 ? NULL
								  : "a section is not of version 1";
	default:
		return NULL;
	}
}

static size_t blocks(struct capture *capture, const uint8_t *bytes, size_t size, struct slab *slab)
{
	size_t at = 0;
	while (size - at >= (capture->need = BLOCK_FRAMING)) {
		const uint8_t *block = bytes + at;
		if (load32(block) == BLOCK_SECTION)
			capture->swapped = load32(block + BLOCK_HEADER) != BYTE_ORDER_MAGIC;
		uint32_t length = ordered32(capture->swapped, block + 4);
		if (length < BLOCK_FRAMING || length > CAPTURE_RECORD_MAX || length % 4) {
			capture_damaged(capture, "a block claims to have %" PRIu32 " bytes",
					length);
			break;
		}
		capture->need = length;
		if (size - at < length)
			break;
		const char *damage = read_block(capture, block, length, slab);
		if (damage)
			capture_damaged(capture, "%s", damage);
		if (capture->state != CAPTURE_GOOD)
			break;
		at += length;
	}
	return at;
}

bool pcapng_recognise(struct capture *capture, uint32_t magic)
{
	if (magic == BLOCK_SECTION)
		capture->parse = blocks;
	return capture->parse;
}
