// SPDX-License-Identifier: BSD-3-Clause
// What sysfs says of a PCI device and of hugepages, and what keeps DPDK from using them.
#pragma once

#include <net/if.h>

#include <gale/base.h>

#define PCI_DEVICES "/sys/bus/pci/devices"

#define RESERVE_HUGEPAGES "sudo dpdk-hugepages.py --pagesize 2M --reserve "
#define FIX_HUGEPAGES RESERVE_HUGEPAGES "1G"

enum pci_binding {
	PCI_UNBOUND,
	PCI_KERNEL,
	PCI_BIFURCATED, // a kernel driver that DPDK works beside
	PCI_VFIO,
	PCI_PHYSICAL, // UIO, or VFIO with no IOMMU: the device is given physical addresses
};

struct pci_device {
	char address[32];
	char driver[64];
	char interface[IF_NAMESIZE]; // empty unless the kernel drives it in this network namespace
	enum pci_binding binding;
	int numa_node, iommu_group; // or -1
	uint16_t vendor, model;
	bool network;
};

// False if there is no such device.
bool pci_describe(const char *address, struct pci_device *device);

// Whether the kernel drives the device but its interface cannot be seen, as from a container. It is
// then not known whether the host needs it.
bool pci_is_in_other_namespace(const struct pci_device *device);

// How many interrupt vectors the device has, which is at least one for each queue that it is meant
// to use. Returns 0 if that is not known: only root may read that part of its configuration space.
unsigned pci_vectors(const char *address);

// Says why DPDK cannot use the device and how to fix that, or returns NULL. The caller frees it.
char *pci_obstacle(const struct pci_device *device);

// The command that binds the device to VFIO, to be freed.
char *pci_bind_command(const struct pci_device *device);

// Bytes in free hugepages of any size, on one NUMA node or, given -1, on all.
uint64_t hugepages_free(int numa_node);
