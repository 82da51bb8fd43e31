// SPDX-License-Identifier: BSD-3-Clause
// Receives copies of a kernel interface's frames in both directions, through a packet socket for
// each task. The host keeps its traffic.
//
// DPDK's af_packet driver is not used: it cuts long frames, has the kernel reassemble fragments,
// rewrites the outer tag of QinQ and counts no loss.
#include <arpa/inet.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netinet/ip6.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/ppp_defs.h>

#include <gale/memory.h>

#include "dataplane/port/any.h"
#include "dataplane/port/host_tx.h"
#include "dataplane/port/kernel_ring.h"

enum {
	PORT_BYTES = 64 << 20, // of rings, shared out among the queues
	MIN_RING_BYTES = 16 << 20,
	// This holds any frame that was on a wire, and the headers of any GRO or TSO frame.
	HEADERS_SIZE = 9728,
	// This holds a link header, a tag or PPPoE, IPv4 with options, and the fixed part of TCP.
	// With the kernel's own header it fills three cache lines.
	PLAIN_HEADERS_SIZE = 108,
	INNER_TAGS_SIZE = 12, // for QinQ or MPLS labels, which may exceed the MTU
};

struct kernel_port {
	struct host_link link;
	struct any_interfaces *any; // NULL unless this is the port `any`
	bool reported_cut;
};

struct kernel_queue {
	struct kernel_ring ring;
	struct any_floods floods;
};

static struct kernel_ring *ring_of(const struct port_queue *queue)
{
	return &((struct kernel_queue *)queue->state)->ring;
}

static void kernel_release(struct port_queue *queue)
{
	kernel_ring_release(ring_of(queue));
}

static unsigned kernel_read(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX],
			    int64_t now)
{
	enum { MAX_BURSTS_OF_COPIES = 64 };
	(void)now;
	struct kernel_port *kernel = queue->port->state;
	struct kernel_queue *own = queue->state;
	for (unsigned i = 0; i < MAX_BURSTS_OF_COPIES; i++) {
		uint32_t longest = 0;
		unsigned count = kernel_ring_read(&own->ring, frames, &longest);
		host_link_see_frame(&kernel->link, longest);
		queue->pending = own->ring.waiting;
		if (!count || !kernel->any)
			return count;
		if ((count = any_remove_copies(kernel->any, &own->floods, frames, count)))
			return count;
		kernel_release(queue);
	}
	queue->pending = true;
	return 0;
}

// A frame that was cut is still counted, and has its headers, so it is not reported as lost.
static void report_cut_frames(const struct port *port, struct kernel_port *kernel)
{
	uint64_t cut = 0;
	for (unsigned i = 0; i < port->queue_count; i++)
		cut += gale_counter_get(&ring_of(&port->queues[i])->cut);
	port_total(port, "cut", cut);
	if (cut && !kernel->reported_cut)
		gale_warn(
			port->task,
			"%s: long frames are being cut, since more of them are waiting than there "
			"is room for",
			port->name->label);
	kernel->reported_cut = cut;
}

static void kernel_sample(struct port *port)
{
	struct kernel_port *kernel = port->state;
	host_link_sample(port, &kernel->link);
	host_tx_sample(port, &kernel->link.interface);
	if (kernel->any)
		any_update(kernel->any);
	port->ring_full_since = INT64_MAX;
	for (unsigned i = 0; i < port->queue_count; i++) {
		int64_t since;
		const uint32_t drops = kernel_ring_take_drops(ring_of(&port->queues[i]), &since);
		port->queues[i].lost += drops;
		port->lost[LOSS_RING_FULL] += drops;
		if (drops)
			port->ring_full_since = MIN(port->ring_full_since, since);
	}
	if (port->depth == GALE_WHOLE_FRAMES)
		report_cut_frames(port, kernel);
}

// How many bytes of a frame the kernel copies. Fewer bytes cost the host less, and let the ring
// hold enough frames for a longer stall. A plain frame is one whose headers are known to be short.
struct kernel_snap {
	uint32_t plain, other;
	uint32_t longer_than; // if this is not 0, frames that are no longer are left out
};

static const struct kernel_snap snap_lengths[] = {
	[GALE_OUTER_HEADERS] = { PLAIN_HEADERS_SIZE, HEADERS_SIZE },
	[GALE_ALL_HEADERS] = { HEADERS_SIZE, HEADERS_SIZE },
	[GALE_WHOLE_FRAMES] = { KERNEL_LONGEST_FRAME, KERNEL_LONGEST_FRAME },
};

