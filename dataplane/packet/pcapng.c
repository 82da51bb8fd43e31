// SPDX-License-Identifier: BSD-3-Clause
// The pcapng format: sections, each with its own byte order and interfaces, made of blocks.
#include <inttypes.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/packet/parser.h"

enum {
	BLOCK_SECTION = 0x0a0d0d0a,
	BLOCK_INTERFACE = 1,
	BLOCK_OLD_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_STATISTICS = 5,
	BLOCK_PACKET = 6,
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
};
enum { OPTION_END = 0, OPTION_RESOLUTION = 9, OPTION_OFFSET = 14 };
enum { OPTION_PACKET_DROPS = 4, OPTION_INTERFACE_DROPS = 5, OPTION_SYSTEM_DROPS = 7 };

// A block is its type, its length, a body, and its length again.
enum { BLOCK_HEADER = 8, BLOCK_FRAMING = 12 };
enum { SECTION_BODY = 16, INTERFACE_BODY = 8, PACKET_BODY = 20, SIMPLE_PACKET_BODY = 4 };
enum { STATISTICS_BODY = 12 };
enum { INTERFACES_MAX = UINT16_MAX + 1 };

// A tick is 10^-n seconds, or 2^-n if the top bit is set. Returns 0 if 64 bits are too few.
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t ticks = 1;
	for (unsigned n = resolution & 0x7f; n > 0; n--)
		if (__builtin_mul_overflow(ticks, resolution & 0x80 ? 2 : 10, &ticks))
			return 0;
	return ticks;
}

// Returns the value of a block's option if it has this size, or else NULL.
static const uint8_t *find_option(bool swapped, const uint8_t *at, size_t size, uint16_t code,
				  uint16_t length)
{
	while (size >= 4 && FILE_LOAD(16, swapped, at) != OPTION_END) {
		const size_t given = FILE_LOAD(16, swapped, at + 2), whole = 4 + roundup(given, 4);
		if (whole > size)
			return NULL;
		if (FILE_LOAD(16, swapped, at) == code && given == length)
			return at + 4;
		at += whole;
		size -= whole;
	}
	return NULL;
}

// A count of all ones is not known.
static uint64_t read_count(bool swapped, const uint8_t *at, size_t size, uint16_t code)
{
	const uint8_t *value = find_option(swapped, at, size, code, sizeof(uint64_t));
	const uint64_t count = value ? FILE_LOAD(64, swapped, value) : 0;
	return count == UINT64_MAX ? 0 : count;
}

static void read_options(struct capture_interface *interface, bool swapped, const uint8_t *at,
			 size_t size)
{
	const uint8_t *resolution = find_option(swapped, at, size, OPTION_RESOLUTION, 1),
		      *offset = find_option(swapped, at, size, OPTION_OFFSET, sizeof(int64_t));
	if (resolution)
		interface->ticks = ticks_per_second(*resolution);
	if (offset)
		interface->offset = FILE_LOAD(64, swapped, offset);
}

// Its counts run from the start of the capture. A block that is wrong harms no packet, so it is
// passed over.
static void read_statistics(struct capture_parser *parser, const uint8_t *body, size_t size)
{
	const bool swapped = parser->swapped;
	if (size < STATISTICS_BODY || FILE_LOAD(32, swapped, body) >= parser->interface_count)
		return;
	struct capture_interface *interface = &parser->interfaces[FILE_LOAD(32, swapped, body)];
	body += STATISTICS_BODY;
	size -= STATISTICS_BODY;
	const uint64_t dropped = read_count(swapped, body, size, OPTION_INTERFACE_DROPS) +
				 read_count(swapped, body, size, OPTION_SYSTEM_DROPS);
	interface->dropped = MAX(interface->dropped, dropped);
}

static const char *add_interface(struct capture_parser *parser, const uint8_t *body, size_t size)
{
	if (size < INTERFACE_BODY)
		return "an interface block is too short";
	if (parser->interface_count == INTERFACES_MAX)
		return "a section has more than 65536 interfaces";
	struct capture_interface interface = {
		.link_type = FILE_LOAD(16, parser->swapped, body),
		.snap_length = FILE_LOAD(32, parser->swapped, body + 4),
		.ticks = GALE_SECOND / GALE_MICROSECOND,
	};
	interface.link = gale_link_of_type(interface.link_type);
	read_options(&interface, parser->swapped, body + INTERFACE_BODY, size - INTERFACE_BODY);
	if (!interface.ticks)
		return "an interface's time resolution is impossible";
	if (GALE_SECOND % interface.ticks == 0)
		interface.tick_ns = GALE_SECOND / interface.ticks;
	GALE_APPEND(parser->interfaces, parser->interface_count, interface);
	return NULL;
}

static int64_t time_of(const struct capture_interface *interface, uint64_t ticks)
{
	__int128 ns = interface->tick_ns ? (__int128)ticks * interface->tick_ns
					 : (__int128)ticks * GALE_SECOND / interface->ticks;
	ns += (__int128)interface->offset * GALE_SECOND;
	return ns < 0 ? 0 : MIN(ns, GALE_FRAME_TIME_MAX);
}

