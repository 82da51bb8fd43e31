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

static void plan_rss(struct ethdev_plan *plan, const struct rte_eth_dev_info *offer,
		     enum ethdev_ambition ambition)
{
	struct rte_eth_rss_conf *rss = &plan->conf.rx_adv_conf.rss_conf;
	plan->conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	rss->rss_hf = hashed & offer->flow_type_rss_offloads;
	plan->spread = "RSS with the device's own key";
	if (ambition >= ETHDEV_OWN_RSS_KEY || offer->hash_key_size >= sizeof(symmetric_key))
		return;
	rss->rss_key = symmetric_key;
	rss->rss_key_len = offer->hash_key_size ?: USUAL_KEY_SIZE;
	plan->spread = "symmetric RSS";
}

static void plan_queues(struct ethdev_plan *plan, const struct rte_eth_dev_info *offer,
			struct ethdev_wishes wishes)
{
	plan->rx_queues = 1;
	plan->spread = "one queue";
	// A memif queue that the peer did not connect reads the first one's frames again.
	if (wishes.ambition >= ETHDEV_ONE_QUEUE || ethdev_is_memif(offer))
		return;
	if (hashed & offer->flow_type_rss_offloads) {
		plan->rx_queues = RTE_MIN(wishes.readers, offer->max_rx_queues);
		if (plan->rx_queues > 1)
			plan_rss(plan, offer, wishes.ambition);
	} else if (!wishes.pci && offer->max_rx_queues > 1) {
		// Its device string asked for them, and the peer may fill any.
		plan->rx_queues = offer->max_rx_queues;
		plan->spread = "by the peer";
	}
}

static void plan_frames(struct ethdev_plan *plan, const struct rte_eth_dev_info *offer,
			struct ethdev_wishes wishes)
{
	bool chains = offer->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;
	uint32_t longest = RTE_MIN(offer->max_rx_pktlen, (uint32_t)ETHDEV_LONGEST_FRAME);
	plan->data_room = RTE_MBUF_DEFAULT_BUF_SIZE;
	if (chains)
		plan->conf.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_SCATTER;
	// The MTU of a virtual device is its peer's to set.
	if (!wishes.pci || wishes.ambition >= ETHDEV_OWN_MTU ||
	    longest <= RTE_ETHER_MTU + TAGGED_OVERHEAD)
		return;
	plan->conf.rxmode.mtu = RTE_MIN(longest - TAGGED_OVERHEAD, offer->max_mtu);
	if (!chains) // devices round the size of a buffer down to whole kilobytes
		plan->data_room = RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(longest, 1024);
}

struct ethdev_plan ethdev_plan(const struct rte_eth_dev_info *offer, struct ethdev_wishes wishes)
{
	struct ethdev_plan plan = { 0 };
	plan_queues(&plan, offer, wishes);
	plan_frames(&plan, offer, wishes);
	// Nothing is sent, but few drivers start with no transmit queue, and virtual ones pair
	// them.
	plan.tx_queues = RTE_MIN(wishes.pci ? 1 : plan.rx_queues, offer->max_tx_queues);
	if (wishes.ambition < ETHDEV_NO_TIMESTAMPS)
		plan.conf.rxmode.offloads |= offer->rx_offload_capa & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	return plan;
}

unsigned ethdev_pool_size(unsigned queues, unsigned descriptors, unsigned lcores)
{
	enum { RINGS = 2, JUMBO_SEGMENTS = 5 }; // some devices have a second ring, for chains
	return queues * (RINGS * descriptors + PORT_BURST * JUMBO_SEGMENTS) +
	       lcores * 2 * ETHDEV_POOL_CACHE;
}

size_t ethdev_memory(unsigned readers, unsigned lcores)
{
	enum { LARGEST_MBUF = 12 << 10 };
	return (size_t)ethdev_pool_size(readers, ETHDEV_DESCRIPTORS, lcores) * LARGEST_MBUF;
}

int64_t ethdev_safe_nap(unsigned descriptors, uint32_t megabits)
{
	enum { SHORTEST_FRAME_BITS = 84 * 8, USUAL_MEGABITS = 10000 };
	if (megabits == RTE_ETH_SPEED_NUM_NONE || megabits == RTE_ETH_SPEED_NUM_UNKNOWN)
		megabits = USUAL_MEGABITS;
	return GALE_MICROSECOND * (descriptors / 2) * SHORTEST_FRAME_BITS / megabits;
}
