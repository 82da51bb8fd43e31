// SPDX-License-Identifier: BSD-3-Clause
// For the declare callback of a spout that reads a device. DPDK is shown only the devices that are
// named here, the spout's tasks are placed near them, and a cluster picks a machine that has them.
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

// The text must last as long as the topology.
GALE_API void gale_declare_device(gale_node *node, const gale_device *device);

// How many of the lcores of gale_width are on this NUMA node; all, if none is or the node is -1.
GALE_API unsigned gale_width_near(const gale_node *node, int numa_node);
