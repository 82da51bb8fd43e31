// SPDX-License-Identifier: BSD-3-Clause
// Configures and starts an rte_ethdev device, with rings and pools that fit the memory there is.
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_mbuf_pool_ops.h>

#include <gale/memory.h>

#include "dataplane/port/ethdev.h"
#include "dataplane/port/pci.h"

// DPDK's heap takes further hugepages as it needs them.
static size_t free_memory(int socket)
{
	size_t bytes = hugepages_free(socket);
	for (unsigned i = 0; i < rte_socket_count(); i++) {
		const int heap = rte_socket_id_by_idx(i);
		struct rte_malloc_socket_stats stats;
		if ((socket == SOCKET_ID_ANY || heap == socket) &&
		    rte_malloc_get_socket_stats(heap, &stats) == 0)
			bytes += stats.heap_freesz_bytes;
	}
	return bytes;
}

struct ethdev_neighbours {
	unsigned all, waiting; // the second have not been configured yet; both include the device
};

// The ports that draw on the memory of the device's rings: those on that node, and those whose own
// node has none.
static struct ethdev_neighbours count_neighbours(const struct ethdev *device)
{
	enum { NEXT_TO_NONE = 16 << 20 };
	struct ethdev_neighbours neighbours = { 1, 1 };
	uint16_t id;
	RTE_ETH_FOREACH_DEV(id) {
		const int socket = rte_eth_dev_socket_id(id);
		struct rte_eth_dev_info info;
		if (id == device->id || rte_eth_dev_info_get(id, &info) != 0)
			continue;
		if (device->socket == SOCKET_ID_ANY || socket == SOCKET_ID_ANY ||
		    socket == device->socket || free_memory(socket) < NEXT_TO_NONE) {
			neighbours.all++;
			neighbours.waiting += info.nb_tx_queues == 0;
		}
	}
	return neighbours;
}

// Limits the request to the device's share of the hugepages. Returns true if a plan fits in that.
static bool share_memory(struct ethdev *device)
{
	// Without hugepages, the heap was made as large as the ports could need (eal.c).
	if (!rte_eal_has_hugepages())
		return true;
	const size_t share = free_memory(device->socket) / count_neighbours(device).waiting;
	device->request.memory = RTE_MAX(share, (size_t)1);
	return ethdev_plan(&device->info, device->request).memory <= share;
}

// This is rte_pktmbuf_pool_create with padding after each buffer, which no driver may fill, so that
// a frame can be passed on as a padded view.
static int make_pool(const struct ethdev *device, const char *kind, struct ethdev_pool_plan plan,
		     struct rte_mempool **pool)
{
	// Queues that were set up keep pointers into the pool, so a later attempt uses the same.
	if (*pool || plan.mbufs == 0)
		return 0;
	char name[RTE_MEMPOOL_NAMESIZE];
	snprintf(name, sizeof(name), "gale_%s%u", kind, device->id);
	struct rte_pktmbuf_pool_private layout = { .mbuf_data_room_size = plan.data_room };
	struct rte_mempool *made = rte_mempool_create_empty(
		name, plan.mbufs, sizeof(struct rte_mbuf) + plan.data_room + GALE_VIEW_PADDING,
		plan.cache, sizeof(layout), device->socket, 0);
	if (!made)
		return -rte_errno;
	rte_pktmbuf_pool_init(made, &layout);
	const int result = rte_mempool_set_ops_byname(made, rte_mbuf_best_mempool_ops(), NULL)
				   ?: rte_mempool_populate_default(made);
	if (result < 0) {
		rte_mempool_free(made);
		return result;
	}
	rte_mempool_obj_iter(made, rte_pktmbuf_init, NULL);
	*pool = made;
	return 0;
}

// Less may be left than the hugepages suggest, as under a cgroup's limit, so the plan shrinks until
// its pools have been made.
static int make_pools(struct ethdev *device)
{
	for (;;) {
		const struct ethdev_plan *plan = &device->plan;
		const bool first = !device->rx_pool && !device->tx_pool;
		const int error =
			make_pool(device, "rx", plan->rx_pool, &device->rx_pool)
				?: make_pool(device, "tx", plan->tx_pool, &device->tx_pool);
		if (!error || !first)
			return error;
		rte_mempool_free(device->rx_pool);
		device->rx_pool = NULL;
		const size_t refused = plan->memory;
		device->request.memory = refused - 1;
		device->plan = ethdev_plan(&device->info, device->request);
		if (error != -ENOMEM || plan->memory >= refused)
			return error;
	}
}

static int configure_and_start(struct ethdev *device)
{
	struct ethdev_plan *plan = &device->plan;
	const uint16_t id = device->id;
	uint16_t tx_descriptors = ETHDEV_TX_DESCRIPTORS;
	struct rte_eth_rxconf rx = device->info.default_rxconf;
	rx.rx_drop_en |= plan->drop_when_full;
	int error = rte_eth_dev_configure(id, plan->rx_queues, plan->tx_queues, &plan->conf);
	error = error ?: rte_eth_dev_adjust_nb_rx_tx_desc(id, &plan->descriptors, &tx_descriptors);
	for (uint16_t i = 0; i < plan->rx_queues && !error; i++)
		error = rte_eth_rx_queue_setup(id, i, plan->descriptors, device->socket, &rx,
					       device->rx_pool);
	for (uint16_t i = 0; i < plan->tx_queues && !error; i++)
		error = rte_eth_tx_queue_setup(id, i, tx_descriptors, device->socket, NULL);
	return error ?: rte_eth_dev_start(id);
}

