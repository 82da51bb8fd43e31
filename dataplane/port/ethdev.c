// SPDX-License-Identifier: BSD-3-Clause
// Receives from the ports that DPDK drives, and follows their links and clocks.
#define ALLOW_EXPERIMENTAL_API // rte_eth_read_clock

#include "dataplane/port/ethdev.h"

// Several vector drivers return at most this many mbufs from one call, however many are asked for.
enum { DEVICE_BURST = 32 };

// This alone bounds the sleep on a virtual device: its link speed means nothing, and its sender
// either waits or counts what does not fit.
#define MAX_SLEEP (2 * GALE_MILLISECOND)

// The members of a frame from `port` on are the same throughout a queue, and are stored as one
// word.
enum { ORIGIN_OFFSET = offsetof(gale_frame, port) };
static_assert(sizeof(gale_frame) - ORIGIN_OFFSET == sizeof(uint64_t), "");

void ethdev_init_queue(struct port_queue *queue)
{
	struct ethdev_queue *own = queue->state;
	const gale_frame frame = { .port = queue->port->index,
				   .queue = queue->index,
				   .link = GALE_LINK_ETHERNET,
				   .direction = GALE_INBOUND };
	memcpy(&own->origin, (const char *)&frame + ORIGIN_OFFSET, sizeof(own->origin));
	queue->mbufs = own->mbufs;
}

static unsigned receive(const struct ethdev *device, uint16_t queue, struct rte_mbuf **mbufs)
{
	unsigned count = 0, got;
	do {
		got = rte_eth_rx_burst(device->id, queue, mbufs + count, DEVICE_BURST);
		count += got;
	} while (got == DEVICE_BURST && count < GALE_BURST_MAX);
	return count;
}

static unsigned receive_inside_gate(const struct ethdev *device, struct port_queue *queue,
				    struct rte_mbuf **mbufs)
{
	struct poll_gate_flag *flag = &device->gate.flags[queue->index];
	const bool open = poll_gate_enter(&device->gate, flag);
	// Frames wait behind the gate of a memif port, but none outlasts a reset.
	queue->pending = !open && device->guard;
	if (!open)
		return 0;
	unsigned count = device->guard ? memif_guard_take(device->guard, mbufs, GALE_BURST_MAX) : 0;
	if (count == 0)
		count = receive(device, queue->index, mbufs);
	if (count && device->guard)
		memif_guard_saw_frames(device->guard);
	poll_gate_leave(flag);
	return count;
}

// A frame must be in one piece, and be followed by padding. Only the port's own pool has that
// beyond the end of each buffer.
static bool needs_copy(const struct rte_mbuf *mbuf, const struct rte_mempool *pool)
{
	const bool own_buffer = RTE_MBUF_DIRECT(mbuf) && mbuf->pool == pool;
	return !rte_pktmbuf_is_contiguous(mbuf) ||
	       (!own_buffer && rte_pktmbuf_tailroom(mbuf) < GALE_VIEW_PADDING);
}

