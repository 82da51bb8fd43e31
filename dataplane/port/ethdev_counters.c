// SPDX-License-Identifier: BSD-3-Clause
// Reads the loss counters of an rte_ethdev device.
#include "dataplane/port/ethdev_counters.h"

#include "dataplane/port/host.h"

// A device need not have every counter of its driver: a virtual function has none of the port's.
static void add(struct ethdev_counters *counters, const char *name, struct ethdev_counter counter)
{
	if (rte_eth_xstats_get_id_by_name(counters->port_id, name,
					  &counters->ids[counters->count]) == 0)
		counters->items[counters->count++] = counter;
}

static void add_all(struct ethdev_counters *counters, const char *const *names,
		    enum ethdev_counter_kind kind)
{
	for (; *names; names++)
		add(counters, *names, (struct ethdev_counter){ kind });
}

// rx_mbuf_allocation_errors is no loss: the frames wait in the ring, and are missed only if it
// overflows.
static void add_basic(struct ethdev_counters *counters, unsigned rx_queues)
{
	add(counters, "rx_missed_errors", (struct ethdev_counter){ ETHDEV_MISSED });
	add(counters, "rx_errors", (struct ethdev_counter){ ETHDEV_DAMAGED });
	for (unsigned i = 0; i < rx_queues && i < ETHDEV_COUNTED_QUEUES; i++) {
		char name[RTE_ETH_XSTATS_NAME_SIZE];
		snprintf(name, sizeof(name), "rx_q%u_errors", i);
		add(counters, name, (struct ethdev_counter){ ETHDEV_QUEUE_DROPS, i });
	}
}

static bool read_device(const struct ethdev_counters *counters, uint64_t *values)
{
	return rte_eth_xstats_get_by_id(counters->port_id, counters->ids, values,
					counters->count) == (int)counters->count;
}

// A tap's interface drops what it cannot queue. A bifurcated NIC tells only the kernel of the
// frames that were damaged, or longer than the MTU.
static uint64_t rise_of_interface(struct ethdev_counters *counters)
{
	struct interface now;
	if (!interface_by_index(counters->interface, &now))
		return 0;
	return counter_rise(&counters->last_of_interface, counters->quirks->is_tap
								  ? now.stats.tx_dropped
								  : host_damaged_frames(&now));
}

void ethdev_counters_start(struct ethdev_counters *counters, uint16_t port_id,
			   const struct rte_eth_dev_info *info, unsigned rx_queues)
{
	const struct nic_quirks *quirks = quirks_of_dpdk_driver(info->driver_name);
	*counters = (struct ethdev_counters){ port_id, quirks };
	add(counters, "tx_errors", (struct ethdev_counter){ ETHDEV_TX_ERRORS });
	if (rx_queues && quirks->missed[0]) {
		add_all(counters, quirks->missed, ETHDEV_MISSED);
		add_all(counters, quirks->errors, ETHDEV_DAMAGED);
	} else if (rx_queues) {
		add_basic(counters, rx_queues);
	}
	uint64_t values[ETHDEV_MAX_COUNTERS];
	if (read_device(counters, values))
		for (unsigned i = 0; i < counters->count; i++)
			counters->items[i].last = values[i];
	if (rx_queues && (quirks->is_tap || quirks->bifurcated))
		counters->interface = info->if_index;
	rise_of_interface(counters);
}

void ethdev_counters_sample(struct ethdev_counters *counters, struct port *port)
{
	port->lost[counters->quirks->is_tap ? LOSS_RING_FULL : LOSS_ERRORS] +=
		rise_of_interface(counters);
	uint64_t values[ETHDEV_MAX_COUNTERS];
	if (!read_device(counters, values))
		return;
	for (unsigned i = 0; i < counters->count; i++) {
		struct ethdev_counter *counter = &counters->items[i];
		const uint64_t rise = counter_rise(&counter->last, values[i]);
		switch (counter->kind) {
		case ETHDEV_MISSED:
		case ETHDEV_DAMAGED:
			port->lost[counter->kind == ETHDEV_MISSED ? LOSS_MISSED : LOSS_ERRORS] +=
				rise;
			counters->port_drops += rise;
			break;
		case ETHDEV_QUEUE_DROPS:
			port->queues[counter->queue].lost += rise;
			counters->queue_drops += rise;
			break;
		case ETHDEV_TX_ERRORS:
			// The senders' monitor reads this.
			__atomic_fetch_add(&port->tx_errors, rise, __ATOMIC_RELAXED);
			break;
		}
	}
	// Some drivers include their queues' drops in the port's, and some leave them out.
	if (counters->queue_drops > counters->port_drops) {
		port->lost[LOSS_MISSED] += counters->queue_drops - counters->port_drops;
		counters->port_drops = counters->queue_drops;
	}
}
