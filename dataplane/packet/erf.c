// SPDX-License-Identifier: BSD-3-Clause
// Endace's ERF format: records with no file header. Each has a time, a type, flags, its own length,
// a count of losses or a colour, and the length of its frame on the wire.
#include <endian.h>
#include <stdio.h>
#include <sys/param.h>

#include "dataplane/packet/parser.h"

enum { TYPE_AT = 8, FLAGS_AT = 9, LENGTH_AT = 10, WIRE_AT = 14 };
enum { MORE_HEADERS = 0x80, EXTENSION_HEADER = 8, ETHERNET_PADDING = 2, FLAGS_PORT = 3 };
enum { TYPE_METADATA = 27, TYPE_PADDING = 48 };

static unsigned type_of(const uint8_t *record)
{
	return record[TYPE_AT] & ~MORE_HEADERS;
}

static bool has_frame(const uint8_t *record)
{
	return type_of(record) != TYPE_METADATA && type_of(record) != TYPE_PADDING;
}

// Ethernet and packet over SONET each have further types, for records with a colour or a hash.
gale_link_layer erf_link(const uint8_t *record)
{
	switch (type_of(record)) {
	case 2:
	case 11:
	case 16:
	case 20:
		return GALE_LINK_ETHERNET;
	case 1:
	case 10:
	case 15:
	case 19:
		return GALE_LINK_PPP_SERIAL;
	case 22:
	case 23:
		return GALE_LINK_RAW;
	default:
		return GALE_LINK_OTHER;
	}
}

size_t erf_header_size(const uint8_t *record, size_t size)
{
	size_t at = ERF_HEADER;
	for (bool more = record[TYPE_AT] & MORE_HEADERS; more; at += EXTENSION_HEADER)
		more = at < size && record[at] & MORE_HEADERS;
	return at + (erf_link(record) == GALE_LINK_ETHERNET ? ETHERNET_PADDING : 0);
}

// The time is in seconds, with 32 bits before the binary point and 32 behind it.
static int64_t time_of(const uint8_t *record)
{
	const uint64_t time = le64toh(GALE_LOAD(uint64_t, record));
	const uint64_t fraction = ((time & UINT32_MAX) * GALE_SECOND + (1U << 31)) >> 32;
	return (int64_t)((time >> 32) * GALE_SECOND + fraction);
}

static size_t records(struct capture_parser *parser, const uint8_t *bytes, size_t size,
		      struct slab *slab)
{
	size_t at = 0;
	for (; size - at >= (parser->need = ERF_HEADER); at += parser->need) {
		const uint8_t *record = bytes + at;
		const uint32_t length = gale_load_be16(record + LENGTH_AT);
		if (size - at < (parser->need = length))
			break;
		const size_t header =
			length < ERF_HEADER ? ERF_HEADER : erf_header_size(record, length);
		if (header > length || !type_of(record) || type_of(record) > TYPE_PADDING) {
			capture_parser_damaged(parser, "an ERF record has a wrong length or type");
			break;
		}
		if (!has_frame(record))
			continue;
		if (erf_link(record) == GALE_LINK_OTHER && !parser->error[0])
			snprintf(parser->error, sizeof parser->error,
				 "ERF records of type %u are not supported; their frames were "
				 "counted as not IP",
				 type_of(record));
		const uint32_t wire = gale_load_be16(record + WIRE_AT);
		slab->frames[slab->count++] = (gale_frame){
			.data = record + header,
			.time = time_of(record),
			.captured = MIN(length - header, wire), // the rest is padding
			.wire = wire,
			.port = record[FLAGS_AT] & FLAGS_PORT,
			.link = erf_link(record),
		};
	}
	return at;
}

// A first record must have a zero byte as no text does, and either a likely time or two lengths
// that agree. If it is of a type that Gale cannot decode, it must have both.
bool erf_recognise(struct capture_parser *parser, const uint8_t *header)
{
	enum { YEAR_1997 = 852076800, HEADERS_AND_PADDING_MAX = 64 };
	const int length = gale_load_be16(header + LENGTH_AT) - ERF_HEADER;
	const int wire = gale_load_be16(header + WIRE_AT);
	const bool known = erf_link(header) != GALE_LINK_OTHER || !has_frame(header);
	const bool agree = wire > 0 && length >= wire && length <= wire + HEADERS_AND_PADDING_MAX;
	const bool timely = wire > 0 && time_of(header) > YEAR_1997 * GALE_SECOND;
	const bool defined = type_of(header) && type_of(header) < TYPE_METADATA;
	if (length > 0 && memchr(header + LENGTH_AT, 0, ERF_HEADER - LENGTH_AT) &&
	    (known ? agree || timely : defined && agree && timely))
		parser->parse = records;
	return parser->parse;
}
