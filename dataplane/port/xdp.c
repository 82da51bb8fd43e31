// SPDX-License-Identifier: BSD-3-Clause
// Takes a kernel interface's incoming frames away from the host, through one AF_XDP socket on each
// receive queue.
//
// DPDK's af_xdp driver is not used: it does not count the frames that find its ring full, and it
// drops those over 1,792 bytes.
#include <errno.h>
#include <net/if_arp.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include <gale/buffer.h>
#include <gale/memory.h>

#include "dataplane/port/host_tx.h"

#define CAPABILITIES "cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock"

enum {
	LONGEST_PLAIN_MTU = 3498, // what drivers fit into one page under XDP
	MAX_SLOTS = 16384, // in a queue's ring
	MIN_SLOTS = 4096,
	// With more chunks than slots the ring fills first, so that the kernel counts overflow
	// apart from frames that are too long.
	SPARE_CHUNKS = 256,
	// From Linux 6.6, frames can span chunks. Older headers lack XDP_USE_SG and XDP_PKT_CONTD.
	BIND_CHAINS = 1 << 4,
	CHAIN_CONTINUES = 1 << 0,
};

struct xdp_port {
	struct host_link link;
	unsigned slots;
	bool chains;
	int map, program, attachment, promiscuity;
};

struct xdp_queue {
	struct xsk_ring_cons rx, completion;
	struct xsk_ring_prod fill;
	struct xsk_umem *umem;
	struct xsk_socket *socket;
	uint8_t *chunks;
	uint32_t first, held; // the slots that were read and not yet released
	gale_buffer joined; // those of their frames that span several chunks
	struct xdp_statistics last;
};

// The chunks for sending come last. They are also the padding that must follow a received frame.
static size_t area_size(const struct xdp_port *xdp)
{
	return (size_t)(xdp->slots + SPARE_CHUNKS + HOST_TX_CHUNKS) * HOST_CHUNK_SIZE;
}

static void join_chains(struct xdp_queue *own, gale_frame *frames, unsigned count)
{
	size_t bytes = GALE_VIEW_PADDING;
	for (unsigned i = 0; i < count; i++)
		bytes += frames[i].wire;
	uint8_t *room = (uint8_t *)gale_buffer_room(&own->joined, bytes);
	uint32_t next = own->first;
	for (gale_frame *frame = frames; frame < frames + count; frame++) {
		if (frame->captured == frame->wire) {
			next++;
			continue;
		}
		frame->data = room;
		frame->captured = frame->wire;
		for (bool continues = true; continues;) {
			const struct xdp_desc *slot = xsk_ring_cons__rx_desc(&own->rx, next++);
			room = mempcpy(room, own->chunks + slot->addr, slot->len);
			continues = slot->options & CHAIN_CONTINUES;
		}
	}
}

// The first chunk of a frame holds all of its headers.
static unsigned xdp_read(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX], int64_t now)
{
	struct xdp_queue *own = queue->state;
	const unsigned ifindex = ((struct xdp_port *)queue->port->state)->link.interface.index;
	uint32_t slots = xsk_ring_cons__peek(&own->rx, GALE_BURST_MAX, &own->first);
	unsigned count = 0;
	own->held = 0;
	for (uint32_t i = 0; i < slots; i++) {
		const struct xdp_desc *slot = xsk_ring_cons__rx_desc(&own->rx, own->first + i);
		if (i == own->held) {
			frames[count] = (gale_frame){
				.data = own->chunks + slot->addr,
				.time = now,
				.captured = slot->len,
				.link = GALE_LINK_ETHERNET,
				.direction = GALE_INBOUND,
				.ifindex = ifindex,
			};
			__builtin_prefetch(frames[count].data);
		}
		frames[count].wire += slot->len;
		if (!(slot->options & CHAIN_CONTINUES)) {
			own->held = i + 1;
			count++;
		}
	}
	xsk_ring_cons__cancel(&own->rx, slots - own->held);
	if (own->held > count && queue->port->depth == GALE_WHOLE_FRAMES)
		join_chains(own, frames, count);
	return count;
}

