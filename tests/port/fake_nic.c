// SPDX-License-Identifier: BSD-3-Clause
// Preloaded over DPDK's pcap device, which has no RSS, this makes it a NIC with a clock of its own
// and the drop counters that a test writes into the file FAKE_NIC: "MISSED ERRORS QUEUE_0".
#define ALLOW_EXPERIMENTAL_API

#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

#include <rte_ethdev.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
	int result = REAL(rte_eth_dev_info_get)(port_id, dev_info);
	dev_info->rx_offload_capa |= RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	return result;
}

// That driver stamps a frame with its time in the capture, in microseconds.
int rte_eth_read_clock(uint16_t port_id, uint64_t *clock)
{
	(void)port_id;
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	*clock = now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
	return 0;
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
	int result = REAL(rte_eth_stats_get)(port_id, stats);
	const char *path = getenv("FAKE_NIC");
	FILE *file = path ? fopen(path, "re") : NULL;
	if (!file)
		return result;
	char line[100], *at = line;
	if (fgets(line, sizeof(line), file)) {
		stats->imissed = strtoull(at, &at, 10);
		stats->ierrors = strtoull(at, &at, 10);
		stats->q_errors[0] = strtoull(at, &at, 10);
	}
	fclose(file);
	return result;
}
