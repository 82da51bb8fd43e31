// SPDX-License-Identifier: BSD-3-Clause
// Chooses how to configure an rte_ethdev device.
#include "dataplane/port/ethdev_plan.h"

#include "dataplane/port/driver.h"
#include "dataplane/port/quirks.h"

enum { USUAL_KEY_SIZE = 40, TAGGED_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 8 };

// A burst of chained jumbo frames holds this many mbufs for each frame.
enum { JUMBO_SEGMENTS = 5 };

// A Toeplitz key that repeats every 16 bits, here 0x6d5a, hashes both directions alike.
static uint8_t symmetric_key[] = "mZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZmZ";

// Devices hash every fragment by its addresses alone, so those of one datagram stay together.
static const uint64_t hashed =
	RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP;

static void plan_rss(struct ethdev_plan *plan, const struct rte_eth_dev_info *info,
		     enum ethdev_fallback fallback)
{
	struct rte_eth_rss_conf *rss = &plan->conf.rx_adv_conf.rss_conf;
	plan->conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	rss->rss_hf = hashed & info->flow_type_rss_offloads;
	plan->spread = "RSS with the device's own key";
	if (fallback >= ETHDEV_DEFAULT_RSS_KEY || info->hash_key_size >= sizeof(symmetric_key))
		return;
	rss->rss_key = symmetric_key;
	rss->rss_key_len = info->hash_key_size ?: USUAL_KEY_SIZE;
	plan->spread = "symmetric RSS";
}

static void plan_rx_queues(struct ethdev_plan *plan, const struct rte_eth_dev_info *info,
			   const struct nic_quirks *quirks, struct ethdev_request request)
{
	// Few drivers start without a receive queue, even to send. But with one, a bifurcated NIC
	// takes the host's traffic.
	plan->rx_queues = request.readers || !quirks->bifurcated;
	plan->spread = "one queue";
	// A memif queue that the peer did not connect would return the first queue's frames again.
	if (request.fallback >= ETHDEV_ONE_QUEUE || quirks->unmaps_rings)
		return;
	if (hashed & info->flow_type_rss_offloads) {
		if (request.readers > 1 && info->max_rx_queues > 1) {
			plan->rx_queues = RTE_MIN(request.readers, info->max_rx_queues);
			plan_rss(plan, info, request.fallback);
		}
	} else if (!request.pci && info->max_rx_queues > 1) {
		// Its device string asked for them, and the peer may fill any.
		plan->rx_queues = info->max_rx_queues;
		plan->spread = "by the peer";
	}
	plan->drop_when_full = quirks->drop_when_full && plan->rx_queues > 1;
}

// Few drivers start without a transmit queue, and virtual devices need one for each receive queue.
static void plan_tx_queues(struct ethdev_plan *plan, const struct rte_eth_dev_info *info,
			   struct ethdev_request request)
{
	unsigned wanted = plan->rx_queues;
	if (request.pci)
		wanted = request.senders && request.fallback < ETHDEV_ONE_QUEUE ? request.senders
										: 1;
	plan->tx_queues = RTE_MIN(wanted, info->max_tx_queues);
}

// Devices round the size of a buffer down to whole kilobytes.
static uint16_t room_for(uint32_t mtu)
{
	return RTE_MAX((uint32_t)RTE_MBUF_DEFAULT_BUF_SIZE,
		       RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(mtu + TAGGED_OVERHEAD, 1024));
}

static void plan_frames(struct ethdev_plan *plan, const struct rte_eth_dev_info *info,
			const struct nic_quirks *quirks, struct ethdev_request request)
{
	struct rte_eth_rxmode *mode = &plan->conf.rxmode;
	const uint32_t longest = RTE_MIN(info->max_rx_pktlen, (uint32_t)ETHDEV_LONGEST_FRAME);
	// The MTU of a virtual device is its peer's to set, so it may have frames of any length.
	if (request.pci && request.mtu)
		mode->mtu = request.mtu;
	else if (request.pci && request.fallback < ETHDEV_DEFAULT_MTU &&
		 longest > RTE_ETHER_MTU + TAGGED_OVERHEAD)
		mode->mtu = RTE_MIN(longest - TAGGED_OVERHEAD, info->max_mtu);
	plan->tx_mtu = request.pci ? mode->mtu ?: RTE_ETHER_MTU : request.mtu ?: PORT_MAX_MTU;

	const bool one_mbuf_will_do = mode->mtu && room_for(mode->mtu) == RTE_MBUF_DEFAULT_BUF_SIZE;
	const bool chains = (info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER) &&
			    !quirks->chains_are_slow && !one_mbuf_will_do;
	if (chains)
		mode->offloads |= RTE_ETH_RX_OFFLOAD_SCATTER;
	plan->data_room = room_for(chains ? 0 : mode->mtu);
}