// Frames of such an interface count as not IP, but a file with no other kind is refused.
static void note_unsupported(struct capture_parser *parser, uint32_t link_type, bool first_packet)
{
	bool refused = first_packet;
	for (size_t i = 0; refused && i < parser->interface_count; i++)
		refused = parser->interfaces[i].link == GALE_LINK_OTHER;
	capture_parser_unsupported(parser, link_type, refused ? CAPTURE_REFUSED : CAPTURE_GOOD);
}

static inline const char *add_packet(struct capture_parser *parser, uint32_t type,
				     const uint8_t *body, size_t size, struct slab *slab)
{
	const bool swapped = parser->swapped, simple = type == BLOCK_SIMPLE_PACKET;
	const size_t fixed = simple ? SIMPLE_PACKET_BODY : PACKET_BODY;
	if (size < fixed)
		return "a packet block is too short";
	uint32_t port = type == BLOCK_PACKET ? FILE_LOAD(32, swapped, body)
			: simple             ? 0
					     : FILE_LOAD(16, swapped, body);
	if (port >= parser->interface_count)
		return "a packet names an interface that was not described";
	struct capture_interface *interface = &parser->interfaces[port];
	uint32_t wire = FILE_LOAD(32, swapped, body + fixed - 4), captured;
	if (simple) {
		// It has no time of its own, and takes that of the packet before it.
		captured = MIN(MIN(wire, size - fixed), interface->snap_length ?: wire);
	} else {
		captured = FILE_LOAD(32, swapped, body + 12);
		if (captured > size - fixed)
			return "a packet is longer than its block";
		const size_t options = fixed + roundup((size_t)captured, 4);
		if (options < size && type == BLOCK_PACKET)
			interface->dropped_between += read_count(
				swapped, body + options, size - options, OPTION_PACKET_DROPS);
		parser->last_time =
			time_of(interface, (uint64_t)FILE_LOAD(32, swapped, body + 4) << 32 |
						   FILE_LOAD(32, swapped, body + 8));
	}
	if (interface->link == GALE_LINK_OTHER) {
		note_unsupported(parser, interface->link_type, !parser->packets && !slab->count);
		if (parser->state != CAPTURE_GOOD)
			return NULL;
	}
	slab->frames[slab->count++] = (gale_frame){
		.data = body + fixed,
		.time = parser->last_time,
		.captured = captured,
		.wire = wire,
		.port = port,
		.link = interface->link,
	};
	return NULL;
}

// Returns what is wrong with the block, or NULL.
static inline const char *read_block(struct capture_parser *parser, const uint8_t *block,
				     size_t length, struct slab *slab)
{
	if (GALE_LOAD(uint32_t, block + 4) != GALE_LOAD(uint32_t, block + length - 4))
		return "a block's two lengths differ";
	const uint8_t *body = block + BLOCK_HEADER;
	size_t size = length - BLOCK_FRAMING;
	uint32_t type = FILE_LOAD(32, parser->swapped, block);
	switch (type) {
	case BLOCK_PACKET:
	case BLOCK_OLD_PACKET:
	case BLOCK_SIMPLE_PACKET:
		return add_packet(parser, type, body, size, slab);
	case BLOCK_STATISTICS:
		read_statistics(parser, body, size);
		return NULL;
	case BLOCK_INTERFACE:
		parser->descriptions++;
		return add_interface(parser, body, size);
	case BLOCK_SECTION:
		parser->descriptions++;
		parser->dropped = capture_parser_dropped(parser);
		parser->interface_count = 0;
		if (size < SECTION_BODY || FILE_LOAD(32, parser->swapped, body) != BYTE_ORDER_MAGIC)
			return "a section header is wrong";
		return FILE_LOAD(16, parser->swapped, body + 4) == 1
			       ? NULL
			       : "a section is not of version 1";
	default:
		return NULL;
	}
}

static size_t blocks(struct capture_parser *parser, const uint8_t *bytes, size_t size,
		     struct slab *slab)
{
	size_t at = 0;
	while (size - at >= (parser->need = BLOCK_FRAMING)) {
		const uint8_t *block = bytes + at;
		if (GALE_LOAD(uint32_t, block) == BLOCK_SECTION)
			parser->swapped =
				GALE_LOAD(uint32_t, block + BLOCK_HEADER) != BYTE_ORDER_MAGIC;
		uint32_t length = FILE_LOAD(32, parser->swapped, block + 4);
		if (length < BLOCK_FRAMING || length > CAPTURE_RECORD_MAX || length % 4) {
			capture_parser_damaged(parser, "a block claims to have %" PRIu32 " bytes",
					       length);
			break;
		}
		parser->need = length;
		if (size - at < length)
			break;
		const char *damage = read_block(parser, block, length, slab);
		if (damage)
			capture_parser_damaged(parser, "%s", damage);
		if (parser->state != CAPTURE_GOOD)
			break;
		at += length;
	}
	return at;
}

bool pcapng_recognise(struct capture_parser *parser, uint32_t magic)
{
	if (magic == BLOCK_SECTION)
		parser->parse = blocks;
	return parser->parse;
}
