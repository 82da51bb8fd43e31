// SPDX-License-Identifier: BSD-3-Clause
// Reads frames in place from a TPACKET_V2 ring, and long ones from its socket.
#include "dataplane/port/kernel_ring.h"

#include <arpa/inet.h>
#include <errno.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/if_packet.h>
#include <pcap/sll.h>

#include <gale/duration.h>
#include <gale/memory.h>
#include <gale/prefetch.h>

enum {
	BLOCK_SIZE = 256 << 10, // no slot spans two blocks
	PREFETCH_SLOTS = 8,
	TAG_SIZE = 4,
	COPY_HEADROOM = sizeof(struct sll_header), // for a tag or a cooked header
	COPIES_SIZE = 2 * (KERNEL_LONGEST_FRAME + COPY_HEADROOM),
};

static bool set_option(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value)) == 0;
}

// The kernel doubles the size that it is given. Without cap_net_admin it first limits that to
// net.core.rmem_max.
bool kernel_ring_reserve_copies(int fd, size_t bytes)
{
	int granted = 0;
	if (!set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, (int)(bytes / 2)))
		set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)(bytes / 2));
	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &granted, &(socklen_t){ sizeof(granted) });
	return (size_t)granted / 2 >= bytes / 2;
}

bool kernel_ring_map(struct kernel_ring *ring, size_t bytes, uint32_t frame_size)
{
	ring->slot_size = roundup(KERNEL_SLOT_HEADER + frame_size, GALE_CACHE_LINE);
	// What is left over at the end of a block is the padding that must follow a frame.
	if (BLOCK_SIZE % ring->slot_size == 0)
		ring->slot_size += GALE_VIEW_PADDING;
	ring->block_count = bytes / BLOCK_SIZE;
	ring->slot_count = ring->block_count * (BLOCK_SIZE / ring->slot_size);
	const struct tpacket_req request = {
		.tp_block_size = BLOCK_SIZE,
		.tp_block_nr = ring->block_count,
		.tp_frame_size = ring->slot_size,
		.tp_frame_nr = ring->slot_count,
	};
	if (!set_option(ring->fd, SOL_PACKET, PACKET_VERSION, TPACKET_V2) ||
	    !set_option(ring->fd, SOL_PACKET, PACKET_RESERVE, TAG_SIZE) ||
	    !set_option(ring->fd, SOL_PACKET, PACKET_COPY_THRESH, 1) ||
	    setsockopt(ring->fd, SOL_PACKET, PACKET_RX_RING, &request, sizeof(request)) != 0)
		return false;
	void *map = mmap(NULL, (size_t)ring->block_count * BLOCK_SIZE, PROT_READ | PROT_WRITE,
			 MAP_SHARED, ring->fd, 0);
	if (map == MAP_FAILED)
		return false;
	ring->oldest = ring->blocks = map;
	ring->copies = gale_resize(NULL, COPIES_SIZE + GALE_VIEW_PADDING, 1);
	return true;
}

void kernel_ring_close(const struct kernel_ring *ring)
{
	if (ring->blocks)
		munmap(ring->blocks, (size_t)ring->block_count * BLOCK_SIZE);
	if (ring->fd >= 0)
		close(ring->fd);
	kernel_overflow_close(&ring->overflow);
	free(ring->copies);
}

static char *slot_after(const struct kernel_ring *ring, const char *slot)
{
	size_t next = slot - ring->blocks + ring->slot_size;
	if (next % BLOCK_SIZE + ring->slot_size <= BLOCK_SIZE)
		return ring->blocks + next;
	next = roundup(next, BLOCK_SIZE);
	return ring->blocks + (next / BLOCK_SIZE == ring->block_count ? 0 : next);
}

static const char *slot_before(const struct kernel_ring *ring, const char *slot)
{
	const size_t at = slot - ring->blocks ?: (ptrdiff_t)ring->block_count * BLOCK_SIZE;
	const size_t unused = at % BLOCK_SIZE ? 0 : BLOCK_SIZE % ring->slot_size;
	return ring->blocks + at - unused - ring->slot_size;
}

// Pairs with the kernel's handing over of the slot.
static uint32_t status_of(const struct tpacket2_hdr *header)
{
	return __atomic_load_n(&header->tp_status, __ATOMIC_ACQUIRE);
}

static int64_t time_of(const struct tpacket2_hdr *header)
{
	return header->tp_sec * GALE_SECOND + header->tp_nsec;
}

