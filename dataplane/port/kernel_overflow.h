// SPDX-License-Identifier: BSD-3-Clause
// A second ring, which keeps the long frames that a packet socket has no room to queue.
//
// Without cap_net_admin, net.core.rmem_max lets a socket queue only a few offloaded frames, but no
// limit applies to rings. So a second socket copies every long frame into a TPACKET_V3 ring, which
// packs frames of any size. The first ring still gives the order, the times and the drops. This one
// is searched only for a frame whose copy is missing, so only then does its timer delay anything.
#pragma once

#include <linux/if_packet.h>

#include <gale/value.h>

struct kernel_overflow {
	int fd; // -1 if there is no such ring
	char *blocks;
	uint32_t block_count, oldest;
};

// Gives the socket a ring of about this size. False sets errno.
bool kernel_overflow_map(struct kernel_overflow *overflow, size_t bytes);
void kernel_overflow_close(const struct kernel_overflow *overflow);

// Gives the kernel back the blocks that neither a frame of this time nor a later one can be in.
void kernel_overflow_discard(struct kernel_overflow *overflow, int64_t time);

// Finds the whole of a frame that the first ring has cut, and stamped with this time. It is valid
// until the next call. If it is not found, the size is 0, and *may_come says whether to ask again.
gale_bytes kernel_overflow_find(struct kernel_overflow *overflow, const struct tpacket2_hdr *cut,
				int64_t time, bool *may_come);
