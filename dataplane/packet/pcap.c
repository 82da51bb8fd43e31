// SPDX-License-Identifier: BSD-3-Clause
// The classic pcap format: one header, then records.
#include <inttypes.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/packet/parser.h"

#define MAGIC_MICROSECONDS 0xa1b2c3d4
#define MAGIC_NANOSECONDS 0xa1b23c4d
#define MAGIC_LONG_RECORDS 0xa1b2cd34 // old Linux, and some home routers

enum { FILE_HEADER = 24, RECORD_HEADER = 16, LONG_RECORD_HEADER = 24 };

// Some writers exceed the snap length that they declare, so libpcap's largest is always allowed.
enum { USUAL_SNAP_LENGTH = 256 << 10 };

// Each record is found from the length of the last, so every cache miss is waited for in full.
enum { BYTES_AHEAD = 512 };

static inline __attribute__((always_inline)) size_t list_records(struct capture_parser *parser,
								 const uint8_t *bytes, size_t size,
								 struct slab *slab, bool swapped)
{
	const struct capture_interface interface = parser->interfaces[0];
	const size_t header = parser->record_header;
	const uint8_t *record = bytes, *end = bytes + size;
	gale_frame *frame = slab->frames + slab->count;
	int64_t previous = slab->count ? frame[-1].time : 0, steps = 0;
	size_t need;
	while ((size_t)(end - record) >= (need = header)) {
		__builtin_prefetch((const void *)((uintptr_t)record + BYTES_AHEAD));
		uint32_t captured = FILE_LOAD(32, swapped, record + 8);
		if (captured > interface.snap_length) {
			capture_parser_damaged(parser, "a packet claims to have %" PRIu32 " bytes",
					       captured);
			break;
		}
		need += captured;
		if ((size_t)(end - record) < need)
			break;
		const int64_t time =
			FILE_LOAD(32, swapped, record) * GALE_SECOND +
			(int64_t)FILE_LOAD(32, swapped, record + 4) * interface.tick_ns;
		steps |= time - previous;
		previous = time;
		*frame++ = (gale_frame){
			.data = record + header,
			.time = time,
			.captured = captured,
			.wire = FILE_LOAD(32, swapped, record + 12),
			.link = interface.link,
		};
		record = frame[-1].data + captured;
	}
	parser->need = need;
	const bool ascends = slab->ascending == slab->count && steps >= 0;
	slab->count = frame - slab->frames;
	slab->ascending = ascends ? slab->count : 0;
	return record - bytes;
}

static size_t records(struct capture_parser *parser, const uint8_t *bytes, size_t size,
		      struct slab *slab)
{
	return parser->swapped ? list_records(parser, bytes, size, slab, true)
			       : list_records(parser, bytes, size, slab, false);
}

static size_t file_header(struct capture_parser *parser, const uint8_t *bytes, size_t size,
			  struct slab *slab)
{
	parser->need = FILE_HEADER;
	if (size < FILE_HEADER)
		return 0;
	uint32_t magic = FILE_LOAD(32, parser->swapped, bytes);
	uint32_t snap_length = FILE_LOAD(32, parser->swapped, bytes + 16);
	// The upper bits describe the frame check sequence.
	uint32_t link_type = FILE_LOAD(32, parser->swapped, bytes + 20) & UINT16_MAX;
	struct capture_interface interface = {
		.snap_length = MIN(MAX(snap_length, USUAL_SNAP_LENGTH), CAPTURE_RECORD_MAX),
		.tick_ns = magic == MAGIC_NANOSECONDS ? 1 : GALE_MICROSECOND,
		.link = gale_link_of_type(link_type),
	};
	if (interface.link == GALE_LINK_OTHER) {
		capture_parser_unsupported(parser, link_type, CAPTURE_REFUSED);
		return 0;
	}
	GALE_APPEND(parser->interfaces, parser->interface_count, interface);
	parser->record_header = magic == MAGIC_LONG_RECORDS ? LONG_RECORD_HEADER : RECORD_HEADER;
	parser->parse = records;
	return FILE_HEADER + records(parser, bytes + FILE_HEADER, size - FILE_HEADER, slab);
}

static bool is_magic(uint32_t magic)
{
	return magic == MAGIC_MICROSECONDS || magic == MAGIC_NANOSECONDS ||
	       magic == MAGIC_LONG_RECORDS;
}

bool pcap_recognise(struct capture_parser *parser, uint32_t magic)
{
	parser->swapped = is_magic(__builtin_bswap32(magic));
	if (parser->swapped || is_magic(magic))
		parser->parse = file_header;
	return parser->parse;
}
