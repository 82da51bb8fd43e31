// SPDX-License-Identifier: BSD-3-Clause
// The table of what is particular to each driver. A row's comment names its sources: functions in
// DPDK's drivers/net, read at 22.11 to 25.11, or in Linux. tests/port/fake_nic_models.c imitates
// them.
#include "dataplane/port/quirks.h"

#include <string.h>

#include <gale/base.h>

static const struct nic_quirks table[] = {
	// mlx5_dev_configure sets the kernel interface's MTU, and nothing restores it.
	// mlx5_rxq_new gives each frame a power of two of descriptors, enough for the longest, and
	// mlx5_rxq_check_vec_support then refuses the vector path.
	// mlx5_rxq_create_devx_cq_resources turns CQE compression off for timestamps.
	// mlx5_stats_get leaves the port's own discards out, and adds rx_nombuf to q_errors.
	// Linux's mlx5e_get_stats has had each of its two kinds of drop in rx_dropped at some time.
	{
		.dpdk_drivers = { "mlx5_pci", "mlx5_auxiliary" },
		.kernel_driver = "mlx5_core",
		.bifurcated = true,
		.chains_are_slow = true,
		.fills_one_ring = true,
		.stamps = QUIRKS_STAMPS_SLOW,
		.missed = { "rx_missed_errors", "rx_phy_discard_packets" },
		.errors = { "rx_errors" },
		.kernel_missed = { "rx_out_of_buffer", "rx_discards_phy" },
	},
	// mlx4_mtu_set and mana_mtu_set set the MTU of the kernel's interface.
	// mlx4_stats_get and mana_dev_stats_get set no imissed; the first adds rx_nombuf to
	// q_errors.
	{
		.dpdk_drivers = { "net_mlx4" },
		.kernel_driver = "mlx4_core",
		.bifurcated = true,
		.hides_missed = true,
		.missed = { "rx_missed_errors" },
		.errors = { "rx_errors" },
	},
	{
		.dpdk_drivers = { "net_mana" },
		.kernel_driver = "mana",
		.bifurcated = true,
		.hides_missed = true,
	},
	// ixgbevf_dev_stats_get, eth_igbvf_stats_get and virtio_dev_stats_get set no imissed
	// either.
	{ .dpdk_drivers = { "net_ixgbe_vf", "net_e1000_igb_vf" }, .hides_missed = true },
	{ .dpdk_drivers = { "net_virtio" }, .hides_missed = true },
	// With SCATTER, bnxt_receive_function and bnxt_transmit_function choose the scalar paths,
	// and bnxt_init_one_rx_ring fills a second ring, four times the size of the first.
	{ .dpdk_drivers = { "net_bnxt" }, .chains_are_slow = true, .fills_one_ring = true },
	// ena_start arms the watchdog that asks for a reset, on the lcore that calls it.
	// eth_ena_recv_pkts counts in ierrors only frames that it delivers, with bad checksums.
	// ena_dev_ops has no promiscuous_enable. Linux's ena_get_stats64 has drops in rx_dropped.
	{
		.dpdk_drivers = { "net_ena" },
		.kernel_driver = "ena",
		.fills_one_ring = true,
		.never_promiscuous = true,
		.needs_timers = true,
		.missed = { "rx_missed_errors" },
		.kernel_drops_in_rx_dropped = true,
	},
	// ixgbe_dev_info_get has rx_drop_en off. ixgbe_dev_stats_get leaves what a full queue drops
	// out of imissed, and has it in the q_errors to which all queues are mapped at first.
	// Except on the 82599, it adds to ierrors the frames that it delivers with bad checksums.
	{
		.dpdk_drivers = { "net_ixgbe" },
		.fills_one_ring = true,
		.drop_when_full = true,
		.missed = { "rx_missed_errors", "rx_q0_errors" },
		.errors = { "rx_crc_errors", "rx_mac_short_packet_dropped", "rx_length_errors",
			    "rx_undersize_errors", "rx_oversize_errors", "rx_illegal_byte_errors",
			    "rx_error_bytes", "rx_fragment_errors" },
	},
	// One full queue stalls the others on igb and igc too. But eth_igb_stats_get never reads
	// what a queue drops, nor does eth_igc_stats_get by default, so rx_drop_en would hide the
	// loss.
	{ .dpdk_drivers = { "net_e1000_igb" }, .fills_one_ring = true },
	// From 23.11, igc with the timestamp offload skips 16 bytes of each frame, which the device
	// adds only after rte_eth_timesync_enable. eth_igc_read_clock returns the host's clock.
	{ .dpdk_drivers = { "net_igc" }, .fills_one_ring = true, .stamps = QUIRKS_STAMPS_WRONG },
	// ice_read_clock returns the host's clock in 25.11, and does not exist before.
	// ice_rx_vec_queue_default refuses the vector path for timestamps, but allows chains.
	{ .dpdk_drivers = { "net_ice" }, .fills_one_ring = true, .stamps = QUIRKS_STAMPS_WRONG },
	// i40e_rx_vec_dev_conf_condition_check_default allows chains, and needs only a ring whose
	// size is a power of two.
	{ .dpdk_drivers = { "net_i40e" }, .fills_one_ring = true },
	// memif_disconnect frees the regions while an lcore may be in eth_memif_rx or eth_memif_tx.
	// When eth_memif_tx splits a frame, it counts one free slot too many, and so overruns a
	// full ring. When it is given a chain instead, older releases leave stale flags in the
	// slots.
	{ .dpdk_drivers = { "net_memif" }, .unmaps_rings = true, .buffer_size = 2048 },
	// tun_alloc asks the kernel for a real-time signal with each frame.
	{ .dpdk_drivers = { "net_tap" }, .is_tap = true },
};

static const struct nic_quirks no_quirks;

static bool is_named(const char *driver, const char *name)
{
	return driver && strcmp(driver, name) == 0;
}

const struct nic_quirks *quirks_of_dpdk_driver(const char *name)
{
	for (size_t i = 0; i < GALE_COUNT(table); i++)
		if (is_named(table[i].dpdk_drivers[0], name) ||
		    is_named(table[i].dpdk_drivers[1], name))
			return &table[i];
	return &no_quirks;
}

const struct nic_quirks *quirks_of_kernel_driver(const char *name)
{
	for (size_t i = 0; i < GALE_COUNT(table); i++)
		if (is_named(table[i].kernel_driver, name))
			return &table[i];
	return &no_quirks;
}
