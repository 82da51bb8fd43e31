// SPDX-License-Identifier: BSD-3-Clause
// How devices are configured, against made-up offers.
#include <criterion/criterion.h>
#include <rte_thash.h>

#include <gale/base.h>

#include "dataplane/port/ethdev_plan.h"

static const struct rte_eth_dev_info capable = {
	.driver_name = "net_fake",
	.max_rx_queues = 8,
	.max_tx_queues = 8,
	.max_rx_pktlen = 9728,
	.max_mtu = 9702,
	.hash_key_size = 52,
	.flow_type_rss_offloads =
		RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_TCP | RTE_ETH_RSS_VXLAN,
	.rx_offload_capa = RTE_ETH_RX_OFFLOAD_SCATTER | RTE_ETH_RX_OFFLOAD_TIMESTAMP |
			   RTE_ETH_RX_OFFLOAD_VLAN_STRIP | RTE_ETH_RX_OFFLOAD_TCP_LRO,
};

static struct ethdev_plan plan_for(const struct rte_eth_dev_info *info, bool pci, unsigned readers)
{
	return ethdev_plan(info, (struct ethdev_request){ pci, readers });
}

Test(ethdev_plan, asks_only_for_what_is_offered_and_alters_no_frame)
{
	struct ethdev_plan plan = plan_for(&capable, true, 4);
	cr_expect_eq(plan.rx_queues, 4);
	cr_expect_eq(plan.conf.rx_adv_conf.rss_conf.rss_hf,
		     RTE_ETH_RSS_IPV4 | RTE_ETH_RSS_NONFRAG_IPV4_TCP);
	cr_expect_eq(plan.conf.rx_adv_conf.rss_conf.rss_key_len, 52);
	cr_expect_eq(plan.conf.rxmode.offloads,
		     RTE_ETH_RX_OFFLOAD_SCATTER | RTE_ETH_RX_OFFLOAD_TIMESTAMP);
	cr_expect_eq(plan.conf.rxmode.mtu, 9702);
	cr_expect_eq(plan_for(&capable, true, 20).rx_queues, 8);
}

Test(ethdev_plan, both_directions_hash_alike_and_queues_fill_evenly)
{
	const uint8_t *key = plan_for(&capable, true, 8).conf.rx_adv_conf.rss_conf.rss_key;
	uint32_t aligned[16];
	memcpy(aligned, key, sizeof(aligned));
	unsigned seed = 1, filled[8] = { 0 };
	for (int i = 0; i < 8000; i++) {
		uint32_t src = rand_r(&seed), dst = rand_r(&seed), ports = rand_r(&seed);
		uint32_t there[] = { src, dst, ports },
			 back[] = { dst, src, ports << 16 | ports >> 16 };
		uint32_t hash = rte_softrss(there, 3, (uint8_t *)aligned);
		cr_assert_eq(hash, rte_softrss(back, 3, (uint8_t *)aligned));
		filled[hash % 8]++;
	}
	for (size_t i = 0; i < GALE_COUNT(filled); i++)
		cr_expect_gt(filled[i], 850);
}

Test(ethdev_plan, without_rss)
{
	struct rte_eth_dev_info info = capable;
	info.flow_type_rss_offloads = 0;
	struct ethdev_plan plan = plan_for(&info, true, 4);
	cr_expect_eq(plan.rx_queues, 1);
	cr_expect_eq(plan.conf.rxmode.mq_mode, RTE_ETH_MQ_RX_NONE);
	cr_expect_eq(plan_for(&info, false, 2).rx_queues, 8, "a peer may fill any queue");
	info.driver_name = "net_memif";
	cr_expect_eq(plan_for(&info, false, 2).rx_queues, 1);
}

Test(ethdev_plan, without_chains_one_mbuf_holds_a_jumbo_frame)
{
	struct rte_eth_dev_info info = capable;
	info.rx_offload_capa = 0;
	struct ethdev_plan plan = plan_for(&info, true, 1);
	cr_expect_geq(plan.data_room - RTE_PKTMBUF_HEADROOM, 9728);
	cr_expect_geq(ethdev_memory(1, 1),
		      (size_t)ethdev_pool_size(1, ETHDEV_DESCRIPTORS, 1) * plan.data_room);
}

Test(ethdev_plan, the_last_attempt_asks_for_nothing_special)
{
	struct ethdev_plan plan =
		ethdev_plan(&capable, (struct ethdev_request){ true, 4, ETHDEV_FALLBACKS - 1 });
	cr_expect_eq(plan.rx_queues, 1);
	cr_expect_eq(plan.conf.rxmode.mtu, 0);
	cr_expect_eq(plan.conf.rxmode.offloads, RTE_ETH_RX_OFFLOAD_SCATTER);
	cr_expect_null(plan.conf.rx_adv_conf.rss_conf.rss_key);
}

Test(ethdev_plan, a_sleep_fills_half_the_ring_at_line_rate)
{
	cr_expect_eq(ethdev_safe_sleep(4096, 10000), 137625); // 2,048 frames at 14.88 M a second
	cr_expect_eq(ethdev_safe_sleep(4096, RTE_ETH_SPEED_NUM_UNKNOWN), 137625);
}
