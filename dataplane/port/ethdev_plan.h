// SPDX-License-Identifier: BSD-3-Clause
// Chooses how to configure an rte_ethdev device, from what the run needs, what the device offers
// and its driver's quirks. It calls no driver.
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
	ETHDEV_DESCRIPTORS = 4096, // a receive ring, if the device and the memory allow that many
	ETHDEV_MIN_DESCRIPTORS = 512,
	ETHDEV_TX_DESCRIPTORS = 512,
	ETHDEV_LONGEST_FRAME = 9728,
	ETHDEV_POOL_CACHE = 256,
};

struct ethdev_request {
	bool pci;
	unsigned readers;
	enum ethdev_fallback fallback;
	unsigned senders, forwarding_queues, lcores; // as in struct port
	uint16_t mtu; // exactly this, or if 0 the most that the device allows
	bool timestamps; // even if they slow the device
	size_t memory; // the rings and pools should fit in this many bytes; 0 for no limit
};

struct ethdev_pool_plan {
	unsigned mbufs, cache; // with no mbufs, there is no pool
	uint16_t data_room;
};

struct ethdev_plan {
	struct rte_eth_conf conf;
	uint16_t rx_queues, tx_queues;
	uint16_t descriptors; // of each receive queue
	bool drop_when_full; // rx_drop_en
	uint16_t data_room; // of each mbuf that receives
	struct ethdev_pool_plan rx_pool,
		tx_pool; // tx_pool is for frames that are copied
	uint16_t tx_mtu;
	size_t memory; // what all this takes; more than the request's if no smaller plan exists
	const char *spread; // how frames are spread over the queues, for the statistics
};

struct ethdev_plan ethdev_plan(const struct rte_eth_dev_info *info, struct ethdev_request request);

// A pool of this many mbufs never runs out, whatever the driver: it fills two rings and a burst for
// each queue, and every lcore's cache.
unsigned ethdev_pool_size(unsigned queues, unsigned descriptors, unsigned lcores);

// The most that a port takes of DPDK's heap for this many readers or senders, whatever the device
// turns out to offer.
size_t ethdev_memory(unsigned tasks, unsigned lcores);

// The longest sleep after which a ring of this size is still half empty at line rate.
int64_t ethdev_safe_sleep(unsigned descriptors, uint32_t megabits);
