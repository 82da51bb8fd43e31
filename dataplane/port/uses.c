// SPDX-License-Identifier: BSD-3-Clause
// Declares, opens and closes single ports, for spouts and bolts alike.
#include "dataplane/port/uses.h"

#include <stdlib.h>
#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/graph/node.h"
#include "dataplane/port/ethdev.h"
#include "dataplane/port/interface.h"
#include "dataplane/port/pci.h"
#include "dataplane/runtime/task.h"

enum {
	// The most tasks for one port, unless the user sets `parallelism`. The kernel spends far
	// more on a frame than Gale does, so a few tasks keep up with it.
	MAX_KERNEL_READERS = 4,
	MAX_READERS = 16,
};

static const struct port_driver *const drivers[] = {
	[PORT_KERNEL] = &port_kernel,
	[PORT_XDP] = &port_xdp,
	[PORT_PCI] = &port_ethdev,
	[PORT_VIRTUAL] = &port_ethdev,
};

struct port_uses *port_uses_of(const gale_task *task)
{
	return node_of(task->component)->topology->ports;
}

// A device that DPDK cannot use is kept from its probe.
static bool is_probed(const struct port_use *use)
{
	return drivers[use->name.kind] == &port_ethdev && !use->obstacle;
}

// The port need not exist here: a topology may be checked on one machine and run on another.
static void describe(gale_node *node, struct port_use *use)
{
	const struct port_name *name = &use->name;
	struct interface interface;
	struct pci_device pci;
	use->numa_node = -1;
	use->useful_readers = name->kind == PORT_PCI ? MAX_READERS : 1;
	switch (name->kind) {
	case PORT_KERNEL:
	case PORT_XDP:
		if (!interface_by_name(name->label, &interface))
			break;
		if (pci_describe(interface_driver(&interface).bus, &pci))
			use->numa_node = pci.numa_node;
		use->useful_readers =
			MIN(interface_queues(&interface),
			    (unsigned)(name->kind == PORT_XDP ? MAX_READERS : MAX_KERNEL_READERS));
		break;
	case PORT_PCI:
		use->obstacle = "no such PCI device; `gale doctor` lists the NICs";
		if (pci_describe(name->label, &pci)) {
			GALE_AUTO_FREE char *obstacle = pci_obstacle(&pci);
			use->obstacle = topology_copy(node->topology, obstacle);
			use->numa_node = pci.numa_node;
			// DPDK tells the number of queues only once it has the device.
			use->useful_readers =
				MIN(pci_vectors(name->label) ?: MAX_READERS, (unsigned)MAX_READERS);
		}
		break;
	case PORT_VIRTUAL:
		break;
	}
	use->borrowed = is_probed(use) && eal_is_up() && ethdev_find(name, &(uint16_t){ 0 });
}

static bool has_arguments(const struct port_name *name)
{
	return strchr(name->device, ',');
}

// A port's arguments need be given only once. How an interface is read decides its driver.
static const char *merge_names(struct port_name *name, const struct port_name *other, bool reads)
{
	if ((has_arguments(name) && has_arguments(other) &&
	     strcmp(name->device, other->device) != 0) ||
	    (name->mtu && other->mtu && name->mtu != other->mtu))
		return "another component names it with other arguments";
	if (has_arguments(other))
		memcpy(name->device, other->device, sizeof(name->device));
	name->mtu = name->mtu ?: other->mtu;
	name->force |= other->force;
	name->timestamps |= other->timestamps;
	if (reads)
		name->kind = other->kind;
	return NULL;
}

