// SPDX-License-Identifier: BSD-3-Clause
// Chooses how to configure an rte_ethdev device.
#include "dataplane/port/ethdev_plan.h"

#include "dataplane/port/driver.h"

enum { USUAL_KEY_SIZE = 40, TAGGED_OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 8 };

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

static void plan_queues(struct ethdev_plan *plan, const struct rte_eth_dev_info *info,
			struct ethdev_request request)
{
	plan->rx_queues = 1;
	plan->spread = "one queue";
	// A memif queue that the peer did not connect would return the first queue's frames again.
	if (request.fallback >= ETHDEV_ONE_QUEUE || ethdev_is_memif(info))
		return;
	if (hashed & info->flow_type_rss_offloads) {
		plan->rx_queues = RTE_MIN(request.readers, info->max_rx_queues);
		if (plan->rx_queues > 1)
			plan_rss(plan, info, request.fallback);
	} else if (!request.pci && info->max_rx_queues > 1) {
		// Its device string asked for them, and the peer may fill any.
		plan->rx_queues = info->max_rx_queues;
		plan->spread = "by the peer";
	}
}

static void plan_frames(struct ethdev_plan *plan, const struct rte_eth_dev_info *info,
			struct ethdev_request request)
{
	bool chains = info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
	uint32_t longest = RTE_MIN(info->max_rx_pktlen, (uint32_t)ETHDEV_LONGEST_FRAME);
	plan->data_room = RTE_MBUF_DEFAULT_BUF_SIZE;
	if (chains)
		plan->conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_SCATTER;
	// The MTU of a virtual device is its peer's to set.
	if (!request.pci || request.fallback >= ETHDEV_DEFAULT_MTU ||
	    longest <= RTE_ETHER_MTU + TAGGED_OVERHEAD)
		return;
	plan->conf.rxmode.mtu = RTE_MIN(longest - TAGGED_OVERHEAD, info->max_mtu);
	if (!chains) // devices round the size of a buffer down to whole kilobytes
		plan->data_room = RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(longest, 1024);
}

struct ethdev_plan ethdev_plan(const struct rte_eth_dev_info *info, struct ethdev_request request)
{
	struct ethdev_plan plan = { 0 };
	plan_queues(&plan, info, request);
	plan_frames(&plan, info, request);
	// Nothing is sent, but few drivers start without a transmit queue, and virtual devices need
	// one for each receive queue.
	plan.tx_queues = RTE_MIN(request.pci ? 1 : plan.rx_queues, info->max_tx_queues);
	if (request.fallback < ETHDEV_NO_TIMESTAMPS)
		plan.conf.rxmode.offloads |= info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	return plan;
}

unsigned ethdev_pool_size(unsigned queues, unsigned descriptors, unsigned lcores)
{
	enum { RINGS = 2, JUMBO_SEGMENTS = 5 }; // some devices have a second ring, for chains
	return queues * (RINGS * descriptors + GALE_BURST_MAX * JUMBO_SEGMENTS) +
	       lcores * 2 * ETHDEV_POOL_CACHE;
}

size_t ethdev_memory(unsigned readers, unsigned lcores)
{
	enum { LARGEST_MBUF = 12 << 10 };
	return (size_t)ethdev_pool_size(readers, ETHDEV_DESCRIPTORS, lcores) * LARGEST_MBUF;
}

int64_t ethdev_safe_sleep(unsigned descriptors, uint32_t megabits)
{
	enum { SHORTEST_FRAME_BITS = 84 * 8, USUAL_MEGABITS = 10000 };
	if (megabits == RTE_ETH_SPEED_NUM_NONE || megabits == RTE_ETH_SPEED_NUM_UNKNOWN)
		megabits = USUAL_MEGABITS;
	return GALE_MICROSECOND * (descriptors / 2) * SHORTEST_FRAME_BITS / megabits;
}
