// SPDX-License-Identifier: BSD-3-Clause
// Finds, configures, starts and closes the ports that DPDK drives.
#define ALLOW_EXPERIMENTAL_API // rte_eth_read_clock

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_errno.h>

#include <gale/memory.h>

#include "dataplane/port/ethdev.h"
#include "dataplane/port/host.h"
#include "dataplane/port/pci.h"

enum {
	MIN_DESCRIPTORS = 512,
	VIRTUAL_BACKLOG = 32768, // the largest ring that a peer may choose
};

static atomic_bool any_closed; // some topology of this process has closed a port

static bool check_pci(const struct port *port)
{
	if (port->obstacle)
		return port_fail(port, "%s", port->obstacle);
	struct pci_device pci;
	pci_describe(port->name->label, &pci);
	if ((pci.interface[0] && !host_may_take(port, pci.interface)) || !gale_need_dpdk(port->task))
		return false;
	if (!rte_eal_has_hugepages())
		gale_warn(port->task, "%s: slower without hugepages; run: " FIX_HUGEPAGES,
			  port->name->label);
	return true;
}

// The search is by device, because a port's own name need not be its PCI address.
bool ethdev_find(const struct port_name *name, uint16_t *id)
{
	RTE_ETH_FOREACH_DEV(*id) {
		struct rte_eth_dev_info info;
		if (rte_eth_dev_info_get(*id, &info) == 0 &&
		    strcmp(rte_dev_name(info.device), name->label) == 0)
			return true;
	}
	return false;
}

// A device whose port an earlier topology has closed is still on its bus, and gives no new port
// until it has been removed.
static bool probe_again(const struct port_name *name)
{
	return atomic_load(&any_closed) &&
	       rte_eal_hotplug_remove(name->kind == PORT_PCI ? "pci" : "vdev", name->label) == 0 &&
	       rte_dev_probe(name->device) == 0;
}

static bool find(const struct port *port, struct ethdev *device)
{
	device->found = ethdev_find(port->name, &device->id) ||
			(probe_again(port->name) && ethdev_find(port->name, &device->id));
	if (device->found)
		return true;
	return port_fail(port,
			 "DPDK made no port of it: check %s; --eal=--log-level=debug says more",
			 port->name->kind == PORT_PCI
				 ? "that its driver is installed (librte-net-*), and `ulimit -l`"
				 : "the driver's name, its arguments and your privileges");
}

static int make_pool(const struct port *port, struct ethdev *device, const struct ethdev_plan *plan)
{
	unsigned size = ethdev_pool_size(plan->rx_queues, device->descriptors, port->lcores);
	char name[RTE_MEMPOOL_NAMESIZE];
	snprintf(name, sizeof(name), "port%u", device->id);
	device->pool = rte_pktmbuf_pool_create(name, size, ETHDEV_POOL_CACHE, 0, plan->data_room,
					       rte_eth_dev_socket_id(device->id));
	if (device->pool)
		return 0;
	device->pool = rte_pktmbuf_pool_create(name, size, ETHDEV_POOL_CACHE, 0, plan->data_room,
					       SOCKET_ID_ANY);
	if (!device->pool)
		return -rte_errno;
	gale_warn(port->task,
		  "%s: its buffers are on another NUMA node; run: " FIX_HUGEPAGES " --node %d",
		  port->name->label, rte_eth_dev_socket_id(device->id));
	return 0;
}

// Returns 0 or a negative errno.
static int start(const struct port *port, struct ethdev *device, const struct ethdev_plan *plan)
{
	uint16_t id = device->id, tx_descriptors = 512;
	unsigned socket = rte_eth_dev_socket_id(id);
	int error = rte_eth_dev_configure(id, plan->rx_queues, plan->tx_queues, &plan->conf);
	error = error
			?: rte_eth_dev_adjust_nb_rx_tx_desc(id, &device->descriptors,
							    &tx_descriptors);
	// Queues that were set up keep pointers into the pool, so a later attempt uses the same.
	if (!error && !device->pool)
		error = make_pool(port, device, plan);
	for (uint16_t i = 0; i < plan->rx_queues && !error; i++)
		error = rte_eth_rx_queue_setup(id, i, device->descriptors, socket, NULL,
					       device->pool);
	for (uint16_t i = 0; i < plan->tx_queues && !error; i++)
		error = rte_eth_tx_queue_setup(id, i, tx_descriptors, socket, NULL);
	return error ?: rte_eth_dev_start(id);
}

// Some drivers take up to five mbufs for each descriptor, and not all of them fail when the pool
// runs out. So the ring is halved until enough of the pool is left.
static int start_within_pool(const struct port *port, struct ethdev *device,
			     const struct ethdev_plan *plan)
{
	const unsigned reserve = ethdev_pool_size(plan->rx_queues, 0, port->lcores) / 2;
	for (device->descriptors = ETHDEV_DESCRIPTORS;; device->descriptors /= 2) {
		int error = start(port, device, plan);
		if (!error && rte_mempool_avail_count(device->pool) < reserve) {
			rte_eth_dev_stop(device->id);
			error = -ENOMEM;
		}
		if (error != -ENOMEM || !device->pool || device->descriptors <= MIN_DESCRIPTORS)
			return error;
	}
}

