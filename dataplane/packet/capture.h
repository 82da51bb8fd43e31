// SPDX-License-Identifier: BSD-3-Clause
// Lists the frames of a pcap or pcapng capture, which is given in pieces cut anywhere. It does no
// I/O, so the pieces may be read by several threads and then be given to it in order.
#pragma once

#include "dataplane/packet/slab.h"

// Records and blocks that claim to be larger are taken for damage.
enum { CAPTURE_RECORD_MAX = 16 << 20 };

enum capture_state {
	CAPTURE_GOOD,
	CAPTURE_FOREIGN, // no capture at all
	CAPTURE_REFUSED, // none of it can be read
	CAPTURE_BROKEN, // the frames listed so far are right, and no more follow
};

struct capture_interface {
	uint64_t ticks; // in a second
	int64_t offset; // seconds
	uint32_t snap_length, link_type;
	uint32_t tick_ns; // 0 unless that is a whole number
	uint8_t link;
};

// Zero-initialise one.
struct capture {
	enum capture_state state;
	char error[160]; // a phrase to follow the file's name; in a good state, about frames passed
			 // over

	// Lists whole records and returns their size. Where it stops, it sets `need`.
	size_t (*parse)(struct capture *capture, const uint8_t *bytes, size_t size,
			struct slab *slab);
	size_t need; // bytes that the next record has at least
	struct spill carry; // the start of that record
	size_t carried;

	uint64_t offset, packets; // so far, in whole records
	int64_t last_time;
	bool swapped;
	uint32_t record_header; // of pcap
	struct capture_interface *interfaces;
	size_t interface_count;
};

// Lists the frames that end in the slab's bytes. False once the state is no longer good.
bool capture_feed(struct capture *capture, struct slab *slab);

// There are no more bytes, for the `cause` given or, with NULL, because the file ends.
void capture_finish(struct capture *capture, const char *cause);

void capture_release(struct capture *capture);
