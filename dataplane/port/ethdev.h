// SPDX-License-Identifier: BSD-3-Clause
// The state of a port that DPDK drives, shared by ethdev_start.c and ethdev.c.
#pragma once

#include <pthread.h>

#include <gale/buffer.h>

#include "dataplane/port/device_clock.h"
#include "dataplane/port/driver.h"
#include "dataplane/port/ethdev_plan.h"
#include "dataplane/port/memif_guard.h"

struct ethdev {
	uint16_t id, descriptors;
	bool found;
	struct rte_mempool *pool;
	struct memif_guard *guard; // or NULL
	unsigned tap; // the index of a tap device's kernel interface, which counts its loss; or 0

	// Hardware timestamps, if stamp_flag is not 0.
	uint64_t stamp_flag;
	int stamp_offset;
	pthread_mutex_t clock_mutex;
	struct device_clock clock;

	struct rte_eth_stats last;
	uint64_t last_tap_dropped, queue_drops, port_drops;
};

struct ethdev_queue {
	struct rte_mbuf *mbufs[GALE_BURST_MAX];
	unsigned held;
	gale_buffer joined; // contiguous copies of the chained frames in the current burst
	struct device_clock clock; // a copy, so that a reader never waits for the monitor
};

bool ethdev_find(const struct port_name *name, uint16_t *id); // EAL must be up
bool ethdev_open(struct port *port);
void ethdev_close(struct port *port);

// Reads the device's clock. True if its timestamps can be turned into the time of day.
bool ethdev_follow_clock(struct ethdev *device);
