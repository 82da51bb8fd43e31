// SPDX-License-Identifier: BSD-3-Clause
// Receives copies of a kernel interface's frames in both directions, and reads them in place from
// TPACKET_V3 rings. The host keeps its traffic.
//
// DPDK's af_packet driver is not used: it cuts long frames, has the kernel reassemble fragments,
// rewrites the outer tag of QinQ and counts no loss.
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <pcap/sll.h>

#include <gale/memory.h>

#include "dataplane/port/any.h"
#include "dataplane/port/host.h"

enum {
	BLOCK_SIZE = 256 << 10, // also the longest frame that is kept whole
	PORT_BLOCKS = 256, // shared out among the queues
	MIN_BLOCKS = 64,
	RETIRE_MS = 10, // the kernel hands over a block that is not full after this long
	// This holds any frame that was on a wire, and the headers of any GRO or TSO frame.
	HEADERS_SIZE = 9728,
	IPV4_HEADERS_SIZE = 128, // a link header, IPv4 with options, and the fixed part of TCP
	TAG_SIZE = 4,
};

struct kernel_port {
	struct host_link link;
	struct any_interfaces *any; // NULL unless this is the port `any`
};

struct kernel_ring {
	int fd;
	char *blocks;
	unsigned block_count, block;
	char *next; // the next frame of the current block
	uint32_t left; // frames of that block not yet read
	// When the ring became full, if the task has found it so since the monitor last took this.
	_Atomic int64_t full_since;
	struct any_floods floods;
};

static struct tpacket_hdr_v1 *block_at(const struct kernel_ring *ring, unsigned index)
{
	void *block = ring->blocks + (size_t)index * BLOCK_SIZE;
	return &((struct tpacket_block_desc *)block)->hdr.bh1;
}

static struct tpacket_hdr_v1 *current_block(const struct kernel_ring *ring)
{
	return block_at(ring, ring->block);
}

