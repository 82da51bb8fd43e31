// SPDX-License-Identifier: BSD-3-Clause
// Records the devices that spouts use, and counts the lcores on a device's NUMA node.
#include <gale/memory.h>

#include "dataplane/graph/node.h"

void gale_declare_device(gale_node *node, const gale_device *device)
{
	GALE_APPEND(node->devices, node->device_count, *device);
	if (node->numa_node < 0)
		node->numa_node = device->numa_node;
}

unsigned gale_width_near(const gale_node *node, int numa_node)
{
	const gale_topology *topology = node->topology;
	unsigned near = 0, width = gale_width(node);
	for (unsigned i = 0; i < topology->cpu_count; i++) {
		const struct cpu *cpu = machine_cpu(&topology->machine, topology->cpus[i]);
		near += cpu && cpu->numa_node == numa_node;
	}
	return near > 0 && near < width ? near : width;
}