static bool start_best(const struct port *port, struct ethdev *device,
		       const struct rte_eth_dev_info *info, struct ethdev_plan *plan)
{
	struct ethdev_request request = { port->name->kind == PORT_PCI, port->readers };
	// Timestamps turn off some drivers' vector path, and are useless without the clock.
	if (rte_eth_read_clock(device->id, &(uint64_t){ 0 }) == -ENOTSUP)
		request.fallback = ETHDEV_NO_TIMESTAMPS;
	int error;
	do {
		*plan = ethdev_plan(info, request);
		error = start_within_pool(port, device, plan);
	} while (error && error != -ENOMEM && request.pci && ++request.fallback < ETHDEV_FALLBACKS);

	if (error == -ENOMEM)
		return port_fail(port, "no memory for its rings; %s",
				 request.pci ? "reserve more hugepages, as in: " FIX_HUGEPAGES
					     : "give DPDK more, as in: --eal='-m 1024'");
	if (error)
		return port_fail(port, "%s could not start it: %s%s", info->driver_name,
				 rte_strerror(abs(error)),
				 device->guard ? "; a memif client needs its server to be running"
					       : "");
	return true;
}

static void choose_clock(const struct port *port, struct ethdev *device,
			 const struct ethdev_plan *plan)
{
	enum { CALIBRATION_US = 20000 };
	bool hardware = plan->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	if (hardware) {
		ethdev_follow_clock(device);
		usleep(CALIBRATION_US);
		hardware = ethdev_follow_clock(device) &&
			   rte_mbuf_dyn_rx_timestamp_register(&device->stamp_offset,
							      &device->stamp_flag) == 0;
	}
	port_note(port, "clock", hardware ? "hardware" : "software");
}

static void set_promiscuous(const struct port *port, const struct ethdev *device)
{
	int error = rte_eth_promiscuous_enable(device->id);
	if (error && port->name->kind == PORT_PCI)
		gale_warn(port->task,
			  "%s: not promiscuous (%s), so frames for other hosts are not seen; a "
			  "virtual function needs: sudo ip link set PARENT vf N trust on",
			  port->name->label, rte_strerror(-error));
	rte_eth_allmulticast_enable(device->id);
}

// The tap driver has the kernel send a real-time signal for each frame. When too many of those are
// queued the kernel sends SIGIO instead, which would end the process. Gale's own threads block all
// signals, so that leaves this thread, and those that it goes on to start.
static void block_sigio(void)
{
	sigset_t sigio;
	sigemptyset(&sigio);
	sigaddset(&sigio, SIGIO);
	pthread_sigmask(SIG_BLOCK, &sigio, NULL);
}

bool ethdev_open(struct port *port)
{
	struct ethdev *device = port->state = gale_alloc(1, sizeof(*device));
	pthread_mutex_init(&device->clock_mutex, NULL);
	bool pci = port->name->kind == PORT_PCI;
	if (!(pci ? check_pci(port) : gale_need_dpdk(port->task)) || !find(port, device))
		return false;
	struct rte_eth_dev_info info;
	if (rte_eth_dev_info_get(device->id, &info) != 0)
		return port_fail(port, "the driver does not describe it");
	if (ethdev_is_memif(&info) && !(device->guard = memif_guard_new(device->id)))
		return port_fail(port, "cannot register with DPDK's interrupt thread");
	struct ethdev_plan plan;
	if (!start_best(port, device, &info, &plan))
		return false;

	rte_eth_stats_get(device->id, &device->last);
	set_promiscuous(port, device);
	choose_clock(port, device, &plan);
	port_add_queues(port, plan.rx_queues, sizeof(struct ethdev_queue));
	if (strcmp(info.driver_name, "net_tap") == 0) {
		device->tap = info.if_index;
		block_sigio();
	}
	port->backlog = pci ? 2U * device->descriptors : VIRTUAL_BACKLOG;
	port->stamps_arrival = device->stamp_flag != 0;
	port_note(port, "driver", info.driver_name);
	port_note(port, "spread", plan.spread);
	uint16_t mtu;
	if (pci && rte_eth_dev_get_mtu(device->id, &mtu) == 0) {
		port_gauge(port, "mtu", mtu);
		port_gauge(port, "descriptors", device->descriptors);
	}
	return true;
}

void ethdev_close(struct port *port)
{
	struct ethdev *device = port->state;
	// The program's own port is left stopped, for it to configure again or to close.
	if (device->guard) {
		memif_guard_close(device->guard, !port->borrowed);
	} else if (device->found) {
		rte_eth_dev_stop(device->id);
		if (!port->borrowed)
			rte_eth_dev_close(device->id);
	}
	if (device->found && !port->borrowed)
		atomic_store(&any_closed, true);
	if (device->pool)
		port_gauge(port, "mbufs_unreturned", rte_mempool_in_use_count(device->pool));
	rte_mempool_free(device->pool);
	for (unsigned i = 0; i < port->queue_count; i++)
		gale_buffer_free(&((struct ethdev_queue *)port->queues[i].state)->joined);
	pthread_mutex_destroy(&device->clock_mutex);
}