// The time of a block's last frame, or 0 if the kernel has not handed the block over.
static int64_t filled_at(const struct tpacket_hdr_v1 *block)
{
	if (!(__atomic_load_n(&block->block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER))
		return 0;
	return block->ts_last_pkt.ts_sec * GALE_SECOND + block->ts_last_pkt.ts_nsec;
}

// The kernel strips the outermost VLAN tag from a frame, and reports it in the header.
static void restore_tag(gale_frame *frame, uint8_t *data, const struct tpacket3_hdr *header)
{
	enum { ADDRESSES = 2 * ETH_ALEN };
	uint16_t tag[] = { htons(header->hv1.tp_vlan_tpid), htons(header->hv1.tp_vlan_tci) };
	data -= TAG_SIZE;
	memmove(data, data + TAG_SIZE, ADDRESSES);
	memcpy(data + ADDRESSES, tag, TAG_SIZE);
	frame->data = data;
	frame->captured += TAG_SIZE;
	frame->wire += TAG_SIZE;
}

// For tunnels, PPP, InfiniBand and the like, IP becomes raw IP and all else gets a cooked header.
static void replace_link(gale_frame *frame, char *start, const struct sockaddr_ll *from)
{
	const struct tpacket3_hdr *header = (void *)start;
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
	frame->data = memcpy(start + header->tp_mac + link_size - sizeof(cooked), &cooked,
			     sizeof(cooked));
	frame->captured += sizeof(cooked);
	frame->wire += sizeof(cooked);
	frame->link = GALE_LINK_COOKED;
}

static void take_frame(struct kernel_ring *ring, gale_frame *frame)
{
	char *start = ring->next;
	const struct tpacket3_hdr *header = (void *)start;
	const struct sockaddr_ll *from = (void *)(start + TPACKET_ALIGN(sizeof(*header)));
	ring->next += header->tp_next_offset;
	__builtin_prefetch(ring->next);
	__builtin_prefetch(ring->next + 64);

	uint8_t *data = (uint8_t *)start + header->tp_mac;
	*frame = (gale_frame){
		.data = data,
		.time = header->tp_sec * GALE_SECOND + header->tp_nsec,
		.captured = header->tp_snaplen,
		.wire = header->tp_len,
		.link = GALE_LINK_ETHERNET,
		.direction = from->sll_pkttype == PACKET_OUTGOING ? GALE_OUTBOUND : GALE_INBOUND,
		.ifindex = from->sll_ifindex,
	};
	if (from->sll_hatype != ARPHRD_ETHER && from->sll_hatype != ARPHRD_LOOPBACK)
		replace_link(frame, start, from);
	else if (header->tp_status & TP_STATUS_VLAN_VALID && frame->captured >= ETH_HLEN)
		restore_tag(frame, data, header);
}

static void kernel_release(struct port_queue *queue)
{
	struct kernel_ring *ring = queue->state;
	if (ring->left > 0)
		return;
	// The ring is full if the kernel has already refilled the block before this one.
	const int64_t full_since =
		filled_at(block_at(ring, (ring->block ?: ring->block_count) - 1));
	if (full_since)
		atomic_compare_exchange_strong(&ring->full_since, &(int64_t){ 0 }, full_since);
	struct tpacket_hdr_v1 *block = current_block(ring);
	block->num_pkts = 0;
	// Pairs with the kernel's check before it fills the block again.
	__atomic_store_n(&block->block_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
	ring->block = (ring->block + 1) % ring->block_count;
}

static unsigned read_ring(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX])
{
	struct kernel_ring *ring = queue->state;
	while (ring->left == 0) {
		struct tpacket_hdr_v1 *block = current_block(ring);
		// Pairs with the kernel's handing over of the block.
		if (!(__atomic_load_n(&block->block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER)) {
			queue->pending = __atomic_load_n(&block->num_pkts, __ATOMIC_RELAXED) > 0;
			return 0;
		}
		ring->next = ring->blocks + (size_t)ring->block * BLOCK_SIZE +
			     block->offset_to_first_pkt;
		ring->left = block->num_pkts;
		if (ring->left == 0)
			kernel_release(queue);
	}
	unsigned count = MIN(ring->left, (unsigned)GALE_BURST_MAX);
	for (unsigned i = 0; i < count; i++)
		take_frame(ring, &frames[i]);
	ring->left -= count;
	return count;
}

static unsigned kernel_read(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX],
			    int64_t now)
{
	enum { MAX_BURSTS_OF_COPIES = 64 };
	(void)now;
	const struct kernel_port *kernel = queue->port->state;
	struct kernel_ring *ring = queue->state;
	for (unsigned i = 0; i < MAX_BURSTS_OF_COPIES; i++) {
		unsigned count = read_ring(queue, frames);
		if (!count || !kernel->any)
			return count;
		if ((count = any_remove_copies(kernel->any, &ring->floods, frames, count)))
			return count;
		kernel_release(queue);
	}
	queue->pending = true;
	return 0;
}

// When the ring became full, or 0 if it is not full now.
static int64_t full_now_since(const struct kernel_ring *ring)
{
	int64_t latest = 0;
	for (unsigned i = 0; i < ring->block_count; i++) {
		const int64_t time = filled_at(block_at(ring, i));
		if (!time)
			return 0;
		latest = MAX(latest, time);
	}
	return latest;
}

// A ring drops nothing before it is full, which narrows down the loss after a long stall.
static void sample_ring(struct port_queue *queue)
{
	struct kernel_ring *ring = queue->state;
	struct tpacket_stats_v3 since_last = { 0 };
	getsockopt(ring->fd, SOL_PACKET, PACKET_STATISTICS, &since_last,
		   &(socklen_t){ sizeof(since_last) });
	// The ring is looked at first, because the task sets full_since before it makes room.
	const int64_t full_now = since_last.tp_drops ? full_now_since(ring) : 0;
	const int64_t full_since = atomic_exchange(&ring->full_since, 0) ?: full_now;
	queue->lost += since_last.tp_drops;
	queue->port->lost[LOSS_RING_FULL] += since_last.tp_drops;
	if (since_last.tp_drops)
		queue->port->ring_full_since = MIN(queue->port->ring_full_since, full_since);
}

static void kernel_sample(struct port *port)
{
	struct kernel_port *kernel = port->state;
	host_link_sample(port, &kernel->link);
	if (kernel->any)
		any_update(kernel->any);
	port->ring_full_since = INT64_MAX;
	for (unsigned i = 0; i < port->queue_count; i++)
		sample_ring(&port->queues[i]);
}

static bool set_option(const struct kernel_ring *ring, int option, int value)
{
	return setsockopt(ring->fd, SOL_PACKET, option, &value, sizeof(value)) == 0;
}

// How many bytes of a frame the kernel copies. Fewer bytes cost the host less, and let the ring
// hold enough frames for a longer stall.
struct kernel_snap {
	uint32_t ipv4, other;
};

static const struct kernel_snap snap_lengths[] = {
	[GALE_OUTER_HEADERS] = { IPV4_HEADERS_SIZE, HEADERS_SIZE },
	[GALE_ALL_HEADERS] = { HEADERS_SIZE, HEADERS_SIZE },
	[GALE_WHOLE_FRAMES] = { BLOCK_SIZE, BLOCK_SIZE },
};

// A frame on loopback is both sent and received. The filter rejects one of the two copies, because
// skipping it while reading would still let it into the drop count.
static bool attach_filter(const struct kernel_ring *ring, struct kernel_snap snap)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_HATYPE),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARPHRD_LOOPBACK, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PKTTYPE),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, snap.ipv4),
		BPF_STMT(BPF_RET | BPF_K, snap.other),
	};
	struct sock_fprog program = { GALE_COUNT(code), code };
	return setsockopt(ring->fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0;
}

