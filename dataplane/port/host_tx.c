// SPDX-License-Identifier: BSD-3-Clause
// Sends frames through AF_XDP sockets or packet sockets.
#include "dataplane/port/host_tx.h"

#include <errno.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include <linux/if_packet.h>

#include <gale/duration.h>

// A device drops a frame in the same way whether it is busy or will never take it, as when a veth's
// peer has a smaller MTU. A patient sender gives a frame up once it has tried for this long.
#define PATIENCE GALE_SECOND
// A longer pause between two attempts, as while the link is down, does not count as trying.
#define LONGEST_ATTEMPT (10 * GALE_MILLISECOND)

enum {
	AREA_SIZE = HOST_TX_CHUNKS * HOST_CHUNK_SIZE,
	TAGGED_HEADER = ETH_HLEN + 4,
	TX_BUDGET_OPTION = 9, // XDP_MAX_TX_SKB_BUDGET, which headers before Linux 6.17 lack
};

struct host_tx_queue {
	int fd;
	int64_t dropped_at,
		tried_ns; // for the frame that is next; both 0 if it has not been dropped

	// The rest is for AF_XDP.
	struct xsk_socket *socket; // NULL if fd is a packet socket
	struct xsk_ring_prod tx;
	bool zero_copy; // the device reads the ring by itself; otherwise only sendto does
	struct host_tx_umem memory;
	bool owns_memory; // and so the next two
	struct xsk_ring_prod fill;
	struct xsk_ring_cons completion;
	uint64_t free_chunks[HOST_TX_CHUNKS];
	unsigned free_count;
};

static void note_progress(struct host_tx_queue *own)
{
	own->dropped_at = own->tried_ns = 0;
}

// Called when the device has dropped the next frame. Counts it, unless it is to be tried again. It
// may be too long for an MTU that was lowered after it had been checked.
static bool give_up(struct port_tx_queue *queue, uint32_t size)
{
	struct host_tx_queue *own = queue->state;
	const int64_t now = gale_clock();
	if (own->dropped_at)
		own->tried_ns += MIN(now - own->dropped_at, LONGEST_ATTEMPT);
	own->dropped_at = now;
	const uint32_t mtu = __atomic_load_n(&queue->port->tx_mtu, __ATOMIC_RELAXED);
	if (queue->patient && own->tried_ns < PATIENCE && size <= mtu + TAGGED_HEADER)
		return false;
	gale_count(&queue->refused, 1);
	note_progress(own);
	return true;
}

static unsigned send_by_packet_socket(struct port_tx_queue *queue,
				      const struct port_tx_frame *frames, unsigned count)
{
	struct host_tx_queue *own = queue->state;
	struct iovec places[GALE_BURST_MAX];
	struct mmsghdr messages[GALE_BURST_MAX];
	for (unsigned i = 0; i < count; i++) {
		places[i] = (struct iovec){ (void *)frames[i].data, frames[i].size };
		messages[i] = (struct mmsghdr){ { .msg_iov = &places[i], .msg_iovlen = 1 } };
	}
	unsigned taken = 0;
	while (taken < count) {
		const int sent = sendmmsg(own->fd, messages + taken, count - taken, MSG_DONTWAIT);
		if (sent > 0)
			note_progress(own);
		else if (errno == EMSGSIZE || errno == EINVAL)
			gale_count(&queue->refused, 1);
		else if (errno == EAGAIN || !give_up(queue, frames[taken].size))
			break;
		taken += MAX(sent, 1);
	}
	return taken;
}

static void reclaim_chunks(struct host_tx_queue *own)
{
	struct xsk_ring_cons *completion = own->memory.completion;
	uint32_t first = 0;
	const uint32_t count = xsk_ring_cons__peek(completion, HOST_TX_CHUNKS, &first);
	for (uint32_t i = 0; i < count; i++)
		own->free_chunks[own->free_count++] =
			*xsk_ring_cons__comp_addr(completion, first + i);
	xsk_ring_cons__release(completion, count);
}

static struct xdp_desc copy_to_chunk(struct host_tx_queue *own, const uint8_t *data, uint32_t size)
{
	const uint64_t chunk = own->free_chunks[--own->free_count];
	memmove(own->memory.area + chunk, data, size);
	return (struct xdp_desc){ chunk, size };
}

// Pairs with the kernel's release of the descriptors.
static uint32_t next_to_send(const struct host_tx_queue *own)
{
	return __atomic_load_n(own->tx.consumer, __ATOMIC_ACQUIRE);
}

