// SPDX-License-Identifier: BSD-3-Clause
// Finds the copies that a mirror port makes of a packet, as when it sees the packet both enter and
// leave a switch or router (docs/packets.md). A frame is a copy if the latest frame with the same
// fingerprint is at most `window` away in time.
//
// A fingerprint covers the IP packet, apart from what a hop may change: the TTL, the DSCP and ECN
// bits, and the checksum and options of IPv4. For a frame with no IP packet, it covers every byte.
#pragma once

#include <gale/packet.h>

typedef struct gale_dedupe gale_dedupe;

// It draws on this task's budget. Unless `tunnels` is NULL, it compares the packets inside them.
GALE_API gale_dedupe *gale_dedupe_new(gale_task *task, int64_t window, const gale_tunnels *tunnels);
GALE_API void gale_dedupe_free(gale_dedupe *dedupe); // accepts NULL

// This is most of the work, and any number of threads may do it at once. `shift` is that of a
// gale_chunk, or else 0. It differs between the passes of a loop, which are no copies of each
// other.
GALE_API void gale_dedupe_fingerprint(const gale_dedupe *dedupe, const gale_frame *frames,
				      uint32_t count, int64_t shift, uint64_t *fingerprints);

// Takes the next frames of the input, and says of each whether it is a copy. One thread at a time
// may call it, and the result does not depend on how the input is divided among the calls. Returns
// false if the budget had no room for a fingerprint, so that copies may be missed.
GALE_API bool gale_dedupe_mark(gale_dedupe *dedupe, const gale_frame *frames,
			       const uint64_t *fingerprints, uint32_t count, int64_t shift,
			       bool *is_copy);
