// SPDX-License-Identifier: BSD-3-Clause
// Receives from the ports that DPDK drives, and follows their links and losses.
#define ALLOW_EXPERIMENTAL_API // rte_eth_read_clock

#include "dataplane/port/ethdev.h"

#include "dataplane/port/interface.h"

// Several vector drivers return at most this many mbufs from one call, however many are asked for.
enum { DEVICE_BURST = 32 };

// This alone bounds the sleep on a virtual device: its link speed means nothing, and its sender
// either waits or counts what does not fit.
#define MAX_SLEEP (2 * GALE_MILLISECOND)

static unsigned receive(const struct ethdev *device, uint16_t queue, struct rte_mbuf **mbufs)
{
	unsigned count = 0, got;
	do {
		got = rte_eth_rx_burst(device->id, queue, mbufs + count, DEVICE_BURST);
		count += got;
	} while (got == DEVICE_BURST && count < GALE_BURST_MAX);
	return count;
}

static unsigned receive_guarded(const struct ethdev *device, struct port_queue *queue,
				struct rte_mbuf **mbufs)
{
	queue->pending = !memif_guard_enter(device->guard, &mbufs[0]);
	if (queue->pending)
		return 0;
	unsigned count = mbufs[0] ? 1 : receive(device, queue->index, mbufs);
	memif_guard_leave(device->guard, count > 0);
	return count;
}

static void join_chains(struct ethdev_queue *own, gale_frame *frames, size_t bytes)
{
	uint8_t *room = (uint8_t *)gale_buffer_room(&own->joined, bytes);
	for (unsigned i = 0; i < own->held; i++)
		if (frames[i].captured < frames[i].wire) {
			frames[i].data = rte_pktmbuf_read(own->mbufs[i], 0, frames[i].wire, room);
			frames[i].captured = frames[i].wire;
			room += frames[i].wire;
		}
}

static void apply_stamps(struct ethdev *device, struct ethdev_queue *own, gale_frame *frames)
{
	if (pthread_mutex_trylock(&device->clock_mutex) == 0) {
		own->clock = device->clock;
		pthread_mutex_unlock(&device->clock_mutex);
	}
	for (unsigned i = 0; i < own->held; i++)
		if (own->mbufs[i]->ol_flags & device->stamp_flag)
			frames[i].time = device_clock_time(
				&own->clock,
				*RTE_MBUF_DYNFIELD(own->mbufs[i], device->stamp_offset, uint64_t *),
				frames[i].time);
}

static unsigned ethdev_read(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX],
			    int64_t now)
{
	struct ethdev *device = queue->port->state;
	struct ethdev_queue *own = queue->state;
	unsigned count = own->held = device->guard ? receive_guarded(device, queue, own->mbufs)
						   : receive(device, queue->index, own->mbufs);
	size_t chained = 0;
	for (unsigned i = 0; i < count; i++) {
		const struct rte_mbuf *mbuf = own->mbufs[i];
		frames[i] = (gale_frame){
			.data = rte_pktmbuf_mtod(mbuf, const uint8_t *),
			.time = now,
			.captured = mbuf->data_len,
			.wire = mbuf->pkt_len,
			.link = GALE_LINK_ETHERNET,
			.direction = GALE_INBOUND,
		};
		rte_prefetch0(frames[i].data);
		if (unlikely(mbuf->data_len < mbuf->pkt_len))
			chained += mbuf->pkt_len;
	}
	if (chained)
		join_chains(own, frames, chained);
	if (device->stamp_flag && count)
		apply_stamps(device, own, frames);
	return count;
}

static void ethdev_release(struct port_queue *queue)
{
	struct ethdev_queue *own = queue->state;
	rte_pktmbuf_free_bulk(own->mbufs, own->held);
}

bool ethdev_follow_clock(struct ethdev *device)
{
	// If the thread is preempted between the clocks, they do not match, so it reads them again.
	static const int64_t longest_reading = 100 * GALE_MICROSECOND;
	struct clock_reading reading;
	for (int attempt = 0; attempt < 10; attempt++) {
		reading.monotonic = gale_clock();
		if (rte_eth_read_clock(device->id, &reading.ticks) != 0)
			return false;
		reading.time_of_day = gale_now().ns;
		if (gale_clock() - reading.monotonic < longest_reading)
			break;
	}
	pthread_mutex_lock(&device->clock_mutex);
	bool known = device_clock_follow(&device->clock, reading);
	pthread_mutex_unlock(&device->clock_mutex);
	return known;
}

// rx_nombuf is no loss: the frames wait in the ring, and are missed only if it overflows.
static void sample_losses(struct port *port, struct ethdev *device)
{
	struct rte_eth_stats now, *last = &device->last;
	if (rte_eth_stats_get(device->id, &now) != 0)
		return;
	uint64_t missed = counter_rise(&last->imissed, now.imissed);
	uint64_t errors = counter_rise(&last->ierrors, now.ierrors);
	for (unsigned i = 0; i < port->queue_count && i < RTE_ETHDEV_QUEUE_STAT_CNTRS; i++) {
		uint64_t lost = counter_rise(&last->q_errors[i], now.q_errors[i]);
		port->queues[i].lost += lost;
		device->queue_drops += lost;
	}
	// Some drivers include their queues' drops in the port's, and some leave them out.
	device->port_drops += missed + errors;
	if (device->queue_drops > device->port_drops) {
		missed += device->queue_drops - device->port_drops;
		device->port_drops = device->queue_drops;
	}
	port->lost[LOSS_MISSED] += missed;
	port->lost[LOSS_ERRORS] += errors;
}

static void ethdev_sample(struct port *port)
{
	struct ethdev *device = port->state;
	sample_losses(port, device);
	struct interface tap;
	if (device->tap && interface_by_index(device->tap, &tap))
		port->lost[LOSS_RING_FULL] +=
			counter_rise(&device->last_tap_dropped, tap.stats.tx_dropped);
	if (device->stamp_flag)
		ethdev_follow_clock(device);

	struct rte_eth_link link = { 0 };
	if (rte_eth_link_get_nowait(device->id, &link) == 0)
		port->link = link.link_status ? PORT_UP : PORT_DOWN;
	if (rte_eth_dev_is_removed(device->id))
		port->link = PORT_GONE;
	int64_t sleep_ns = MAX_SLEEP;
	if (port->name->kind == PORT_PCI && port->link == PORT_UP)
		sleep_ns =
			RTE_MIN(sleep_ns, ethdev_safe_sleep(device->descriptors, link.link_speed));
	__atomic_store_n(&port->max_sleep, sleep_ns, __ATOMIC_RELAXED);
}

const struct port_driver port_ethdev = {
	.open = ethdev_open,
	.close = ethdev_close,
	.read = ethdev_read,
	.release = ethdev_release,
	.sample = ethdev_sample,
};
