// SPDX-License-Identifier: BSD-3-Clause
// Chooses how to configure an rte_ethdev device from what it offers. Nothing here touches one.
#pragma once

#include <rte_ethdev.h>

// Some drivers offer what they then refuse, so each step down this list gives up one more thing.
enum ethdev_ambition {
	ETHDEV_EVERYTHING,
	ETHDEV_NO_TIMESTAMPS,
	ETHDEV_OWN_RSS_KEY,
	ETHDEV_OWN_MTU,
	ETHDEV_ONE_QUEUE,
	ETHDEV_AMBITIONS,
};

enum {
	ETHDEV_DESCRIPTORS = 4096, // a queue's ring, if the device allows that many
	ETHDEV_LONGEST_FRAME = 9728,
	ETHDEV_POOL_CACHE = 256,
};

struct ethdev_wishes {
	bool pci;
	unsigned readers;
	enum ethdev_ambition ambition;
};

struct ethdev_plan {
	struct rte_eth_conf conf;
	uint16_t rx_queues, tx_queues;
	uint16_t data_room; // of each mbuf
	const char *spread; // how frames are dealt to the queues, in words
};

struct ethdev_plan ethdev_plan(const struct rte_eth_dev_info *offer, struct ethdev_wishes wishes);

// A pool of this many mbufs fills the rings, the readers' hands and every lcore's cache, so it
// never runs out.
unsigned ethdev_pool_size(unsigned queues, unsigned descriptors, unsigned lcores);

// The most that a port takes of DPDK's heap, whatever the device turns out to offer.
size_t ethdev_memory(unsigned readers, unsigned lcores);

// The longest sleep after which a ring of this size is still half empty at line rate.
int64_t ethdev_safe_nap(unsigned descriptors, uint32_t megabits);

static inline bool ethdev_is_memif(const struct rte_eth_dev_info *offer)
{
	return strcmp(offer->driver_name, "net_memif") == 0;
}