// Some drivers take up to five mbufs for each descriptor, and not all of them fail when the pool
// runs out. So the ring is halved until enough of the pool is left.
static int start_within_pool(struct ethdev *device)
{
	struct ethdev_plan *plan = &device->plan;
	int error = make_pools(device);
	if (error)
		return error;
	const unsigned reserve =
		plan->rx_queues * GALE_BURST_MAX * 2 + device->request.lcores * plan->rx_pool.cache;
	for (;; plan->descriptors /= 2) {
		error = configure_and_start(device);
		if (!error && device->rx_pool &&
		    rte_mempool_avail_count(device->rx_pool) < reserve) {
			rte_eth_dev_stop(device->id);
			error = -ENOMEM;
		}
		if (error != -ENOMEM || plan->descriptors <= ETHDEV_MIN_DESCRIPTORS)
			return error;
	}
}

static int start_best(struct ethdev *device)
{
	int error;
	do {
		device->plan = ethdev_plan(&device->info, device->request);
		error = start_within_pool(device);
	} while (error && error != -ENOMEM && device->pci &&
		 ++device->request.fallback < ETHDEV_FALLBACKS);
	return error;
}

// A driver allocates its rings strictly on the node that it is given, so they move with the pools.
static int start_near(struct ethdev *device)
{
	const int error = share_memory(device) || device->socket == SOCKET_ID_ANY
				  ? start_best(device)
				  : -ENOMEM;
	if (error != -ENOMEM || device->socket == SOCKET_ID_ANY)
		return error;
	device->socket = SOCKET_ID_ANY;
	if (!device->rx_pool) { // otherwise the plan must go on fitting that pool
		device->request.memory = 0;
		share_memory(device);
	}
	return start_best(device);
}

// Says how to get the memory for the plan that would be best. The caller frees it.
static char *memory_advice(const struct ethdev *device, size_t wanted, unsigned ports)
{
	enum { EAL_OWN = 64 << 20, GIGABYTE = 1 << 30 };
	const size_t gigabytes = (wanted * ports + EAL_OWN + GIGABYTE - 1) / GIGABYTE;
	const int node = rte_eth_dev_socket_id(device->id);
	if (!device->pci && !rte_eal_has_hugepages())
		return gale_sprintf("give DPDK more, as in: --eal='-m %zu'", gigabytes * 1024);
	if (node == SOCKET_ID_ANY)
		return gale_sprintf("run: " RESERVE_HUGEPAGES "%zuG", gigabytes);
	return gale_sprintf("run: " RESERVE_HUGEPAGES "%zuG --node %d", gigabytes, node);
}

// Returns the error of promiscuous mode.
static int begin_receiving(const struct port *port, struct ethdev *device)
{
	ethdev_counters_start(&device->counters, device->id, &device->info,
			      port->readers ? device->plan.rx_queues : 0);
	if (!port->readers)
		return 0;
	const int error = rte_eth_promiscuous_enable(device->id);
	rte_eth_allmulticast_enable(device->id);
	return error;
}

bool ethdev_start(const struct port *port)
{
	struct ethdev *device = port->state;
	const char *label = port->name->label;
	const int node = device->socket = rte_eth_dev_socket_id(device->id);
	const struct ethdev_plan best = ethdev_plan(&device->info, device->request);
	GALE_AUTO_FREE char *advice =
		memory_advice(device, best.memory, count_neighbours(device).all);
	int error = start_near(device);
	if (error == -ENOMEM)
		return port_fail(port, "no memory for its rings; %s", advice);
	if (error)
		return port_fail(port, "%s could not start it: %s%s", device->info.driver_name,
				 rte_strerror(abs(error)),
				 device->guard ? "; a memif client needs its server to be running"
					       : "");
	const struct ethdev_plan *plan = &device->plan;
	if (device->socket != node)
		gale_warn(port->task, "%s: its rings are on another NUMA node; %s", label, advice);
	else if (device->request.memory && device->request.memory < best.memory)
		gale_warn(port->task,
			  "%s: memory is short, so it has %u receive queues of %u descriptors and "
			  "not %u of %u; %s",
			  label, plan->rx_queues, plan->descriptors, best.rx_queues,
			  best.descriptors, advice);

	error = begin_receiving(port, device);
	if (error && device->pci && !device->quirks->never_promiscuous)
		gale_warn(port->task,
			  "%s: not promiscuous (%s), so frames for other hosts are not seen; a "
			  "virtual function needs: sudo ip link set PARENT vf N trust on",
			  label, rte_strerror(-error));
	return true;
}

int ethdev_restart(const struct port *port)
{
	struct ethdev *device = port->state;
	const int error = configure_and_start(device);
	if (!error)
		begin_receiving(port, device);
	return error;
}