// A frame on loopback is both sent and received. The filter rejects one of the two copies, because
// skipping it while reading would still let it into the drop count.
static bool attach_filter(int fd, struct kernel_snap snap)
{
#define LOAD(size, at) BPF_STMT(BPF_LD | (size) | BPF_ABS, at)
#define JUMP(at, test, value, yes, no)                                                             \
	BPF_JUMP(BPF_JMP | (test), value, (yes) - (at)-1, (no) - (at)-1)
	enum { SIZE = 4, TAG = 9, PPPOE = 12, IPV6 = 15, OTHER = 21, PLAIN, REJECT };
	struct sock_filter code[] = {
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_HATYPE),
		JUMP(1, BPF_JEQ, ARPHRD_LOOPBACK, 2, SIZE),
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_PKTTYPE),
		JUMP(3, BPF_JEQ, PACKET_OUTGOING, REJECT, SIZE),
		// A load beyond the frame's end would reject it.
		[SIZE] = BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0),
		JUMP(5, BPF_JGT, snap.longer_than ?: PLAIN_HEADERS_SIZE, 6,
		     snap.longer_than ? REJECT : PLAIN),
		LOAD(BPF_W, SKF_AD_OFF + SKF_AD_PROTOCOL),
		JUMP(7, BPF_JEQ, ETH_P_IP, PLAIN, 8),
		JUMP(8, BPF_JEQ, ETH_P_8021Q, TAG, 11),
		[TAG] = LOAD(BPF_H, ETH_HLEN + 2),
		JUMP(10, BPF_JEQ, ETH_P_IP, PLAIN, OTHER),
		JUMP(11, BPF_JEQ, ETH_P_PPP_SES, PPPOE, 14),
		[PPPOE] = LOAD(BPF_H, ETH_HLEN + 6),
		JUMP(13, BPF_JEQ, PPP_IP, PLAIN, OTHER),
		JUMP(14, BPF_JEQ, ETH_P_IPV6, IPV6, OTHER),
		[IPV6] = LOAD(BPF_W, SKF_AD_OFF + SKF_AD_HATYPE),
		JUMP(16, BPF_JEQ, ARPHRD_ETHER, 18, 17),
		JUMP(17, BPF_JEQ, ARPHRD_LOOPBACK, 18, OTHER),
		LOAD(BPF_B, ETH_HLEN + offsetof(struct ip6_hdr, ip6_nxt)),
		JUMP(19, BPF_JEQ, IPPROTO_TCP, PLAIN, 20),
		JUMP(20, BPF_JEQ, IPPROTO_UDP, PLAIN, OTHER),
		[OTHER] = BPF_STMT(BPF_RET, snap.other),
		[PLAIN] = BPF_STMT(BPF_RET, snap.plain),
		[REJECT] = BPF_STMT(BPF_RET, 0),
	};
#undef LOAD
#undef JUMP
	struct sock_fprog program = { GALE_COUNT(code), code };
	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0;
}

// The kernel's hash is the same for both directions, and for all fragments of a datagram. The
// first socket makes the group, whose id the kernel chooses.
static bool join_group(int fd, int first_fd)
{
	int group = (PACKET_FANOUT_HASH | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
	if (fd != first_fd) {
		if (getsockopt(first_fd, SOL_PACKET, PACKET_FANOUT, &group,
			       &(socklen_t){ sizeof(group) }) != 0)
			return false;
		group = PACKET_FANOUT_HASH << 16 | (group & 0xffff);
	}
	return setsockopt(fd, SOL_PACKET, PACKET_FANOUT, &group, sizeof(group)) == 0;
}

static bool bind_socket(const struct port *port, int fd, int first_fd)
{
	const struct kernel_port *kernel = port->state;
	const struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = (int)kernel->link.interface.index,
	};
	return attach_filter(fd, (struct kernel_snap){ 0 }) &&
	       bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	       (port->queue_count == 1 || join_group(fd, first_fd));
}

static bool open_socket(struct kernel_ring *ring)
{
	return (ring->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)) >= 0;
}

// The kernel gives a frame to the newest socket first, also after a link has been down. The
// overflow ring must get it second, so it takes the socket that is already there.
static bool open_overflow(const struct port *port, struct kernel_ring *ring, size_t bytes)
{
	ring->overflow.fd = ring->fd;
	if (!open_socket(ring))
		return false;
	kernel_ring_reserve_copies(ring->fd, bytes);
	return kernel_overflow_map(&ring->overflow, bytes) &&
	       bind_socket(port, ring->overflow.fd, ring_of(port->queues)->overflow.fd);
}

