// SPDX-License-Identifier: BSD-3-Clause
// For the declare callback of a spout that drives a device itself; gale/port.h does this for the
// ports that it opens. DPDK probes only the devices that are declared, the spout's tasks are placed
// on their NUMA node, and a cluster picks a machine that has them.
#pragma once

#include <gale/base.h>

typedef struct {
	const char *name; // an interface, a full PCI address or a virtual device's name
	enum {
		GALE_BUS_NONE, // the spout does not use DPDK to read it
		GALE_BUS_PCI,
		GALE_BUS_VIRTUAL,
	} bus;
	const char *dpdk; // the name, with any arguments for the driver after a comma
	int numa_node; // or -1
	size_t memory; // the most that the spout takes from DPDK's heap for it
} gale_device;

// The strings must last as long as the topology.
GALE_API void gale_declare_device(gale_node *node, const gale_device *device);

// How many of the lcores of gale_width are on this NUMA node; all of them, if none is
// or if the node is -1.
GALE_API unsigned gale_width_near(const gale_node *node, int numa_node);