// Returns NULL, or what is wrong with the name.
static const char *add_use(struct port_list *list, gale_node *node, const char *text, bool reads)
{
	struct port_name name;
	const char *problem = port_name_parse(text, &name);
	if (problem)
		return problem;
	for (unsigned i = 0; i < list->count; i++)
		if (strcmp(list->uses[i]->name.label, name.label) == 0)
			return "it is named twice";
	struct port_use **place = &node->topology->ports->first;
	while (*place &&
	       (strcmp((*place)->name.label, name.label) != 0 || (reads && (*place)->reader)))
		place = &(*place)->next;
	if (!*place) {
		*place = gale_node_alloc(node, 1, sizeof(**place));
		(*place)->name = name;
	}
	struct port_use *use = list->uses[list->count++] = *place;
	if (reads)
		use->reader = node;
	problem = merge_names(&use->name, &name, reads);
	describe(node, use);
	return problem;
}

bool port_list_declare(struct port_list *list, gale_node *node, const char *option, gale_list names,
		       bool reads)
{
	if (names.count == 0 || names.count > MAX_PORTS)
		return gale_refuse(node, option, "%s at least one and at most %d ports",
				   reads ? "a spout reads" : "a bolt sends on", MAX_PORTS);
	gale_topology *topology = node->topology;
	if (!topology->ports) {
		topology->ports = gale_node_alloc(node, 1, sizeof(*topology->ports));
		topology->ports->readers =
			gale_node_alloc(node, topology->cpu_count, sizeof(void *));
	}
	list->node = node;
	for (size_t i = 0; i < names.count; i++) {
		const char *problem = add_use(list, node, names.items[i], reads);
		if (problem)
			return gale_refuse(node, option, "port \"%.200s\": %s", names.items[i],
					   problem);
	}
	return true;
}

void port_list_declare_devices(const struct port_list *list, gale_node *node, unsigned tasks)
{
	for (unsigned i = 0; i < list->count; i++) {
		const struct port_use *use = list->uses[i];
		gale_device device = { use->name.label, .dpdk = use->name.device,
				       .numa_node = use->numa_node };
		if (is_probed(use)) {
			device.bus = use->name.kind == PORT_PCI ? GALE_BUS_PCI : GALE_BUS_VIRTUAL;
			device.memory = ethdev_memory(tasks, gale_width(node));
		}
		gale_declare_device(node, &device);
	}
}

// Whether the component's rows go down a single chain, in which each is read by one task and all
// components have GALE_LEAVES_VIEWS.
static bool is_single_use(const struct component *component)
{
	while (component->traits & GALE_LEAVES_VIEWS) {
		unsigned subscribers = 0;
		for (unsigned i = 0; i < component->output_count; i++)
			subscribers += component->outputs[i].subscriber_count;
		if (subscribers == 0)
			return true;
		if (subscribers > 1 || component->outputs->subscriber_count == 0)
			return false;
		const struct subscription *only = component->outputs->subscribers[0];
		if (only->grouping == GROUPING_ALL || only->grouping == GROUPING_CUSTOM)
			return false;
		component = only->target;
	}
	return false;
}

bool port_open(struct port *port, const struct port_use *use, gale_task *task, unsigned index,
	       gale_port_depth depth)
{
	const gale_node *node = node_of(task->component);
	*port = (struct port){
		.name = &use->name,
		.obstacle = use->obstacle,
		.borrowed = use->borrowed,
		.driver = drivers[use->name.kind],
		.task = task,
		.index = index,
		.readers = use->reader == node ? gale_local_task_count(task) : 0,
		.senders = use->senders,
		.lcores = gale_width(node),
		.depth = depth,
		.single_use = is_single_use(task->component),
	};
	for (use = port_uses_of(task)->first; use && port->readers; use = use->next)
		port->forwarding_queues += is_probed(use) ? use->senders : 0;
	return port->driver->open(port);
}

void port_close(struct port *port)
{
	port->driver->close(port);
	for (unsigned i = 0; i < port->queue_count; i++) {
		free(port->queues[i].state);
		free(port->queues[i].deferred.frames);
	}
	for (unsigned i = 0; i < port->tx_queue_count; i++)
		free(port->tx_queues[i].state);
	free(port->queues);
	free(port->tx_queues);
	free(port->state);
}
