// SPDX-License-Identifier: BSD-3-Clause
// Sends on the ports that DPDK drives.
#include <unistd.h>

#include "dataplane/port/ethdev.h"

// Not every NIC pads a shorter frame, and some take one for an attack and stop the queue.
enum { SHORTEST_FRAME = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN };

static struct rte_mbuf *copy_frame(const struct ethdev *device, const struct port_tx_frame *frame,
				   uint32_t shortest)
{
	struct rte_mbuf *mbuf = rte_pktmbuf_alloc(device->tx_pool);
	if (!mbuf)
		return NULL;
	uint8_t *data = rte_pktmbuf_mtod(mbuf, uint8_t *);
	if (frame->size < shortest)
		memset(data, 0, shortest);
	memcpy(data, frame->data, frame->size);
	mbuf->pkt_len = mbuf->data_len = RTE_MAX(frame->size, shortest);
	return mbuf;
}

// Returns the mbuf that the frame came in, with a reference for the device, or NULL if the frame
// must be copied. That goes for a chain too, whose first mbuf holds less than the frame.
static inline struct rte_mbuf *forward(const struct port_tx_frame *frame, uint32_t shortest)
{
	struct rte_mbuf *mbuf = frame->mbuf && frame->size >= shortest ? *frame->mbuf : NULL;
	if (mbuf && frame->may_keep) {
		*frame->mbuf = NULL;
		return mbuf;
	}
	if (!mbuf || mbuf->data_len != frame->size)
		return NULL;
	rte_mbuf_refcnt_update(mbuf, 1);
	return mbuf;
}

// Gives each frame an mbuf with a reference for the device. Returns how many got one.
static unsigned prepare_mbufs(struct port_tx_queue *queue, const struct port_tx_frame *frames,
			      unsigned count, struct rte_mbuf **mbufs)
{
	const struct ethdev *device = queue->port->state;
	const uint32_t shortest = device->pci ? SHORTEST_FRAME : 0;
	unsigned ready = 0, copied = 0;
	for (; ready < count; ready++) {
		if (likely(mbufs[ready] = forward(&frames[ready], shortest)))
			continue;
		if (!(mbufs[ready] = copy_frame(device, &frames[ready], shortest)))
			break;
		copied++;
	}
	gale_count(&queue->zero_copy, ready - copied);
	return ready;
}

// Undoes prepare_mbufs. The caller may still read these frames, so their mbufs return to the burst.
static void take_back(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		      unsigned count, struct rte_mbuf **mbufs)
{
	const struct ethdev *device = queue->port->state;
	uint64_t zero_copy = gale_counter_get(&queue->zero_copy);
	for (unsigned i = 0; i < count; i++) {
		const bool forwarded = mbufs[i]->pool != device->tx_pool;
		zero_copy -= forwarded;
		if (forwarded && frames[i].may_keep)
			*frames[i].mbuf = mbufs[i];
		else
			rte_pktmbuf_free(mbufs[i]);
	}
	gale_counter_set(&queue->zero_copy, zero_copy);
}

// The guard of a memif port closes its gate for a moment every 10 ms. That must not look like a
// full queue, for which frames are dropped, so they wait here instead.
static unsigned defer(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		      unsigned count)
{
	struct ethdev_tx_queue *own = queue->state;
	count = RTE_MIN(count, ETHDEV_TX_DESCRIPTORS - own->count);
	count = prepare_mbufs(queue, frames, count, own->deferred + own->count);
	own->count += count;
	queue->pending = own->count > 0;
	return count;
}

// This runs inside the gate. Returns true if no deferred frame is left.
static bool send_deferred(const struct ethdev *device, struct port_tx_queue *queue)
{
	struct ethdev_tx_queue *own = queue->state;
	const unsigned sent = rte_eth_tx_burst(device->id, queue->index, own->deferred, own->count);
	own->count -= sent;
	memmove(own->deferred, own->deferred + sent, own->count * sizeof(struct rte_mbuf *));
	queue->pending = own->count > 0;
	return !queue->pending;
}

static struct poll_gate_flag *flag_of(const struct ethdev *device,
				      const struct port_tx_queue *queue)
{
	return &device->gate.flags[device->plan.rx_queues + queue->index];
}

unsigned ethdev_send(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		     unsigned count)
{
	const struct ethdev *device = queue->port->state;
	if (!poll_gate_enter(&device->gate, flag_of(device, queue)))
		return device->guard ? defer(queue, frames, count) : 0;
	unsigned sent = 0;
	if (!queue->pending || send_deferred(device, queue)) {
		struct rte_mbuf *mbufs[GALE_BURST_MAX];
		const unsigned ready = prepare_mbufs(queue, frames, count, mbufs);
		sent = rte_eth_tx_burst(device->id, queue->index, mbufs, ready);
		if (sent < ready)
			take_back(queue, frames + sent, ready - sent, mbufs + sent);
	}
	poll_gate_leave(flag_of(device, queue));
	return sent;
}

bool ethdev_drain(struct port_tx_queue *queue)
{
	const struct ethdev *device = queue->port->state;
	if (queue->pending && poll_gate_enter(&device->gate, flag_of(device, queue))) {
		send_deferred(device, queue);
		poll_gate_leave(flag_of(device, queue));
	}
	return !queue->pending;
}

static uint64_t departed(struct ethdev *device)
{
	struct rte_eth_stats stats = { 0 };
	pthread_mutex_lock(&device->control);
	if (ethdev_is_available(device))
		rte_eth_stats_get(device->id, &stats);
	pthread_mutex_unlock(&device->control);
	return stats.opackets;
}

// Stopping a device discards what its rings hold, and no call says that they are empty: a NIC marks
// only some descriptors as done. So this waits until its count of sent frames stands still, which
// also gives a memif peer time to read.
static void wait_for_rings(struct ethdev *device)
{
	enum { PERIOD_US = 50000, MAX_PERIODS = 20 };
	uint64_t before, after = departed(device);
	unsigned periods = 0;
	do {
		usleep(PERIOD_US);
		before = after;
		after = departed(device);
	} while (after != before && ++periods < MAX_PERIODS);
}

// Some drivers free the mbufs in their transmit rings only when they are closed.
void ethdev_stop_sending(struct port *port)
{
	struct ethdev *device = port->state;
	if (port->tx_queue_count && (device->pci || device->guard))
		wait_for_rings(device);
	ethdev_shut_down(port);
	for (unsigned i = 0; i < port->tx_queue_count; i++) {
		struct ethdev_tx_queue *own = port->tx_queues[i].state;
		rte_pktmbuf_free_bulk(own->deferred, own->count);
		__atomic_fetch_add(&port->tx_errors, own->count, __ATOMIC_RELAXED);
		own->count = 0;
	}
}
