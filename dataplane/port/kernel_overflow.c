// SPDX-License-Identifier: BSD-3-Clause
// Searches the blocks of a TPACKET_V3 ring by time, length and first bytes.
#include "dataplane/port/kernel_overflow.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <gale/duration.h>
#include <gale/task.h>

enum {
	BLOCK_SIZE = 256 << 10,
	BLOCK_TIMEOUT_MS = 10, // after which the kernel hands over a block that is not full
};

// The kernel stamps a frame for this ring at most this long after it did for the first.
#define LONGEST_COPY (5 * GALE_MILLISECOND)
// Frames from different CPUs are in the first ring in the order of their stamps, to within this.
#define DISORDER GALE_MILLISECOND
// The timer of an older kernel counts jiffies, and may let a block pass once.
#define LONGEST_WAIT (5 * GALE_MILLISECOND * BLOCK_TIMEOUT_MS)

bool kernel_overflow_map(struct kernel_overflow *overflow, size_t bytes)
{
	overflow->block_count = bytes / BLOCK_SIZE;
	const struct tpacket_req3 request = {
		.tp_block_size = BLOCK_SIZE,
		.tp_block_nr = overflow->block_count,
		.tp_frame_size = BLOCK_SIZE,
		.tp_frame_nr = overflow->block_count,
		.tp_retire_blk_tov = BLOCK_TIMEOUT_MS,
	};
	const int fd = overflow->fd;
	if (setsockopt(fd, SOL_PACKET, PACKET_VERSION, &(int){ TPACKET_V3 }, sizeof(int)) != 0 ||
	    setsockopt(fd, SOL_PACKET, PACKET_RX_RING, &request, sizeof(request)) != 0)
		return false;
	void *map = mmap(NULL, (size_t)overflow->block_count * BLOCK_SIZE, PROT_READ | PROT_WRITE,
			 MAP_SHARED, fd, 0);
	overflow->blocks = map == MAP_FAILED ? NULL : map;
	return overflow->blocks;
}

void kernel_overflow_close(const struct kernel_overflow *overflow)
{
	if (overflow->blocks)
		munmap(overflow->blocks, (size_t)overflow->block_count * BLOCK_SIZE);
	if (overflow->fd >= 0)
		close(overflow->fd);
}

// Returns the block that is this many after the oldest, or NULL while the kernel has it.
static struct tpacket_block_desc *block_at(const struct kernel_overflow *overflow, uint32_t after)
{
	const size_t index = (overflow->oldest + after) % overflow->block_count;
	struct tpacket_block_desc *block = (void *)(overflow->blocks + index * BLOCK_SIZE);
	// Pairs with the kernel's handing over of the block.
	return __atomic_load_n(&block->hdr.bh1.block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER
		       ? block
		       : NULL;
}

// A block from the future was filled before the clock stepped back.
void kernel_overflow_discard(struct kernel_overflow *overflow, int64_t time)
{
	for (struct tpacket_block_desc *block; (block = block_at(overflow, 0));) {
		const struct tpacket_bd_ts *last = &block->hdr.bh1.ts_last_pkt;
		const int64_t ends = last->ts_sec * GALE_SECOND + last->ts_nsec;
		if (ends >= time - DISORDER && ends <= gale_now().ns)
			return;
		// Pairs with the kernel's check before it fills the block again.
		__atomic_store_n(&block->hdr.bh1.block_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
		overflow->oldest = (overflow->oldest + 1) % overflow->block_count;
	}
}

// This ring gets each frame after the first ring does. So an earlier frame that differs only beyond
// the cut has an earlier stamp than `time`, and a later one comes later in the search.
gale_bytes kernel_overflow_find(struct kernel_overflow *overflow, const struct tpacket2_hdr *cut,
				int64_t time, bool *may_come)
{
	kernel_overflow_discard(overflow, time);
	*may_come = false;
	for (uint32_t i = 0; i < overflow->block_count; i++) {
		const struct tpacket_block_desc *block = block_at(overflow, i);
		if (!block) {
			*may_come = llabs(gale_now().ns - time) < LONGEST_WAIT;
			break;
		}
		const uint8_t *at = (const uint8_t *)block + block->hdr.bh1.offset_to_first_pkt;
		for (uint32_t left = block->hdr.bh1.num_pkts; left; left--) {
			const struct tpacket3_hdr *whole = (const void *)at;
			const int64_t later_by =
				whole->tp_sec * GALE_SECOND + whole->tp_nsec - time;
			if (later_by > LONGEST_COPY)
				return (gale_bytes){ 0 };
			if (later_by >= 0 && whole->tp_snaplen == cut->tp_len &&
			    !memcmp(at + whole->tp_mac, (const char *)cut + cut->tp_mac,
				    cut->tp_snaplen))
				return (gale_bytes){ at + whole->tp_mac, whole->tp_snaplen };
			at += whole->tp_next_offset;
		}
	}
	return (gale_bytes){ 0 };
}
