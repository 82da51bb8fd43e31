// SPDX-License-Identifier: BSD-3-Clause
// Declares, opens and closes the ports of a spout.
#include "dataplane/port/ports.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/declare.h>
#include <gale/device.h>
#include <gale/memory.h>

#include "dataplane/base/machine.h"
#include "dataplane/port/ethdev.h"
#include "dataplane/port/interface.h"
#include "dataplane/port/pci.h"

enum {
	MAX_PORTS = 64,
	// The most tasks for one port, unless the user sets `parallelism`. The kernel spends far
	// more on a frame than Gale does, so a few tasks keep up with it.
	MAX_KERNEL_TASKS = 4,
	MAX_TASKS = 16,
};

struct gale_port_list {
	struct port_name *names;
	const char *obstacles[MAX_PORTS]; // why DPDK cannot use each PCI device, or NULL
	bool borrowed[MAX_PORTS]; // DPDK had a port of it before the topology started
	unsigned count, lcores;
};

static const struct port_driver *const drivers[] = {
	[PORT_KERNEL] = &port_kernel,
	[PORT_XDP] = &port_xdp,
	[PORT_PCI] = &port_ethdev,
	[PORT_VIRTUAL] = &port_ethdev,
};

// A device that DPDK cannot use is kept from its probe. Returns the reason, for open to report.
static const char *describe_pci(gale_node *node, const char *address, gale_device *device)
{
	struct pci_device pci;
	if (!pci_describe(address, &pci))
		return "no such PCI device; `gale doctor` lists the NICs";
	device->numa_node = pci.numa_node;
	GALE_AUTO_FREE char *obstacle = pci_obstacle(&pci);
	const char *kept = obstacle ? gale_node_sprintf(node, "%s", obstacle) : NULL;
	if (!kept)
		device->bus = GALE_BUS_PCI;
	return kept;
}

// Returns how many tasks the port can keep busy.
// The port need not exist here: a topology may be checked on one machine and run on another.
static unsigned describe(gale_node *node, const struct port_name *name, gale_device *device,
			 const char **obstacle)
{
	struct interface interface;
	struct pci_device pci;
	*device = (gale_device){ .name = name->label, .dpdk = name->device, .numa_node = -1 };
	switch (name->kind) {
	case PORT_KERNEL:
	case PORT_XDP:
		if (!interface_by_name(name->label, &interface))
			return 1;
		if (pci_describe(interface_driver(&interface).bus, &pci))
			device->numa_node = pci.numa_node;
		return MIN(interface_queues(&interface),
			   (unsigned)(name->kind == PORT_XDP ? MAX_TASKS : MAX_KERNEL_TASKS));
	case PORT_PCI:
		*obstacle = describe_pci(node, name->label, device);
		return MAX_TASKS;
	case PORT_VIRTUAL:
		device->bus = GALE_BUS_VIRTUAL;
		break;
	}
	return 1;
}

const gale_port_list *gale_ports_declare(gale_node *node, const char *option, gale_list names)
{
	if (names.count == 0 || names.count > MAX_PORTS) {
		gale_refuse(node, option, "a spout reads at least one and at most %d ports",
			    MAX_PORTS);
		return NULL;
	}
	gale_port_list *list = gale_node_alloc(node, 1, sizeof(*list));
	*list = (gale_port_list){ gale_node_alloc(node, names.count, sizeof(*list->names)),
				  .count = names.count, .lcores = gale_width(node) };
	gale_device devices[MAX_PORTS];
	unsigned useful = 0, near = 0;
	for (unsigned i = 0; i < list->count; i++) {
		const char *problem = port_name_parse(names.items[i], &list->names[i]);
		for (unsigned earlier = 0; earlier < i && !problem; earlier++)
			if (strcmp(list->names[earlier].label, list->names[i].label) == 0)
				problem = "it is named twice";
		if (problem) {
			gale_refuse(node, option, "port \"%.200s\": %s", names.items[i], problem);
			return NULL;
		}
		useful += describe(node, &list->names[i], &devices[i], &list->obstacles[i]);
		list->borrowed[i] = devices[i].bus != GALE_BUS_NONE && eal_is_up() &&
				    ethdev_find(&list->names[i], &(uint16_t){ 0 });
		near = MAX(near, gale_width_near(node, devices[i].numa_node));
	}
	unsigned tasks = gale_declare_parallelism(node, MIN(useful, near));
	gale_declare_traits(node, GALE_LIVE | GALE_EXTERNAL | GALE_TOGETHER);
	for (unsigned i = 0; i < list->count; i++) {
		if (devices[i].bus != GALE_BUS_NONE)
			devices[i].memory = ethdev_memory(tasks, list->lcores);
		gale_declare_device(node, &devices[i]);
	}
	return list;
}

gale_ports *gale_ports_open(gale_task *task, const gale_port_list *list, gale_port_depth depth)
{
	gale_ports *ports = gale_alloc(1, sizeof(*ports));
	ports->items = gale_alloc(list->count, sizeof(*ports->items));
	ports->wake_fd = -1;
	bool opened = true;
	for (; ports->count < list->count && opened; ports->count++) {
		struct port *port = &ports->items[ports->count];
		*port = (struct port){
			.name = &list->names[ports->count],
			.obstacle = list->obstacles[ports->count],
			.borrowed = list->borrowed[ports->count],
			.driver = drivers[list->names[ports->count].kind],
			.task = task,
			.index = ports->count,
			.readers = gale_local_task_count(task),
			.lcores = list->lcores,
			.depth = depth,
		};
		opened = port->driver->open(port);
	}
	if (opened) {
		ports->offset = port_clock_offset();
		ports->opened_at = ports->sampled_at = port_monotonic() + ports->offset;
		port_readers_open(ports);
	}
	if (opened && port_monitor_start(ports))
		return ports;
	gale_ports_close(ports);
	return NULL;
}

void gale_ports_close(gale_ports *ports)
{
	if (!ports)
		return;
	port_monitor_stop(ports);
	port_readers_close(ports);
	for (struct port *port = ports->items; port < ports->items + ports->count; port++) {
		port->driver->close(port);
		for (unsigned i = 0; i < port->queue_count; i++) {
			free(port->queues[i].state);
			free(port->queues[i].deferred.frames);
		}
		free(port->queues);
		free(port->state);
	}
	free(ports->items);
	free(ports);
}
