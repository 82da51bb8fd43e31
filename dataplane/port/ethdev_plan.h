// SPDX-License-Identifier: BSD-3-Clause
// Chooses how to configure an rte_ethdev device from what it offers. It calls no driver.
#pragma once

#include <rte_ethdev.h>

// Some drivers advertise a feature and then refuse it. Each attempt in this list gives up one more.
enum ethdev_fallback {
	ETHDEV_ALL_FEATURES,
	ETHDEV_NO_TIMESTAMPS,
	ETHDEV_DEFAULT_RSS_KEY,
	ETHDEV_DEFAULT_MTU,
	ETHDEV_ONE_QUEUE,
	ETHDEV_FALLBACKS,
};

enum {
	ETHDEV_DESCRIPTORS = 4096, // a queue's ring, if the device allows that many
	ETHDEV_LONGEST_FRAME = 9728,
	ETHDEV_POOL_CACHE = 256,
};

struct ethdev_request {
	bool pci;
	unsigned readers;
	enum ethdev_fallback fallback;
};

struct ethdev_plan {
	struct rte_eth_conf conf;
	uint16_t rx_queues, tx_queues;
	uint16_t data_room; // of each mbuf
	const char *spread; // how frames are spread over the queues, for the statistics
};

struct ethdev_plan ethdev_plan(const struct rte_eth_dev_info *info, struct ethdev_request request);

// A pool of this many mbufs never runs out: it fills the rings, a burst for each queue and every
// lcore's cache.
unsigned ethdev_pool_size(unsigned queues, unsigned descriptors, unsigned lcores);

// The most that a port takes of DPDK's heap, whatever the device turns out to offer.
size_t ethdev_memory(unsigned readers, unsigned lcores);

// The longest sleep after which a ring of this size is still half empty at line rate.
int64_t ethdev_safe_sleep(unsigned descriptors, uint32_t megabits);

static inline bool ethdev_is_memif(const struct rte_eth_dev_info *info)
{
	return strcmp(info->driver_name, "net_memif") == 0;
}
