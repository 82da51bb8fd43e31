// SPDX-License-Identifier: BSD-3-Clause
// Finds the frames of a pcap, pcapng or ERF capture, which it is given in slabs that are cut
// anywhere. It does no I/O, so several threads may read the slabs and then feed them to it in
// order.
#pragma once

#include "dataplane/packet/erf.h"
#include "dataplane/packet/slab.h"

// A record or block that claims to be larger than this is treated as damage.
enum { CAPTURE_RECORD_MAX = 16 << 20 };

enum capture_state {
	CAPTURE_GOOD,
	CAPTURE_FOREIGN, // the file is not a capture
	CAPTURE_REFUSED, // it is a capture, but none of it can be read
	CAPTURE_BROKEN, // the frames listed so far are right, and no more follow
};

struct capture_interface {
	uint64_t ticks; // per second
	int64_t offset; // seconds
	uint32_t snap_length, link_type;
	uint32_t tick_ns; // 0 unless that is a whole number
	gale_link_layer link;
	// What a pcapng file says was lost: in its last statistics, and summed over its packets.
	uint64_t dropped, dropped_between;
};

// Zero-initialise one.
struct capture_parser {
	enum capture_state state;
	// A phrase to follow the file's name. In the good state, it is about skipped frames.
	char error[160];

	// Parses the whole records in these bytes, returns their total size and sets `need`.
	size_t (*parse)(struct capture_parser *parser, const uint8_t *bytes, size_t size,
			struct slab *slab);
	size_t need; // the next record has at least this many bytes
	gale_buffer carry; // the start of that record, from earlier slabs

	uint64_t offset, packets; // so far, in whole records
	uint64_t descriptions; // blocks so far that change how later frames are read
	int64_t last_time;
	bool swapped; // the file's byte order is not the host's
	uint32_t record_header; // its size, in a pcap file
	struct capture_interface *interfaces;
	size_t interface_count;
	uint64_t dropped; // on the interfaces of earlier sections
};

// Lists the frames that end in the slab's bytes. Returns false once the state is no longer good.
bool capture_parser_feed(struct capture_parser *parser, struct slab *slab);

// Tells the parser that no more bytes follow. `cause` is NULL at the normal end of the file.
void capture_parser_finish(struct capture_parser *parser, const char *cause);

// How many frames the capture says were lost before they could be written to it.
uint64_t capture_parser_dropped(const struct capture_parser *parser);

void capture_parser_release(struct capture_parser *parser);

// The rest is for the files of the formats.

// Each sets parser->parse and returns true if a file's first four bytes are those of its format.
bool pcap_recognise(struct capture_parser *parser, uint32_t magic);
bool pcapng_recognise(struct capture_parser *parser, uint32_t magic);

// ERF has no magic number, and is told by the first ERF_HEADER bytes.
bool erf_recognise(struct capture_parser *parser, const uint8_t *header);

enum { FOREIGN_SIGNATURE_MAX = 80 };

// Ends a file that is in none of these formats. If its first bytes show it to be a capture of
// another format, the error names that.
void foreign_refuse(struct capture_parser *parser, const uint8_t *start, size_t size);

// Ends the capture at the current record.
void capture_parser_damaged(struct capture_parser *parser, const char *format, ...)
	GALE_PRINTF(2, 3);

// Reports a link type that cannot be decoded, and enters that state.
void capture_parser_unsupported(struct capture_parser *parser, uint32_t link_type,
				enum capture_state state);

// Reads an integer of 16, 32 or 64 bits in the file's byte order.
#define FILE_LOAD(bits, swapped, at)                                                               \
	((swapped) ? __builtin_bswap##bits(GALE_LOAD(uint##bits##_t, at))                          \
		   : GALE_LOAD(uint##bits##_t, at))