// Puts the frame that the kernel has just dropped back at the head of the ring. Descriptors that
// were submitted can be moved, because without zero copy the kernel reads them only during sendto.
static void requeue(struct port_tx_queue *queue)
{
	struct host_tx_queue *own = queue->state;
	const uint32_t head = next_to_send(own);
	const struct xdp_desc dropped = *xsk_ring_prod__tx_desc(&own->tx, head - 1);
	reclaim_chunks(own);
	uint32_t at = 0;
	if (!own->free_count || !xsk_ring_prod__reserve(&own->tx, 1, &at)) {
		gale_count(&queue->refused, 1);
		return;
	}
	for (; at != head; at--)
		*xsk_ring_prod__tx_desc(&own->tx, at) = *xsk_ring_prod__tx_desc(&own->tx, at - 1);
	*xsk_ring_prod__tx_desc(&own->tx, head) =
		copy_to_chunk(own, own->memory.area + dropped.addr, dropped.len);
	xsk_ring_prod__submit(&own->tx, 1);
}

// Has the kernel send what is in the ring, for as long as it makes progress.
static void kick(struct port_tx_queue *queue)
{
	struct host_tx_queue *own = queue->state;
	for (uint32_t head = next_to_send(own); head != own->tx.cached_prod;) {
		const bool busy =
			sendto(own->fd, NULL, 0, MSG_DONTWAIT, NULL, 0) < 0 && errno == EBUSY;
		const uint32_t taken = next_to_send(own) - head;
		if (!taken || own->zero_copy)
			break;
		head += taken;
		// EBUSY says that the device dropped the last frame that was taken.
		if (taken > busy)
			note_progress(own);
		if (busy && !give_up(queue, xsk_ring_prod__tx_desc(&own->tx, head - 1)->len)) {
			requeue(queue);
			break;
		}
	}
	queue->pending = next_to_send(own) != own->tx.cached_prod;
}

static unsigned send_by_xdp(struct port_tx_queue *queue, const struct port_tx_frame *frames,
			    unsigned count)
{
	struct host_tx_queue *own = queue->state;
	reclaim_chunks(own);
	uint32_t first = 0;
	count = xsk_ring_prod__reserve(&own->tx, MIN(count, own->free_count), &first);
	for (unsigned i = 0; i < count; i++)
		*xsk_ring_prod__tx_desc(&own->tx, first + i) =
			copy_to_chunk(own, frames[i].data, frames[i].size);
	xsk_ring_prod__submit(&own->tx, count);
	kick(queue);
	return count;
}

unsigned host_tx_send(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		      unsigned count)
{
	const struct host_tx_queue *own = queue->state;
	return own->socket ? send_by_xdp(queue, frames, count)
			   : send_by_packet_socket(queue, frames, count);
}

bool host_tx_drain(struct port_tx_queue *queue)
{
	struct host_tx_queue *own = queue->state;
	if (!own->socket)
		return true;
	kick(queue);
	reclaim_chunks(own);
	// Closing the socket would take the memory from under a device that sends without a copy.
	return !queue->pending && (!own->zero_copy || own->free_count == HOST_TX_CHUNKS);
}

void host_tx_stop(struct port *port)
{
	for (unsigned i = 0; i < port->tx_queue_count; i++) {
		struct port_tx_queue *queue = &port->tx_queues[i];
		const struct host_tx_queue *own = queue->state;
		if (own->socket)
			port->tx_errors += own->tx.cached_prod - next_to_send(own);
	}
}

