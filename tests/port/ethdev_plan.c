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

static struct rte_eth_dev_info driven_by(const char *driver)
{
	struct rte_eth_dev_info info = capable;
	info.driver_name = driver;
	info.max_rx_queues = info.max_tx_queues = 64;
	return info;
}

Test(ethdev_plan, two_ports_of_32_queues_fit_the_gigabyte_that_the_manual_reserves)
{
	const struct rte_eth_dev_info info = driven_by("net_ice");
	struct ethdev_request request = { true, 32, .lcores = 48 };
	cr_expect_lt(2 * ethdev_plan(&info, request).memory, (size_t)1 << 30);
	for (request.memory = 1 << 30; request.memory >= 16 << 20; request.memory -= 1 << 20)
		cr_assert_leq(ethdev_plan(&info, request).memory, request.memory);
}

Test(ethdev_plan, transmit_queues_and_buffers_only_where_the_run_sends)
{
	const struct rte_eth_dev_info info = driven_by("net_ice");
	const struct ethdev_plan reads = ethdev_plan(&info, (struct ethdev_request){ true, 4 });
	cr_expect_eq(reads.tx_queues, 1);
	cr_expect_eq(reads.tx_pool.mbufs, 0);
	const struct ethdev_plan forwards = ethdev_plan(
		&info, (struct ethdev_request){ true, 4, .senders = 4, .forwarding_queues = 8 });
	cr_expect_eq(forwards.tx_queues, 4);
	cr_expect_eq(forwards.conf.txmode.offloads, 0);
	cr_expect_eq(forwards.rx_pool.mbufs, reads.rx_pool.mbufs + 8 * ETHDEV_TX_DESCRIPTORS);
	cr_expect_gt(forwards.tx_pool.mbufs, 4 * ETHDEV_TX_DESCRIPTORS);
	cr_expect_geq(forwards.tx_pool.data_room - RTE_PKTMBUF_HEADROOM, forwards.tx_mtu + 18);
}

Test(ethdev_plan, a_bifurcated_nic_that_only_sends_takes_no_traffic)
{
	const struct rte_eth_dev_info info = driven_by("mlx5_pci");
	const struct ethdev_plan plan =
		ethdev_plan(&info, (struct ethdev_request){ true, .senders = 2, .mtu = 1500 });
	cr_expect_eq(plan.rx_queues, 0);
	cr_expect_eq(plan.rx_pool.mbufs, 0);
	cr_expect_eq(plan.tx_mtu, 1500);
}
