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

// A chain is copied too, since its first mbuf holds less than the frame.
static bool can_forward(const struct port_tx_frame *frame, uint32_t shortest)
{
	return frame->mbuf && frame->mbuf->data_len == frame->size && frame->size >= shortest;
}

unsigned ethdev_send(struct port_tx_queue *queue, const struct port_tx_frame *frames,
		     unsigned count)
{
	const struct ethdev *device = queue->port->state;
	struct poll_gate_flag *flag = &device->gate.flags[device->plan.rx_queues + queue->index];
	if (!poll_gate_enter(&device->gate, flag))
		return 0;
	const uint32_t shortest = device->pci ? SHORTEST_FRAME : 0;
	struct rte_mbuf *mbufs[GALE_BURST_MAX];
	unsigned ready = 0, forwarded = 0;
	for (; ready < count; ready++) {
		if (likely(can_forward(&frames[ready], shortest))) {
			mbufs[ready] = frames[ready].mbuf;
			rte_mbuf_refcnt_update(mbufs[ready], 1);
			forwarded++;
		} else if (!(mbufs[ready] = copy_frame(device, &frames[ready], shortest))) {
			break;
		}
	}
	const unsigned sent = rte_eth_tx_burst(device->id, queue->index, mbufs, ready);
	poll_gate_leave(flag);
	for (unsigned i = sent; i < ready; i++) {
		forwarded -= mbufs[i] == frames[i].mbuf;
		rte_pktmbuf_free(mbufs[i]);
	}
	gale_count(&queue->zero_copy, forwarded);
	return sent;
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
}