static bool map_ring(struct kernel_ring *ring, unsigned blocks)
{
	struct tpacket_req3 request = {
		.tp_block_size = BLOCK_SIZE,
		.tp_block_nr = blocks,
		.tp_frame_size = BLOCK_SIZE,
		.tp_frame_nr = blocks,
		.tp_retire_blk_tov = RETIRE_MS,
	};
	if (!set_option(ring, PACKET_VERSION, TPACKET_V3) ||
	    !set_option(ring, PACKET_RESERVE, TAG_SIZE) ||
	    setsockopt(ring->fd, SOL_PACKET, PACKET_RX_RING, &request, sizeof(request)) != 0)
		return false;
	void *map = mmap(NULL, (size_t)blocks * BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			 ring->fd, 0);
	if (map == MAP_FAILED)
		return false;
	ring->blocks = map;
	ring->block_count = blocks;
	return true;
}

// The kernel's hash is the same for both directions, and for all fragments of a datagram. The
// first ring makes the group, whose id the kernel chooses.
static bool join_group(const struct port_queue *queue)
{
	const struct kernel_ring *ring = queue->state, *first = queue->port->queues[0].state;
	if (ring == first)
		return set_option(ring, PACKET_FANOUT,
				  (PACKET_FANOUT_HASH | PACKET_FANOUT_FLAG_UNIQUEID) << 16);
	int group;
	return getsockopt(first->fd, SOL_PACKET, PACKET_FANOUT, &group,
			  &(socklen_t){ sizeof(group) }) == 0 &&
	       set_option(ring, PACKET_FANOUT, PACKET_FANOUT_HASH << 16 | (group & 0xffff));
}

static bool open_ring(struct port_queue *queue, unsigned interface, unsigned blocks)
{
	struct kernel_ring *ring = queue->state;
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = (int)interface,
	};
	ring->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	return ring->fd >= 0 && attach_filter(ring, (struct kernel_snap){ 0 }) &&
	       map_ring(ring, blocks) &&
	       bind(ring->fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	       (queue->port->queue_count == 1 || join_group(queue));
}

// Replaces the filters, which accepted nothing so far because a ring outside the group gets every
// frame. `any` can still be read with cap_net_raw alone, but its own filter needs cap_bpf too.
static bool start_rings(struct port *port)
{
	const struct kernel_snap snap = snap_lengths[port->depth];
	const int program = port->is_any ? any_load_filter(snap.ipv4, snap.other) : -1;
	if (port->is_any && program < 0)
		gale_warn(port->task,
			  "any: packets that this host bridges or routes will be counted twice, "
			  "since an eBPF filter cannot be loaded (%m); use sudo, or grant cap_bpf");
	bool started = true;
	for (unsigned i = 0; i < port->queue_count && started; i++) {
		const struct kernel_ring *ring = port->queues[i].state;
		started = program < 0 ? attach_filter(ring, snap)
				      : setsockopt(ring->fd, SOL_SOCKET, SO_ATTACH_BPF, &program,
						   sizeof(program)) == 0;
	}
	if (program >= 0)
		close(program);
	return started;
}

static bool open_rings(struct port *port, unsigned interface, unsigned blocks)
{
	for (unsigned i = 0; i < port->queue_count; i++)
		((struct kernel_ring *)port->queues[i].state)->fd = -1;
	for (unsigned i = 0; i < port->queue_count; i++)
		if (!open_ring(&port->queues[i], interface, blocks))
			return false;
	const struct kernel_ring *first = port->queues[0].state;
	return start_rings(port) &&
	       (port->is_any || interface_set_promiscuous(first->fd, interface));
}

static bool kernel_open(struct port *port)
{
	struct kernel_port *kernel = port->state = gale_alloc(1, sizeof(*kernel));
	if (!host_link_open(port, &kernel->link))
		return false;
	port->is_any = kernel->link.interface.index == 0;
	if (port->is_any && !(kernel->any = any_open(port)))
		return false;
	unsigned blocks = MAX(PORT_BLOCKS / port->readers, (unsigned)MIN_BLOCKS);
	port_add_queues(port, port->readers, sizeof(struct kernel_ring));
	if (!open_rings(port, kernel->link.interface.index, blocks))
		return host_fail(port, "capture", "cap_net_raw");

	port->backlog = blocks * (BLOCK_SIZE / TPACKET3_HDRLEN);
	port->stamps_arrival = port->kernel_stamps = true;
	port->min_sleep = port->max_sleep = 5 * GALE_MILLISECOND;
	port_note(port, "driver", "packet socket");
	port_note(port, "clock", "kernel");
	return true;
}

static void kernel_close(struct port *port)
{
	any_close(((struct kernel_port *)port->state)->any);
	for (unsigned i = 0; i < port->queue_count; i++) {
		const struct kernel_ring *ring = port->queues[i].state;
		if (ring->blocks)
			munmap(ring->blocks, (size_t)ring->block_count * BLOCK_SIZE);
		if (ring->fd >= 0)
			close(ring->fd);
	}
}

const struct port_driver port_kernel = {
	.open = kernel_open,
	.close = kernel_close,
	.read = kernel_read,
	.release = kernel_release,
	.sample = kernel_sample,
};
