// SPDX-License-Identifier: BSD-3-Clause
// The capture formats that Gale does not read, but can name.
#include <stdio.h>

#include "dataplane/packet/parser.h"

#define SIGNATURE(offset, text) (offset), sizeof(text) - 1, (text)

static const struct foreign_format {
	const char *name;
	size_t offset, size; // their sum is at most FOREIGN_SIGNATURE_MAX
	const char *signature;
	const char *command; // that converts it, unless editcap does
} formats[] = {
	{ "Sun snoop", SIGNATURE(0, "snoop\0\0\0") },
	{ "Microsoft NetMon", SIGNATURE(0, "GMBU") },
	{ "Microsoft NetMon", SIGNATURE(0, "RTSS") },
	{ "Sniffer", SIGNATURE(0, "TRSNIFF data") },
	{ "NetXray or Sniffer", SIGNATURE(0, "XCP\0") },
	{ "NetXray or Sniffer", SIGNATURE(0, "VL\0\0") },
	{ "OmniPeek", SIGNATURE(0, "\177ver") },
	{ "Viavi Observer", SIGNATURE(0, "ObserverPktBuff") },
	{ "Colasoft Capsa", SIGNATURE(0, "cpse") },
	{ "AIX iptrace", SIGNATURE(0, "iptrace ") },
	{ "HP-UX nettl", SIGNATURE(0, "TR\0d\0\0\0\0") },
	{ "HP-UX nettl", SIGNATURE(0, "\0\0\0\1\0\0\0\0\0\7\xd0\0") },
	{ "InfoVista 5View", SIGNATURE(0, "\xaa\xaa\xaa\xaa") },
	{ "Novell LANalyzer", SIGNATURE(0, "\1\x10\x4c\0") },
	{ "Novell LANalyzer", SIGNATURE(0, "\7\x10\x4c\0") },
	{ "Visual Networks", SIGNATURE(0, "\5VNF") },
	{ "Tektronix K12", SIGNATURE(0, "\0\0\2\0\x12\5\0\x10") },
	{ "Tektronix K12 text", SIGNATURE(0, "+---------+---------------+----------+") },
	{ "NetScaler", SIGNATURE(4, "NetScaler") },
	{ "Bluetooth btsnoop", SIGNATURE(0, "btsnoop\0") },
	{ "Windows ETL", SIGNATURE(72, "\2\0\2\xc0"), "etl2pcapng FILE NEW.pcapng" },
	{ "legacy lz4", SIGNATURE(0, "\2\x21\x4c\x18"), "lz4 -d FILE NEW.pcap" },
};

void foreign_refuse(struct capture_parser *parser, const uint8_t *start, size_t size)
{
	for (size_t i = 0; i < GALE_COUNT(formats); i++) {
		const struct foreign_format *format = &formats[i];
		if (size < format->offset + format->size ||
		    memcmp(start + format->offset, format->signature, format->size) != 0)
			continue;
		parser->state = CAPTURE_REFUSED;
		snprintf(parser->error, sizeof parser->error,
			 "the %s format is not supported; convert the file with `%s`", format->name,
			 format->command ?: "editcap -F pcapng FILE NEW.pcapng");
		return;
	}
	parser->state = CAPTURE_FOREIGN;
	snprintf(parser->error, sizeof parser->error, "%s",
		 size ? "not a pcap or pcapng capture, nor ERF" : "empty, so not a capture");
}