static void xdp_release(struct port_queue *queue)
{
	struct xdp_queue *own = queue->state;
	uint32_t at = 0;
	xsk_ring_prod__reserve(&own->fill, own->held, &at); // it has room for every chunk
	for (uint32_t i = 0; i < own->held; i++)
		*xsk_ring_prod__fill_addr(&own->fill, at + i) =
			xsk_ring_cons__rx_desc(&own->rx, own->first + i)->addr;
	xsk_ring_prod__submit(&own->fill, own->held);
	xsk_ring_cons__release(&own->rx, own->held);
}

static void xdp_sample(struct port *port)
{
	struct xdp_port *xdp = port->state;
	host_link_sample(port, &xdp->link);
	host_tx_sample(port, &xdp->link.interface);
	if (port->readers && interface_queues(&xdp->link.interface) > port->queue_count)
		port->link = PORT_GONE; // frames on the new queues would pass uncounted
	for (unsigned i = 0; i < port->queue_count; i++) {
		struct xdp_queue *own = port->queues[i].state;
		struct xdp_statistics now = own->last;
		getsockopt(port->queues[i].fd, SOL_XDP, XDP_STATISTICS, &now,
			   &(socklen_t){ sizeof(now) });
		uint64_t full = now.rx_ring_full - own->last.rx_ring_full;
		uint64_t too_long = now.rx_dropped - own->last.rx_dropped;
		own->last = now;
		port->lost[LOSS_RING_FULL] += full;
		port->lost[LOSS_TOO_LONG] += too_long;
		port->queues[i].lost += full + too_long;
	}
}

// The kernel frees a queue a moment after the socket that had it was closed.
static int bind_queue(struct port_queue *queue, const struct xdp_port *xdp)
{
	struct xdp_queue *own = queue->state;
	struct xsk_socket_config config = {
		.rx_size = xdp->slots,
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		.bind_flags = xdp->chains ? BIND_CHAINS : 0,
	};
	int error = -EBUSY;
	for (int attempt = 0; attempt < 50 && error == -EBUSY; attempt++) {
		usleep(attempt ? 20000 : 0);
		error = xsk_socket__create(&own->socket, xdp->link.interface.name, queue->index,
					   own->umem, &own->rx, NULL, &config);
	}
	return error;
}

