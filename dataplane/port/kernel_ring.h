// SPDX-License-Identifier: BSD-3-Clause
// The receive ring of one packet socket.
//
// It is a TPACKET_V2 ring, which has a slot for each frame and shows the frame at once. TPACKET_V3
// packs frames more tightly, but hands them over a block at a time, by a timer of milliseconds, and
// so also spends a whole block on a single frame. Slots are small, so that there are many. Of a
// frame that does not fit its slot, the kernel queues a whole copy on the socket as well.
//
// One task reads and releases. The monitor's thread may call kernel_ring_take_drops meanwhile.
#pragma once

#include <stdatomic.h>

#include "dataplane/port/driver.h"
#include "dataplane/port/kernel_overflow.h"

enum {
	KERNEL_LONGEST_FRAME = 256 << 10, // that is kept whole
	KERNEL_SLOT_HEADER = 84, // the most bytes of a slot that come before the frame
};

struct kernel_ring {
	int fd;
	bool whole_frames; // the socket's filter shortens none
	char *blocks;
	uint32_t block_count, slot_size, slot_count;
	char *_Atomic oldest; // the first slot that has not been released
	unsigned held; // how many slots from that one have been read
	uint8_t *copies; // of the long frames among those
	struct kernel_overflow overflow; // for those that the socket has no room for
	bool waiting; // set by read: the next frame has not come out of that ring yet
	gale_counter cut; // frames that did not fit their slot, and of which there was no copy
	// When the ring became full, if the task has found it so since the monitor last took this.
	_Atomic int64_t full_since;
};

// Lets the socket queue this many bytes of long frames. Returns false if it may queue only fewer.
bool kernel_ring_reserve_copies(int fd, size_t bytes);

// Gives the socket a ring of about this size, whose slots hold `frame_size` bytes besides an
// Ethernet header. False sets errno.
bool kernel_ring_map(struct kernel_ring *ring, size_t bytes, uint32_t frame_size);
void kernel_ring_close(const struct kernel_ring *ring);

// These are as in struct port_driver. read raises *longest to the length of its longest frame.
unsigned kernel_ring_read(struct kernel_ring *ring, gale_frame frames[GALE_BURST_MAX],
			  uint32_t *longest);
void kernel_ring_release(struct kernel_ring *ring);

// Returns how many frames were dropped since the last call. None was before *since, which may be 0.
uint32_t kernel_ring_take_drops(struct kernel_ring *ring, int64_t *since);
