// SPDX-License-Identifier: BSD-3-Clause
// Finds the copies that a mirror port makes of a packet, as when it sees the packet both enter and
// leave a switch or router (docs/reference/packets.md). A frame is a copy if the latest frame with
// the same fingerprint is at most `window` away in time.
//
// A fingerprint covers the IP packet, apart from what a hop may change: the TTL, the DSCP and ECN
// bits, and the checksum and options of IPv4. For a frame with no IP packet, it covers every byte.
// Packets that were cut at different points are compared over the bytes that both have. A cut
// packet is never a copy unless it has an id, a checksum or a sequence number to vouch for the
// rest.
#pragma once

#include <gale/packet.h>

typedef struct gale_dedupe gale_dedupe;

typedef struct {
	uint64_t hash; // of all that is compared
	uint64_t header_hash; // of the IP header's part in that
	uint32_t from, size; // the place in the frame of the compared bytes behind the IP header
	enum __attribute__((packed)) {
		GALE_PRINT_WHOLE,
		GALE_PRINT_CUT,
		GALE_PRINT_UNCERTAIN, // too little was captured to tell it from another packet
	} kind;
	bool first_fragment; // even if it is a copy, gale_fragments_resolve needs to see it
} gale_fingerprint;

// It draws on this task's budget. Unless `tunnels` is NULL, it compares the packets inside them.
GALE_API gale_dedupe *gale_dedupe_new(gale_task *task, int64_t window, const gale_tunnels *tunnels);
GALE_API void gale_dedupe_free(gale_dedupe *dedupe); // accepts NULL

// For checkpoints of captures: every task that shares it calls this from open.
GALE_API void gale_dedupe_keep(gale_dedupe *dedupe, gale_task *task);

// This is most of the work, and any number of threads may do it at once. `shift` is that of a
// gale_chunk, or else 0. It differs between the passes of a loop, which are no copies of each
// other.
GALE_API void gale_dedupe_fingerprint(const gale_dedupe *dedupe, const gale_frame *frames,
				      uint32_t count, int64_t shift,
				      gale_fingerprint *fingerprints);

// Takes the next frames of the input, and says of each whether it is a copy. One thread at a time
// may call it, and the result does not depend on how the input is divided among the calls. Returns
// false if the budget had no room for a fingerprint, so that copies may be missed.
GALE_API bool gale_dedupe_mark(gale_dedupe *dedupe, const gale_frame *frames,
			       const gale_fingerprint *fingerprints, uint32_t count, int64_t shift,
			       bool *is_copy);

// A hash by which to recognise a packet at another tap, in any process. It covers what a
// fingerprint does, but at most `limit` bytes behind the IP header, and not the checksum of TCP or
// UDP, which a capture on the sender has before the NIC fills it in. *cut says that some of it was
// not captured.
GALE_API uint64_t gale_packet_identity(const gale_frame *frame, const gale_packet *packet,
				       uint32_t limit, bool *cut);
