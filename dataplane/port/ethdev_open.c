// SPDX-License-Identifier: BSD-3-Clause
// Finds, opens and closes the ports that DPDK drives.
#define ALLOW_EXPERIMENTAL_API // rte_eth_read_clock, rte_eth_rx_burst_mode_get

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_bus.h>
#include <rte_dev.h>

#include <gale/memory.h>

#include "dataplane/port/ethdev.h"
#include "dataplane/port/host.h"
#include "dataplane/port/pci.h"

enum { VIRTUAL_BACKLOG = 32768 }; // the largest ring that a peer may choose

static atomic_bool any_closed; // some topology of this process has closed a port

static bool check_pci(const struct port *port)
{
	if (port->obstacle)
		return port_fail(port, "%s", port->obstacle);
	struct pci_device pci;
	pci_describe(port->name->label, &pci);
	if (pci_is_in_other_namespace(&pci) && !port->name->force)
		return port_fail(
			port,
			"it has no interface in this network namespace, so taking it may cut "
			"the host off; take it all the same with %s,force",
			port->name->label);
	if ((pci.interface[0] && !host_may_take(port, pci.interface)) ||
	    !gale_need_dpdk(port->task))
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

// A bifurcated NIC has one MTU for DPDK and the host, so it keeps the host's.
static bool keep_mtu_of_host(const struct port *port, struct ethdev *device)
{
	if (!device->quirks->bifurcated)
		return true;
	struct pci_device pci;
	if (!device->info.if_index && pci_describe(port->name->label, &pci)) // mana gives none
		device->info.if_index = if_nametoindex(pci.interface);
	struct interface host;
	if (!interface_by_index(device->info.if_index, &host))
		return true;
	device->request.mtu = RTE_MIN(host.mtu, device->info.max_mtu);
	return !port->name->mtu || port->name->mtu == host.mtu ||
	       port_fail(
		       port,
		       "it has the MTU of %s; to change that, run: sudo ip link set dev %s mtu %u",
		       host.name, host.name, port->name->mtu);
}

static bool make_request(const struct port *port, struct ethdev *device)
{
	if (rte_eth_dev_info_get(device->id, &device->info) != 0)
		return port_fail(port, "the driver does not describe it");
	device->quirks = quirks_of_dpdk_driver(device->info.driver_name);
	device->pci = strcmp(rte_bus_name(rte_dev_bus(device->info.device)), "pci") == 0;
	device->request = (struct ethdev_request){
		.pci = device->pci,
		.readers = port->readers,
		.senders = port->senders,
		.forwarding_queues = port->forwarding_queues,
		.lcores = port->lcores,
		.mtu = port->name->mtu,
		.timestamps = port->name->timestamps,
	};
	// Timestamps are useless without the clock.
	if (rte_eth_read_clock(device->id, &(uint64_t){ 0 }) == -ENOTSUP)
		device->request.fallback = ETHDEV_NO_TIMESTAMPS;
	if (device->pci && port->name->mtu > device->info.max_mtu)
		return port_fail(port, "its MTU can be at most %u", device->info.max_mtu);
	if (port->senders && device->info.max_tx_queues == 0)
		return port_fail(port, "%s cannot send on it", device->info.driver_name);
	return keep_mtu_of_host(port, device);
}

static bool guard_rings(const struct port *port, struct ethdev *device)
{
	// No later plan has more queues than the first.
	const struct ethdev_plan first = ethdev_plan(&device->info, device->request);
	if (!poll_gate_init(&device->gate, first.rx_queues + first.tx_queues))
		return port_fail(port, "cannot register for membarrier: %m");
	if (device->quirks->unmaps_rings &&
	    !(device->guard = memif_guard_new(device->id, &device->gate)))
		return port_fail(port, "cannot register with DPDK's interrupt thread");
	return true;
}

static void choose_clock(struct port *port, struct ethdev *device)
{
	enum { CALIBRATION_US = 20000 };
	bool hardware = device->plan.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_TIMESTAMP;
	if (hardware) {
		ethdev_follow_clock(device);
		usleep(CALIBRATION_US);
		hardware = ethdev_follow_clock(device) &&
			   rte_mbuf_dyn_rx_timestamp_register(&device->stamp_offset,
							      &device->stamp_flag) == 0;
	}
	port->stamps_arrival = hardware;
	port_note(port, "clock", hardware ? "hardware" : "software");
	if (!hardware && port->name->timestamps)
		gale_warn(port->task,
			  "%s: %s gives no timestamps that Gale can use, so frames get the time of "
			  "the poll",
			  port->name->label, device->info.driver_name);
}

static void add_rx_queues(struct port *port, struct ethdev *device)
{
	const struct ethdev_plan *plan = &device->plan;
	choose_clock(port, device);
	port_add_queues(port, plan->rx_queues, sizeof(struct ethdev_queue));
	for (unsigned i = 0; i < port->queue_count; i++)
		ethdev_init_queue(&port->queues[i]);
	port->backlog = device->pci ? 2U * plan->descriptors : VIRTUAL_BACKLOG;
	port_note(port, "spread", plan->spread);
	struct rte_eth_burst_mode mode;
	if (rte_eth_rx_burst_mode_get(device->id, 0, &mode) == 0)
		port_note(port, "receive_path", mode.info);
	if (device->pci)
		port_gauge(port, "descriptors", plan->descriptors);
	if (device->quirks->hides_missed) {
		port_note(port, "loss", "not counted");
		gale_warn(
			port->task,
			"%s: %s does not count the frames that find its ring full, so loss may go "
			"unreported",
			port->name->label, device->info.driver_name);
	}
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

static uint32_t usable_tx_mtu(const struct port *port, const struct ethdev *device)
{
	enum { TAGGED_HEADER = RTE_ETHER_HDR_LEN + RTE_VLAN_HLEN };
	static const char argument[] = ",bsize=";
	if (!device->quirks->buffer_size)
		return device->plan.tx_mtu;
	const char *given = strstr(port->name->device, argument);
	const unsigned long size =
		given ? strtoul(given + strlen(argument), NULL, 10) : device->quirks->buffer_size;
	return RTE_MIN(size > TAGGED_HEADER ? size - TAGGED_HEADER : 0, device->plan.tx_mtu);
}

bool ethdev_open(struct port *port)
{
	struct ethdev *device = port->state = gale_alloc(1, sizeof(*device));
	pthread_mutex_init(&device->clock_mutex, NULL);
	pthread_mutex_init(&device->control, NULL);
	if (!(port->name->kind == PORT_PCI ? check_pci(port) : gale_need_dpdk(port->task)) ||
	    !find(port, device) || !make_request(port, device) || !guard_rings(port, device) ||
	    !(device->pci ? ethdev_start_with_resets(port) : ethdev_start(port)))
		return false;

	if (port->readers)
		add_rx_queues(port, device);
	if (port->senders)
		port_add_tx_queues(port, RTE_MIN(port->senders, device->plan.tx_queues),
				   sizeof(struct ethdev_tx_queue));
	port->tx_mtu = usable_tx_mtu(port, device);
	if (device->quirks->is_tap)
		block_sigio();
	port_note(port, "driver", device->info.driver_name);
	uint16_t mtu;
	if (device->pci && rte_eth_dev_get_mtu(device->id, &mtu) == 0)
		port_gauge(port, "mtu", mtu);
	return true;
}

void ethdev_shut_down(struct port *port)
{
	struct ethdev *device = port->state;
	pthread_mutex_lock(&device->control);
	const bool running = device->found && !device->shut_down;
	device->shut_down = true;
	pthread_mutex_unlock(&device->control);
	if (!running)
		return;
	ethdev_reset_end(port);
	// The program's own port is left stopped, for it to configure again or to close.
	if (device->guard) {
		memif_guard_close(device->guard, !port->borrowed);
	} else {
		rte_eth_dev_stop(device->id);
		if (!port->borrowed)
			rte_eth_dev_close(device->id);
	}
	if (!port->borrowed)
		atomic_store(&any_closed, true);
}

static unsigned free_pool(struct rte_mempool *pool)
{
	const unsigned in_use = pool ? rte_mempool_in_use_count(pool) : 0;
	rte_mempool_free(pool);
	return in_use;
}

void ethdev_close(struct port *port)
{
	struct ethdev *device = port->state;
	ethdev_shut_down(port);
	if (device->rx_pool || device->tx_pool)
		port_gauge(port, "mbufs_unreturned",
			   free_pool(device->rx_pool) + free_pool(device->tx_pool));
	for (unsigned i = 0; i < port->queue_count; i++)
		gale_buffer_free(&((struct ethdev_queue *)port->queues[i].state)->joined);
	poll_gate_free(&device->gate);
	pthread_mutex_destroy(&device->control);
	pthread_mutex_destroy(&device->clock_mutex);
}