// The kernel strips the outermost VLAN tag from a frame, and reports it in the header.
static void restore_tag(gale_frame *frame, uint8_t *data, const struct tpacket2_hdr *header)
{
	enum { ADDRESSES = 2 * ETH_ALEN };
	uint16_t tag[] = { htons(header->tp_vlan_tpid), htons(header->tp_vlan_tci) };
	data -= TAG_SIZE;
	memmove(data, data + TAG_SIZE, ADDRESSES);
	memcpy(data + ADDRESSES, tag, TAG_SIZE);
	frame->data = data;
	frame->captured += TAG_SIZE;
	frame->wire += TAG_SIZE;
}

// For tunnels, PPP, InfiniBand and the like, IP becomes raw IP and all else gets a cooked header.
static void replace_link(gale_frame *frame, uint8_t *data, const struct tpacket2_hdr *header,
			 const struct sockaddr_ll *from)
{
	uint32_t link_size = MIN((uint32_t)(header->tp_net - header->tp_mac), frame->captured);
	frame->data += link_size;
	frame->captured -= link_size;
	frame->wire -= link_size;
	frame->link = GALE_LINK_RAW;
	if (from->sll_protocol == htons(ETH_P_IP) || from->sll_protocol == htons(ETH_P_IPV6))
		return;

	struct sll_header cooked = {
		.sll_pkttype = htons(from->sll_pkttype),
		.sll_hatype = htons(from->sll_hatype),
		.sll_protocol = from->sll_protocol,
	};
	frame->data = memcpy(data + link_size - sizeof(cooked), &cooked, sizeof(cooked));
	frame->captured += sizeof(cooked);
	frame->wire += sizeof(cooked);
	frame->link = GALE_LINK_COOKED;
}

static inline void describe(gale_frame *frame, const struct tpacket2_hdr *header, uint8_t *data,
			    uint32_t captured)
{
	const struct sockaddr_ll *from =
		(const void *)((const char *)header + TPACKET_ALIGN(sizeof(*header)));
	*frame = (gale_frame){
		.data = data,
		.time = time_of(header),
		.captured = captured,
		.wire = header->tp_len,
		.link = GALE_LINK_ETHERNET,
		.direction = from->sll_pkttype == PACKET_OUTGOING ? GALE_OUTBOUND : GALE_INBOUND,
		.ifindex = from->sll_ifindex,
	};
	if (from->sll_hatype != ARPHRD_ETHER && from->sll_hatype != ARPHRD_LOOPBACK)
		replace_link(frame, data, header, from);
	else if (header->tp_status & TP_STATUS_VLAN_VALID && captured >= ETH_HLEN)
		restore_tag(frame, data, header);
}

// The frames of one burst whose copies wait on the socket, in the same order.
struct kernel_copies {
	struct iovec places[GALE_BURST_MAX];
	const struct tpacket2_hdr *headers[GALE_BURST_MAX];
	gale_frame *frames[GALE_BURST_MAX];
	unsigned count;
	size_t size;
};

// Returns a place for a long frame, or NULL if the burst has no room for another.
static uint8_t *place_copy(const struct kernel_ring *ring, struct kernel_copies *copies,
			   size_t size)
{
	const size_t at = copies->size + COPY_HEADROOM;
	if (at + size > COPIES_SIZE)
		return NULL;
	copies->size = at + size;
	return ring->copies + at;
}

// Describes a frame that does not fit its slot. Returns false if the burst must end before it.
static bool take_long_frame(struct kernel_ring *ring, struct kernel_copies *copies,
			    struct tpacket2_hdr *header, gale_frame *frame)
{
	uint8_t *data = (uint8_t *)header + header->tp_mac;
	gale_bytes whole = { 0 };
	if (header->tp_status & TP_STATUS_COPY) {
		const size_t size = MIN(header->tp_len, (uint32_t)KERNEL_LONGEST_FRAME);
		uint8_t *place = place_copy(ring, copies, size);
		if (!place)
			return false;
		copies->places[copies->count] = (struct iovec){ place, size };
		copies->headers[copies->count] = header;
		copies->frames[copies->count++] = frame;
	} else {
		if (ring->overflow.blocks)
			whole = kernel_overflow_find(&ring->overflow, header, time_of(header),
						     &ring->waiting);
		if (ring->waiting || (whole.size && !(data = place_copy(ring, copies, whole.size))))
			return false;
		if (whole.size)
			memcpy(data, whole.data, whole.size);
		else
			gale_count(&ring->cut, 1);
	}
	describe(frame, header, data, whole.size ?: header->tp_snaplen);
	return true;
}