static bool make_umem(struct host_tx_queue *own)
{
	void *area =
		mmap(NULL, AREA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (area == MAP_FAILED)
		return false;
	own->owns_memory = true;
	own->memory = (struct host_tx_umem){ .completion = &own->completion, .area = area };
	const struct xsk_umem_config config = { 1, HOST_TX_CHUNKS, HOST_CHUNK_SIZE };
	return xsk_umem__create(&own->memory.umem, area, AREA_SIZE, &own->fill, &own->completion,
				&config) == 0;
}

// Unless the queue is being read, zero copy is not asked for, since it would take the queue's
// incoming traffic from the host. With a copy, Linux 6.17 is needed: earlier kernels do not show
// which frame a device dropped, and they also lack the option for the budget.
static bool open_xdp_socket(struct port_tx_queue *queue, const struct interface *interface,
			    const struct host_tx_umem *shared)
{
	struct host_tx_queue *own = queue->state;
	if (shared)
		own->memory = *shared;
	else if (!make_umem(own))
		return false;
	const struct xsk_socket_config config = {
		.tx_size = 2 * HOST_TX_CHUNKS, // so that requeue can read the last that was taken
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		.bind_flags = shared ? 0 : XDP_COPY,
	};
	// The kernel frees a queue a moment after the socket that had it was closed.
	int error = -EBUSY;
	for (int attempt = 0; attempt < 5 && error == -EBUSY; attempt++) {
		usleep(attempt ? 20000 : 0);
		error = xsk_socket__create(&own->socket, interface->name, queue->index,
					   own->memory.umem, NULL, &own->tx, &config);
	}
	if (error)
		return false;
	own->fd = xsk_socket__fd(own->socket);
	for (uint64_t i = 0; i < HOST_TX_CHUNKS; i++)
		own->free_chunks[own->free_count++] =
			(own->memory.first_chunk + i) * HOST_CHUNK_SIZE;
	struct xdp_options options = { 0 };
	getsockopt(own->fd, SOL_XDP, XDP_OPTIONS, &options, &(socklen_t){ sizeof(options) });
	own->zero_copy = shared && options.flags & XDP_OPTIONS_ZEROCOPY;
	return own->zero_copy || setsockopt(own->fd, SOL_XDP, TX_BUDGET_OPTION,
					    &(int){ GALE_BURST_MAX }, sizeof(int)) == 0;
}

// A socket that is bound to no protocol receives nothing.
static bool open_packet_socket(struct host_tx_queue *own, const struct interface *interface)
{
	const struct sockaddr_ll address = { AF_PACKET, .sll_ifindex = (int)interface->index };
	own->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	return own->fd >= 0 &&
	       setsockopt(own->fd, SOL_PACKET, PACKET_QDISC_BYPASS, &(int){ 1 }, sizeof(int)) ==
		       0 &&
	       bind(own->fd, (const struct sockaddr *)&address, sizeof(address)) == 0;
}

static void close_queue(struct host_tx_queue *own)
{
	if (own->socket)
		xsk_socket__delete(own->socket);
	else if (own->fd >= 0)
		close(own->fd);
	if (own->owns_memory) {
		xsk_umem__delete(own->memory.umem);
		munmap(own->memory.area, AREA_SIZE);
	}
	*own = (struct host_tx_queue){ .fd = -1 };
}

// Stacked interfaces, such as bridges and VLANs, expect more of a frame than AF_XDP fills in.
static bool suits_xdp(const struct interface *interface)
{
	return interface->type == ARPHRD_ETHER &&
	       (!interface->kind[0] || strcmp(interface->kind, "veth") == 0) &&
	       interface->mtu + TAGGED_HEADER <= HOST_CHUNK_SIZE;
}

// A veth drops what is too long for its peer.
static uint32_t usable_mtu(const struct interface *interface)
{
	struct interface peer;
	return strcmp(interface->kind, "veth") == 0 && interface_by_index(interface->link, &peer)
		       ? MIN(interface->mtu, peer.mtu)
		       : interface->mtu;
}

void host_tx_sample(struct port *port, const struct interface *interface)
{
	if (!port->tx_queue_count)
		return;
	uint32_t mtu = usable_mtu(interface);
	for (unsigned i = 0; i < port->tx_queue_count; i++)
		if (((const struct host_tx_queue *)port->tx_queues[i].state)->socket)
			mtu = MIN(mtu, HOST_CHUNK_SIZE - TAGGED_HEADER);
	if (mtu != port->tx_mtu)
		__atomic_store_n(&port->tx_mtu, mtu, __ATOMIC_RELAXED);
}

bool host_tx_open(struct port *port, const struct interface *interface,
		  const struct host_tx_umem *umems)
{
	if (!port->senders)
		return true;
	if (interface->type != ARPHRD_ETHER && interface->type != ARPHRD_LOOPBACK)
		return port_fail(port, "frames can be sent only on an Ethernet interface");
	port->tx_mtu = usable_mtu(interface);
	// Each queue of the device can have one AF_XDP socket. Any further senders use packet
	// sockets.
	const unsigned xdp_queues = !suits_xdp(interface) ? 0
				    : umems               ? port->queue_count
							  : interface_queues(interface);
	port_add_tx_queues(port, port->senders, sizeof(struct host_tx_queue));
	for (unsigned i = 0; i < port->tx_queue_count; i++)
		((struct host_tx_queue *)port->tx_queues[i].state)->fd = -1;
	for (unsigned i = 0; i < port->tx_queue_count; i++) {
		struct port_tx_queue *queue = &port->tx_queues[i];
		if (i < xdp_queues && open_xdp_socket(queue, interface, umems ? &umems[i] : NULL))
			continue;
		close_queue(queue->state);
		if (!open_packet_socket(queue->state, interface))
			return host_fail(port, "send", "cap_net_raw");
	}
	const struct host_tx_queue *first = port->tx_queues->state;
	port_note(port, "sender", first->socket ? "AF_XDP" : "packet socket");
	return true;
}

void host_tx_close(struct port *port)
{
	for (unsigned i = 0; i < port->tx_queue_count; i++)
		close_queue(port->tx_queues[i].state);
}
