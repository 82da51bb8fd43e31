// SPDX-License-Identifier: BSD-3-Clause
// Finds the exports among the frames of a capture, and puts fragmented ones together.
#pragma once

#include "decoder.h"

enum { REASSEMBLY_SLOTS = 64, FRAGMENT_UNIT = 8, DATAGRAM_ROOM = UINT16_MAX + 1 };

// It has no pointers, so a checkpoint has it as it is.
struct partial_datagram {
	gale_ip src, dst;
	uint32_t id;
	uint32_t size; // 0 until the last fragment has come
	uint32_t units; // how many bits of `present` are set
	int64_t began;
	uint8_t present[DATAGRAM_ROOM / FRAGMENT_UNIT / 8];
	uint8_t bytes[DATAGRAM_ROOM]; // from the UDP header on
};

struct udp_reassembly {
	struct partial_datagram *partials[REASSEMBLY_SLOTS]; // oldest first
	unsigned count;
};

// Gives the decoder the export that this frame holds or completes, if there is one.
void reassembly_read(struct udp_reassembly *reassembly, struct flow_decoder *decoder,
		     const gale_frame *frame);
// Frees what is incomplete. With a decoder, it also counts that as lost.
void reassembly_clear(struct udp_reassembly *reassembly, struct flow_decoder *decoder);