static bool wants_stamps(const struct nic_quirks *quirks, struct ethdev_request request)
{
	return request.readers && request.fallback < ETHDEV_NO_TIMESTAMPS &&
	       (quirks->stamps == QUIRKS_STAMPS_FREE ||
		(quirks->stamps == QUIRKS_STAMPS_SLOW && request.timestamps));
}

// An lcore's cache can hold half as much again as its size; this allows for a little more.
static unsigned pool_size(unsigned queues, unsigned in_rings, unsigned lcores, unsigned cache)
{
	return queues * (in_rings + GALE_BURST_MAX * JUMBO_SEGMENTS) + lcores * 2 * cache;
}

// Each mbuf also has the pool's header and padding, and a place in the pool's ring.
static size_t pool_memory(struct ethdev_pool_plan pool)
{
	enum { OVERHEAD = 256 + GALE_VIEW_PADDING };
	return pool.mbufs * (sizeof(struct rte_mbuf) + pool.data_room + OVERHEAD);
}

static void plan_pools(struct ethdev_plan *plan, const struct nic_quirks *quirks,
		       struct ethdev_request request)
{
	enum { TX_CACHE = 32, QUEUE_MEMORY = 512 << 10 }; // the driver's own, with its descriptors
	const unsigned in_rings = plan->descriptors * (quirks->fills_one_ring ? 1 : 2);
	const unsigned cache = ETHDEV_POOL_CACHE * plan->descriptors / ETHDEV_DESCRIPTORS;
	plan->rx_pool = (struct ethdev_pool_plan){ .cache = cache, .data_room = plan->data_room };
	if (plan->rx_queues)
		plan->rx_pool.mbufs = pool_size(plan->rx_queues, in_rings, request.lcores, cache) +
				      request.forwarding_queues * ETHDEV_TX_DESCRIPTORS;
	// A copy is one mbuf however long, since sending chains turns most vector paths off.
	plan->tx_pool =
		(struct ethdev_pool_plan){ .cache = TX_CACHE, .data_room = room_for(plan->tx_mtu) };
	if (request.senders)
		plan->tx_pool.mbufs = RTE_MIN(request.senders, plan->tx_queues) *
					      (ETHDEV_TX_DESCRIPTORS + GALE_BURST_MAX) +
				      request.lcores * 2 * TX_CACHE;
	plan->memory = pool_memory(plan->rx_pool) + pool_memory(plan->tx_pool) +
		       (size_t)(plan->rx_queues + plan->tx_queues) * QUEUE_MEMORY;
}

// Where memory is short, the rings are halved first. Fewer queues come last, since they idle
// lcores.
struct ethdev_plan ethdev_plan(const struct rte_eth_dev_info *info, struct ethdev_request request)
{
	const struct nic_quirks *quirks = quirks_of_dpdk_driver(info->driver_name);
	for (unsigned descriptors = request.readers ? ETHDEV_DESCRIPTORS : ETHDEV_MIN_DESCRIPTORS;
	     ;) {
		struct ethdev_plan plan = { .descriptors = descriptors };
		plan_rx_queues(&plan, info, quirks, request);
		plan_tx_queues(&plan, info, request);
		plan_frames(&plan, info, quirks, request);
		plan_pools(&plan, quirks, request);
		if (wants_stamps(quirks, request))
			plan.conf.rxmode.offloads |=
				info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
		if (request.memory == 0 || plan.memory <= request.memory)
			return plan;
		if (descriptors > ETHDEV_MIN_DESCRIPTORS)
			descriptors /= 2;
		else if (request.senders > 1 && request.senders >= request.readers)
			request.senders = (request.senders + 1) / 2;
		else if (request.readers > 1)
			request.readers = (request.readers + 1) / 2;
		else
			return plan;
	}
}

unsigned ethdev_pool_size(unsigned queues, unsigned descriptors, unsigned lcores)
{
	return pool_size(queues, 2 * descriptors, lcores, ETHDEV_POOL_CACHE);
}

size_t ethdev_memory(unsigned tasks, unsigned lcores)
{
	enum { LARGEST_MBUF = 12 << 10 };
	return (size_t)ethdev_pool_size(tasks, ETHDEV_DESCRIPTORS, lcores) * LARGEST_MBUF;
}

int64_t ethdev_safe_sleep(unsigned descriptors, uint32_t megabits)
{
	enum { SHORTEST_FRAME_BITS = 84 * 8, USUAL_MEGABITS = 10000 };
	if (megabits == RTE_ETH_SPEED_NUM_NONE || megabits == RTE_ETH_SPEED_NUM_UNKNOWN)
		megabits = USUAL_MEGABITS;
	return GALE_MICROSECOND * (descriptors / 2) * SHORTEST_FRAME_BITS / megabits;
}
