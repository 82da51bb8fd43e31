// SPDX-License-Identifier: BSD-3-Clause
// Declares, opens and closes the ports of a spout.
#include "dataplane/port/set.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/device.h>
#include <gale/memory.h>

#include "dataplane/port/ethdev_plan.h"
#include "dataplane/port/interface.h"
#include "dataplane/port/pci.h"

enum {
	MOST_PORTS = 64,
	// Tasks for one port unless the user says. The kernel spends far more on a frame than a
	// reader does, so few readers keep up with it.
	MOST_KERNEL_TASKS = 4,
	MOST_TASKS = 16,
};

static const struct port_driver *const drivers[] = {
	[PORT_KERNEL] = &port_kernel,
	[PORT_XDP] = &port_xdp,
	[PORT_PCI] = &port_ethdev,
	[PORT_VIRTUAL] = &port_ethdev,
};

// DPDK is not shown a device that it cannot use; opening the port then says why.
static const char *describe_pci(gale_node *node, const char *address, gale_device *device)
{
	struct pci_device pci;
	if (!pci_describe(address, &pci))
		return "no such PCI device; `gale doctor` lists the NICs";
	device->numa_node = pci.numa_node;
	char *obstacle = pci_obstacle(&pci);
	const char *kept = obstacle ? gale_node_sprintf(node, "%s", obstacle) : NULL;
	free(obstacle);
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
			   (unsigned)(name->kind == PORT_XDP ? MOST_TASKS : MOST_KERNEL_TASKS));
	case PORT_PCI:
		*obstacle = describe_pci(node, name->label, device);
		return MOST_TASKS;
	case PORT_VIRTUAL:
		device->bus = GALE_BUS_VIRTUAL;
		break;
	}
	return 1;
}

static bool parse_names(struct port_list *list, gale_node *node, const char *option,
			gale_list texts)
{
	if (texts.count > MOST_PORTS)
		return gale_refuse(node, option, "a spout reads at most %d ports", MOST_PORTS);
	list->names = gale_node_alloc(node, texts.count, sizeof(*list->names));
	for (list->count = 0; list->count < texts.count; list->count++) {
		const char *text = texts.items[list->count];
		struct port_name *name = &list->names[list->count];
		const char *problem = port_name_parse(text, name);
		for (unsigned i = 0; i < list->count && !problem; i++)
			if (strcmp(list->names[i].label, name->label) == 0)
				problem = "it is named twice";
		if (problem)
			return gale_refuse(node, option, "port \"%.200s\": %s", text, problem);
	}
	return true;
}

bool port_list_declare(struct port_list *list, gale_node *node, const char *option, gale_list texts)
{
	if (!parse_names(list, node, option, texts))
		return false;
	list->obstacles = gale_node_alloc(node, list->count, sizeof(*list->obstacles));
	gale_device devices[MOST_PORTS];
	unsigned useful = 0, near = 0;
	for (unsigned i = 0; i < list->count; i++) {
		useful += describe(node, &list->names[i], &devices[i], &list->obstacles[i]);
		near = MAX(near, gale_width_near(node, devices[i].numa_node));
	}
	unsigned tasks = gale_declare_parallelism(node, MIN(useful, near));
	list->lcores = gale_width(node);
	gale_declare_traits(node, GALE_LIVE | GALE_EXTERNAL | GALE_TOGETHER);
	for (unsigned i = 0; i < list->count; i++) {
		if (devices[i].bus != GALE_BUS_NONE)
			devices[i].memory = ethdev_memory(tasks, list->lcores);
		gale_declare_device(node, &devices[i]);
	}
	return true;
}

struct port_set *port_set_open(gale_task *task, const struct port_list *list, enum port_depth depth)
{
	struct port_set *set = gale_alloc(1, sizeof(*set));
	set->ports = gale_alloc(list->count, sizeof(*set->ports));
	set->readers = gale_local_task_count(task);
	bool opened = true;
	for (; set->count < list->count && opened; set->count++) {
		struct port *port = &set->ports[set->count];
		*port = (struct port){
			.name = &list->names[set->count],
			.obstacle = list->obstacles[set->count],
			.driver = drivers[list->names[set->count].kind],
			.task = task,
			.index = set->count,
			.readers = set->readers,
			.lcores = list->lcores,
			.depth = depth,
		};
		opened = port->driver->open(port);
	}
	if (opened)
		set->monitor = port_monitor_start(task, set->ports, set->count);
	if (set->monitor)
		return set;
	port_set_close(set);
	return NULL;
}

void port_set_close(struct port_set *set)
{
	if (!set)
		return;
	port_monitor_stop(set->monitor);
	for (unsigned i = 0; i < set->count; i++) {
		set->ports[i].driver->close(&set->ports[i]);
		port_free_queues(&set->ports[i]);
	}
	free(set->ports);
	free(set);
}