static void fetch_copies(struct kernel_ring *ring, struct kernel_copies *copies)
{
	struct mmsghdr messages[GALE_BURST_MAX];
	for (unsigned i = 0; i < copies->count; i++)
		messages[i] =
			(struct mmsghdr){ { .msg_iov = &copies->places[i], .msg_iovlen = 1 } };
	unsigned fetched = 0;
	while (fetched < copies->count) {
		const int got = recvmmsg(ring->fd, messages + fetched, copies->count - fetched,
					 MSG_DONTWAIT, NULL);
		// The socket reports once that its interface went down, and then goes on.
		if (got < 0 && errno != ENETDOWN)
			break;
		fetched += MAX(got, 0);
	}
	for (unsigned i = 0; i < fetched; i++)
		describe(copies->frames[i], copies->headers[i], copies->places[i].iov_base,
			 messages[i].msg_len);
	gale_count(&ring->cut, copies->count - fetched);
}

unsigned kernel_ring_read(struct kernel_ring *ring, gale_frame frames[GALE_BURST_MAX],
			  uint32_t *longest)
{
	struct kernel_copies copies;
	copies.count = copies.size = 0;
	char *slot = atomic_load_explicit(&ring->oldest, memory_order_relaxed);
	const size_t ahead = (size_t)PREFETCH_SLOTS * ring->slot_size;
	unsigned count = 0;
	ring->waiting = false;
	for (; count < GALE_BURST_MAX; count++, slot = slot_after(ring, slot)) {
		struct tpacket2_hdr *header = (void *)slot;
		const uint32_t status = status_of(header);
		if (!(status & TP_STATUS_USER))
			break;
		gale_prefetch_to_write(slot + ahead, 1);
		gale_prefetch(slot + ahead + GALE_CACHE_LINE, 1);
		*longest = MAX(*longest, header->tp_len);
		// A frame that the filter has shortened is not one that was too long for its slot.
		if (!(status & TP_STATUS_COPY) &&
		    (header->tp_snaplen == header->tp_len || !ring->whole_frames))
			describe(&frames[count], header, (uint8_t *)slot + header->tp_mac,
				 header->tp_snaplen);
		else if (!take_long_frame(ring, &copies, header, &frames[count]))
			break;
	}
	if (copies.count)
		fetch_copies(ring, &copies);
	if (count && ring->overflow.blocks)
		kernel_overflow_discard(&ring->overflow, frames[count - 1].time);
	return ring->held = count;
}

// When the ring became full, or 0 if it is not. It is full if the kernel has already refilled the
// slot before the oldest.
static int64_t full_now_since(const struct kernel_ring *ring)
{
	const struct tpacket2_hdr *newest = (const void *)slot_before(ring, ring->oldest);
	return status_of(newest) & TP_STATUS_USER ? time_of(newest) : 0;
}

void kernel_ring_release(struct kernel_ring *ring)
{
	const int64_t full_since = full_now_since(ring);
	if (full_since)
		atomic_compare_exchange_strong(&ring->full_since, &(int64_t){ 0 }, full_since);
	char *slot = atomic_load_explicit(&ring->oldest, memory_order_relaxed);
	for (unsigned i = 0; i < ring->held; i++, slot = slot_after(ring, slot)) {
		struct tpacket2_hdr *header = (void *)slot;
		// Pairs with the kernel's check before it fills the slot again.
		__atomic_store_n(&header->tp_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
	}
	atomic_store_explicit(&ring->oldest, slot, memory_order_release); // for full_now_since
}

// A ring drops nothing before it is full, which narrows down the loss after a long stall.
uint32_t kernel_ring_take_drops(struct kernel_ring *ring, int64_t *since)
{
	// An interface that goes down leaves an error on the socket. Until that has been read, it
	// would end every sleep of the task.
	getsockopt(ring->fd, SOL_SOCKET, SO_ERROR, &(int){ 0 }, &(socklen_t){ sizeof(int) });
	struct tpacket_stats since_last = { 0 };
	getsockopt(ring->fd, SOL_PACKET, PACKET_STATISTICS, &since_last,
		   &(socklen_t){ sizeof(since_last) });
	// The ring is looked at first, because the task sets full_since before it makes room.
	const int64_t full_now = since_last.tp_drops ? full_now_since(ring) : 0;
	*since = atomic_exchange(&ring->full_since, 0) ?: full_now;
	return since_last.tp_drops;
}