static bool open_queue(struct port_queue *queue, const struct xdp_port *xdp)
{
	struct xdp_queue *own = queue->state;
	void *area = mmap(NULL, area_size(xdp), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	if (area == MAP_FAILED)
		return false;
	own->chunks = area;
	madvise(area, area_size(xdp), MADV_HUGEPAGE);

	struct xsk_umem_config config = {
		.fill_size = 2 * xdp->slots,
		.comp_size = HOST_TX_CHUNKS,
		.frame_size = HOST_CHUNK_SIZE,
	};
	errno = -xsk_umem__create(&own->umem, area, area_size(xdp), &own->fill, &own->completion,
				  &config);
	if (errno == ENOBUFS) // over the limit on locked memory
		errno = EPERM;
	if (errno)
		return false;
	uint32_t chunks = xdp->slots + SPARE_CHUNKS, at = 0;
	xsk_ring_prod__reserve(&own->fill, chunks, &at);
	for (uint32_t i = 0; i < chunks; i++)
		*xsk_ring_prod__fill_addr(&own->fill, at + i) = (uint64_t)i * HOST_CHUNK_SIZE;
	xsk_ring_prod__submit(&own->fill, chunks);

	errno = -bind_queue(queue, xdp);
	if (errno)
		return false;
	queue->fd = xsk_socket__fd(own->socket);
	return bpf_map_update_elem(xdp->map, &(uint32_t){ queue->index }, &queue->fd, 0) == 0;
}

// return bpf_redirect_map(map, context->rx_queue_index, XDP_PASS);
static int load_program(const struct xdp_port *xdp)
{
	const struct bpf_insn code[] = {
		{ BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_1,
		  .off = offsetof(struct xdp_md, rx_queue_index) },
		{ BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, .imm = xdp->map },
		{ 0 }, // the upper half of that load
		{ BPF_ALU64 | BPF_MOV, BPF_REG_3, .imm = XDP_PASS },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect_map },
		{ BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_XDP,
		    .prog_flags = xdp->chains ? BPF_F_XDP_HAS_FRAGS : 0);
	return bpf_prog_load(BPF_PROG_TYPE_XDP, "gale", "BSD", code, GALE_COUNT(code), &options);
}

// The program is attached by a link, so the host gets its traffic back however Gale ends.
static bool take_over(struct port *port, struct xdp_port *xdp)
{
	unsigned interface = xdp->link.interface.index;
	xdp->promiscuity = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	if (xdp->promiscuity < 0 || !interface_set_promiscuous(xdp->promiscuity, interface))
		return false;
	xdp->map = bpf_map_create(BPF_MAP_TYPE_XSKMAP, "gale", sizeof(uint32_t), sizeof(int),
				  port->queue_count, NULL);
	if (xdp->map < 0)
		return false;
	xdp->program = load_program(xdp);
	if (xdp->program < 0)
		return false;
	for (unsigned i = 0; i < port->queue_count; i++)
		if (!open_queue(&port->queues[i], xdp))
			return false;
	xdp->attachment = bpf_link_create(xdp->program, (int)interface, BPF_XDP, NULL);
	return xdp->attachment >= 0;
}

static bool explain(const struct port *port, const struct xdp_port *xdp)
{
	const struct interface *interface = &xdp->link.interface;
	if (errno == EBUSY || errno == EEXIST)
		return port_fail(port,
				 "another XDP program or socket has it; see: ip link show dev %s",
				 interface->name);
	if (xdp->chains && errno != EPERM)
		return port_fail(port,
				 "cannot use AF_XDP with an MTU of %u (%m); name the interface "
				 "alone, or run: sudo ip link set dev %s mtu 1500",
				 interface->mtu, interface->name);
	return host_fail(port, "use AF_XDP", CAPABILITIES);
}

static bool open_senders(struct port *port, const struct xdp_port *xdp)
{
	GALE_AUTO_FREE struct host_tx_umem *umems = gale_alloc(port->queue_count, sizeof(*umems));
	for (unsigned i = 0; i < port->queue_count; i++) {
		struct xdp_queue *own = port->queues[i].state;
		umems[i] = (struct host_tx_umem){ own->umem, &own->completion, own->chunks,
						  xdp->slots + SPARE_CHUNKS };
	}
	return host_tx_open(port, &xdp->link.interface, umems);
}

static bool xdp_open(struct port *port)
{
	struct xdp_port *xdp = port->state = gale_alloc(1, sizeof(*xdp));
	xdp->map = xdp->program = xdp->attachment = xdp->promiscuity = -1;
	const struct interface *interface = &xdp->link.interface;
	if (!host_link_open(port, &xdp->link))
		return false;
	if (interface->type != ARPHRD_ETHER)
		return port_fail(port, "AF_XDP needs an Ethernet interface; name it without xdp:");
	if (!port->readers)
		return host_tx_open(port, interface, NULL);
	if (!host_may_take(port, interface->name))
		return false;

	port_add_queues(port, interface_queues(interface), sizeof(struct xdp_queue));
	xdp->slots = port->queue_count <= 4 ? MAX_SLOTS : MIN_SLOTS;
	xdp->chains = interface->mtu > LONGEST_PLAIN_MTU;
	if (!take_over(port, xdp))
		return explain(port, xdp);

	port->backlog = xdp->slots;
	port->min_sleep = 200 * GALE_MICROSECOND;
	port->max_sleep = PORT_WATERMARK_PERIOD;
	port->pollable = true;
	port_note(port, "driver", "AF_XDP");
	port_note(port, "clock", "software");
	return open_senders(port, xdp);
}

static void xdp_close(struct port *port)
{
	struct xdp_port *xdp = port->state;
	host_tx_close(port);
	const int fds[] = { xdp->attachment, xdp->program, xdp->map, xdp->promiscuity };
	for (size_t i = 0; i < GALE_COUNT(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	for (unsigned i = 0; i < port->queue_count; i++) {
		struct xdp_queue *own = port->queues[i].state;
		xsk_socket__delete(own->socket);
		xsk_umem__delete(own->umem);
		gale_buffer_free(&own->joined);
		if (own->chunks)
			munmap(own->chunks, area_size(xdp));
	}
}

const struct port_driver port_xdp = {
	.open = xdp_open,
	.close = xdp_close,
	.read = xdp_read,
	.release = xdp_release,
	.sample = xdp_sample,
	.send = host_tx_send,
	.drain = host_tx_drain,
	.stop_sending = host_tx_stop,
};
