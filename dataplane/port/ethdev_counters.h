// SPDX-License-Identifier: BSD-3-Clause
// Reads what an rte_ethdev device has lost. Drivers count that in different places, so this asks
// for the extended statistics that the table of quirks names. One thread at a time may call it.
#pragma once

#include <rte_ethdev.h>

#include "dataplane/port/driver.h"
#include "dataplane/port/quirks.h"

enum { ETHDEV_COUNTED_QUEUES = 16 }; // ethdev's basic statistics go no further
enum { ETHDEV_MAX_COUNTERS = 2 * QUIRKS_MAX_COUNTERS + ETHDEV_COUNTED_QUEUES + 1 };

struct ethdev_counter {
	enum ethdev_counter_kind {
		ETHDEV_MISSED,
		ETHDEV_DAMAGED,
		ETHDEV_QUEUE_DROPS,
		ETHDEV_TX_ERRORS,
	} kind;
	uint16_t queue;
	uint64_t last;
};

struct ethdev_counters {
	uint16_t port_id;
	const struct nic_quirks *quirks;
	unsigned count;
	uint64_t ids[ETHDEV_MAX_COUNTERS];
	struct ethdev_counter items[ETHDEV_MAX_COUNTERS];
	uint64_t queue_drops, port_drops;

	// The kernel's interface of a tap or a bifurcated NIC counts some of the loss. Else 0.
	unsigned interface;
	uint64_t last_of_interface;
};

// Counts from now on. Call it each time that the device has been started.
void ethdev_counters_start(struct ethdev_counters *counters, uint16_t port_id,
			   const struct rte_eth_dev_info *info, unsigned rx_queues);

// Adds what has been lost since the last call to the port and its queues.
void ethdev_counters_sample(struct ethdev_counters *counters, struct port *port);