static void copy_unusual(struct ethdev_queue *own, const struct rte_mempool *pool,
			 gale_frame *frames)
{
	size_t bytes = 0;
	for (unsigned i = 0; i < own->held; i++)
		bytes += needs_copy(own->mbufs[i], pool) ? frames[i].wire : 0;
	if (bytes == 0)
		return;
	char *room = gale_buffer_room(&own->joined, bytes);
	for (unsigned i = 0; i < own->held; i++) {
		if (!needs_copy(own->mbufs[i], pool))
			continue;
		const void *whole = rte_pktmbuf_read(own->mbufs[i], 0, frames[i].wire, room);
		if (whole && whole != room) // it copies only a chain
			memcpy(room, whole, frames[i].wire);
		frames[i].data = (const uint8_t *)room;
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

// An mbuf's refcnt and nb_segs are neighbours, so they are checked together.
static inline uint32_t references_and_segments(const struct rte_mbuf *mbuf)
{
	static_assert(offsetof(struct rte_mbuf, nb_segs) == offsetof(struct rte_mbuf, refcnt) + 2,
		      "");
	uint32_t both;
	memcpy(&both, (const char *)mbuf + offsetof(struct rte_mbuf, refcnt), sizeof(both));
	return both;
}

// Returns true if every mbuf is the usual one: a single, unshared segment of the port's own pool.
static bool describe_frames(const struct ethdev_queue *own, const struct rte_mempool *pool,
			    gale_frame *frames, int64_t now)
{
	enum { ONE_AND_ONE = 0x10001 };
	const uint64_t origin = own->origin;
	const unsigned count = own->held;
	uint64_t flags = 0, differences = 0;
#pragma GCC unroll 2
	for (unsigned i = 0; i < count; i++) {
		const struct rte_mbuf *mbuf = own->mbufs[i];
		const uint8_t *data = rte_pktmbuf_mtod(mbuf, const uint8_t *);
		const uint32_t size = mbuf->pkt_len;
		flags |= mbuf->ol_flags;
		differences |= (references_and_segments(mbuf) ^ ONE_AND_ONE) |
			       ((uintptr_t)mbuf->pool ^ (uintptr_t)pool);
		__builtin_prefetch(data);
		frames[i].data = data;
		frames[i].time = now;
		frames[i].captured = frames[i].wire = size;
		memcpy((char *)&frames[i] + ORIGIN_OFFSET, &origin, sizeof(origin));
	}
	return !differences && !(flags & (RTE_MBUF_F_INDIRECT | RTE_MBUF_F_EXTERNAL));
}

static unsigned ethdev_read(struct port_queue *queue, gale_frame frames[GALE_BURST_MAX],
			    int64_t now)
{
	struct ethdev *device = queue->port->state;
	struct ethdev_queue *own = queue->state;
	const unsigned count = own->held = receive_inside_gate(device, queue, own->mbufs);
	own->all_usual = describe_frames(own, device->rx_pool, frames, now);
	queue->offers_mbufs = own->all_usual && queue->port->single_use;
	if (unlikely(!own->all_usual))
		copy_unusual(own, device->rx_pool, frames);
	if (device->stamp_flag && count)
		apply_stamps(device, own, frames);
	return count;
}

// Returns how many mbufs are left, now at the front, after senders have taken theirs.
static unsigned gather_remaining(struct ethdev_queue *own)
{
	unsigned left = 0;
	for (unsigned i = 0, count = own->held; i < count; i++) {
		struct rte_mbuf *mbuf = own->mbufs[i];
		own->mbufs[left] = mbuf;
		left += mbuf != NULL;
	}
	return left;
}

// Usual mbufs go back to the pool without being looked at again, unless a sender may share them.
static void ethdev_release(struct port_queue *queue)
{
	struct ethdev_queue *own = queue->state;
	const struct ethdev *device = queue->port->state;
	const bool forwards = queue->port->forwarding_queues;
	if (forwards ? queue->offers_mbufs : own->all_usual)
		rte_mempool_put_bulk(device->rx_pool, (void **)own->mbufs,
				     forwards ? gather_remaining(own) : own->held);
	else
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

static void sample_link(struct port *port, const struct ethdev *device)
{
	struct rte_eth_link link = { 0 };
	enum port_link state = port->link;
	if (rte_eth_link_get_nowait(device->id, &link) == 0)
		state = link.link_status ? PORT_UP : PORT_DOWN;
	if (rte_eth_dev_is_removed(device->id))
		state = PORT_GONE;
	__atomic_store_n(&port->link, state, __ATOMIC_RELAXED);
	int64_t sleep_ns = MAX_SLEEP;
	if (device->pci && state == PORT_UP)
		sleep_ns = RTE_MIN(sleep_ns,
				   ethdev_safe_sleep(device->plan.descriptors, link.link_speed));
	__atomic_store_n(&port->max_sleep, sleep_ns, __ATOMIC_RELAXED);
}

static void ethdev_sample(struct port *port)
{
	struct ethdev *device = port->state;
	pthread_mutex_lock(&device->control);
	if (!device->shut_down && ethdev_sample_resets(port)) {
		ethdev_counters_sample(&device->counters, port);
		if (device->stamp_flag)
			ethdev_follow_clock(device);
		sample_link(port, device);
	}
	pthread_mutex_unlock(&device->control);
}

const struct port_driver port_ethdev = {
	.open = ethdev_open,
	.close = ethdev_close,
	.read = ethdev_read,
	.release = ethdev_release,
	.sample = ethdev_sample,
	.send = ethdev_send,
	.drain = ethdev_drain,
	.stop_sending = ethdev_stop_sending,
};