// Slots are for standard frames even if the MTU is larger, so that there are many.
static bool open_ring(struct port_queue *queue)
{
	const struct port *port = queue->port;
	const size_t bytes = MAX(PORT_BYTES / port->readers, (unsigned)MIN_RING_BYTES);
	struct kernel_ring *ring = ring_of(queue);
	ring->whole_frames = port->depth == GALE_WHOLE_FRAMES;
	if (!open_socket(ring) || (!kernel_ring_reserve_copies(ring->fd, bytes) &&
				   ring->whole_frames && !open_overflow(port, ring, bytes)))
		return false;
	queue->fd = ring->fd;
	return kernel_ring_map(ring, bytes,
			       port->depth == GALE_OUTER_HEADERS
				       ? PLAIN_HEADERS_SIZE
				       : ETH_DATA_LEN + INNER_TAGS_SIZE) &&
	       bind_socket(port, ring->fd, port->queues->fd);
}

static bool start_overflow(const struct kernel_ring *ring)
{
	struct kernel_snap snap = snap_lengths[GALE_WHOLE_FRAMES];
	snap.longer_than = ring->slot_size - KERNEL_SLOT_HEADER;
	return !ring->overflow.blocks || attach_filter(ring->overflow.fd, snap);
}

// Replaces the filters, which accepted nothing so far because a ring outside the group gets every
// frame. `any` can still be read with cap_net_raw alone, but its own filter needs cap_bpf too.
static bool start_rings(struct port *port)
{
	const struct kernel_snap snap = snap_lengths[port->depth];
	const int program = port->is_any ? any_load_filter(snap.plain, snap.other) : -1;
	if (port->is_any && program < 0)
		gale_warn(port->task,
			  "any: packets that this host bridges or routes will be counted twice, "
			  "since an eBPF filter cannot be loaded (%m); use sudo, or grant cap_bpf");
	bool started = true;
	for (unsigned i = 0; i < port->queue_count && started; i++) {
		const int fd = port->queues[i].fd;
		started = start_overflow(ring_of(&port->queues[i])) &&
			  (program < 0 ? attach_filter(fd, snap)
				       : setsockopt(fd, SOL_SOCKET, SO_ATTACH_BPF, &program,
						    sizeof(program)) == 0);
	}
	if (program >= 0)
		close(program);
	return started;
}

static bool open_rings(struct port *port, const struct interface *interface)
{
	port_add_queues(port, port->readers, sizeof(struct kernel_queue));
	for (unsigned i = 0; i < port->queue_count; i++)
		*ring_of(&port->queues[i]) = (struct kernel_ring){ .fd = -1, .overflow.fd = -1 };
	for (unsigned i = 0; i < port->queue_count; i++)
		if (!open_ring(&port->queues[i]))
			return false;
	return start_rings(port) &&
	       (port->is_any || interface_set_promiscuous(port->queues->fd, interface->index));
}

static bool kernel_open(struct port *port)
{
	struct kernel_port *kernel = port->state = gale_alloc(1, sizeof(*kernel));
	const struct interface *interface = &kernel->link.interface;
	if (!host_link_open(port, &kernel->link) || !host_tx_open(port, interface, NULL))
		return false;
	if (!port->readers)
		return true;
	port->is_any = interface->index == 0;
	if (port->is_any && !(kernel->any = any_open(port)))
		return false;
	if (!open_rings(port, interface))
		return host_fail(port, "capture", "cap_net_raw");

	port->backlog = ring_of(port->queues)->slot_count;
	port->stamps_arrival = port->kernel_stamps = port->pollable = true;
	port->min_sleep = 700 * GALE_MICROSECOND;
	port->max_sleep = PORT_WATERMARK_PERIOD;
	port_note(port, "driver", "packet socket");
	port_note(port, "clock", "kernel");
	port_gauge(port, "ring_frames", port->backlog);
	return true;
}

static void kernel_close(struct port *port)
{
	host_tx_close(port);
	any_close(((struct kernel_port *)port->state)->any);
	for (unsigned i = 0; i < port->queue_count; i++)
		kernel_ring_close(ring_of(&port->queues[i]));
}

const struct port_driver port_kernel = {
	.open = kernel_open,
	.close = kernel_close,
	.read = kernel_read,
	.release = kernel_release,
	.sample = kernel_sample,
	.send = host_tx_send,
	.drain = host_tx_drain,
	.stop_sending = host_tx_stop,
};
