// SPDX-License-Identifier: BSD-3-Clause
// Describes PCI devices and hugepages from sysfs.
#include "dataplane/port/pci.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <gale/memory.h>

#include "dataplane/base/sysfs.h"
#include "dataplane/port/host.h"

enum { CLASS_NETWORK = 0x02 };

static enum pci_binding binding_of(const struct pci_device *device)
{
	static const struct {
		const char *driver;
		enum pci_binding binding;
	} known[] = {
		{ "", PCI_UNBOUND },
		{ "vfio-pci", PCI_VFIO },
		{ "uio_pci_generic", PCI_PHYSICAL },
		{ "igb_uio", PCI_PHYSICAL },
	};
	struct sysfs_line group = sysfs_read(PCI_DEVICES "/%s/iommu_group/name", device->address);
	if (strcmp(group.text, "vfio-noiommu") == 0)
		return PCI_PHYSICAL;
	for (size_t i = 0; i < GALE_COUNT(known); i++)
		if (strcmp(device->driver, known[i].driver) == 0)
			return known[i].binding;
	return quirks_of_kernel_driver(device->driver)->bifurcated ? PCI_BIFURCATED : PCI_KERNEL;
}

// Some devices have an interface for each of several ports. One that the host depends on matters
// most. sysfs shows the network namespace that mounted it, which need not be this one.
static void find_interface(struct pci_device *device)
{
	GALE_AUTO_FREE char *pattern =
		gale_sprintf(PCI_DEVICES "/%s/{,virtio*/}net/*", device->address);
	glob_t found;
	if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++) {
			const char *name = basename(found.gl_pathv[i]);
			const bool first = !device->interface[0];
			GALE_AUTO_FREE char *dependence = first ? NULL : host_dependence(name);
			if ((first && if_nametoindex(name)) || dependence)
				snprintf(device->interface, sizeof(device->interface), "%s", name);
		}
	globfree(&found);
}

bool pci_describe(const char *address, struct pci_device *device)
{
	int64_t class = sysfs_number(sysfs_read(PCI_DEVICES "/%s/class", address), -1);
	*device = (struct pci_device){
		.network = class >> 16 == CLASS_NETWORK,
		.vendor = sysfs_number(sysfs_read(PCI_DEVICES "/%s/vendor", address), 0),
		.model = sysfs_number(sysfs_read(PCI_DEVICES "/%s/device", address), 0),
		.numa_node =
			(int)sysfs_number(sysfs_read(PCI_DEVICES "/%s/numa_node", address), -1),
		.iommu_group =
			(int)sysfs_number(sysfs_link(PCI_DEVICES "/%s/iommu_group", address), -1),
	};
	snprintf(device->address, sizeof(device->address), "%s", address);
	find_interface(device);
	snprintf(device->driver, sizeof(device->driver), "%.63s",
		 sysfs_link(PCI_DEVICES "/%s/driver", address).text);
	device->binding = binding_of(device);
	return class >= 0;
}

bool pci_is_in_other_namespace(const struct pci_device *device)
{
	return (device->binding == PCI_KERNEL || device->binding == PCI_BIFURCATED) &&
	       !device->interface[0];
}

unsigned pci_vectors(const char *address)
{
	GALE_AUTO_FREE char *path = gale_sprintf(PCI_DEVICES "/%s/config", address);
	uint8_t space[PCI_CFG_SPACE_SIZE];
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return 0;
	const ssize_t size = read(fd, space, sizeof space);
	close(fd);
	if (size != sizeof space)
		return 0;

	// Capabilities are a list of 4-byte-aligned entries. The count guards against a loop in it.
	unsigned at =
		space[PCI_STATUS] & PCI_STATUS_CAP_LIST ? space[PCI_CAPABILITY_LIST] & ~3U : 0;
	for (unsigned left = sizeof space / 4; at >= PCI_STD_HEADER_SIZEOF && left; left--) {
		const uint8_t *flags = &space[at + PCI_MSIX_FLAGS];
		if (space[at + PCI_CAP_LIST_ID] == PCI_CAP_ID_MSIX)
			return ((flags[0] | flags[1] << 8) & PCI_MSIX_FLAGS_QSIZE) + 1;
		at = space[at + PCI_CAP_LIST_NEXT] & ~3U;
	}
	return 1;
}

char *pci_bind_command(const struct pci_device *device)
{
	return gale_sprintf("sudo modprobe vfio-pci%s && sudo dpdk-devbind.py --bind=vfio-pci %s",
			    device->iommu_group >= 0
				    ? ""
				    : " && echo 1 | sudo tee "
				      "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode",
			    device->address);
}

static char *unbound(const struct pci_device *device)
{
	GALE_AUTO_FREE char *command = pci_bind_command(device);
	if (pci_is_in_other_namespace(device))
		return gale_sprintf(
			"the kernel's %s driver has it, but not in this network namespace; "
			"run `gale doctor` on the host",
			device->driver);
	if (!device->interface[0])
		return gale_sprintf("it is not bound to a driver that DPDK can use; run: %s",
				    command);
	GALE_AUTO_FREE char *dependence = host_dependence(device->interface);
	return gale_sprintf(
		"the kernel's %s driver has it, as %s; name that interface to watch it, "
		"%s %s",
		device->driver, device->interface,
		dependence ? "since the host needs it:" : "or take it from the host with:",
		dependence ?: command);
}

static char *vfio_obstacle(const struct pci_device *device)
{
	char group[32];
	snprintf(group, sizeof(group), "/dev/vfio/%d", device->iommu_group);
	if (access(group, R_OK | W_OK) == 0)
		return NULL;
	return gale_sprintf("%s cannot be opened (%m); use sudo, or run: sudo chown $USER %s",
			    group, group);
}

char *pci_obstacle(const struct pci_device *device)
{
	if (!device->network)
		return gale_strdup("it is not a network device; `gale doctor` lists those");
	switch (device->binding) {
	case PCI_UNBOUND:
	case PCI_KERNEL:
		return unbound(device);
	case PCI_VFIO:
		return vfio_obstacle(device);
	case PCI_PHYSICAL:
		if (geteuid() != 0)
			return gale_strdup(
				"its driver uses no IOMMU, so it needs root; use sudo, and "
				"--user to give the privileges up once it is open");
		if (hugepages_free(-1) == 0)
			return gale_strdup(
				"its driver uses no IOMMU, so it needs hugepages, and none are "
				"free; run: " FIX_HUGEPAGES);
		break;
	case PCI_BIFURCATED:
		break;
	}
	return NULL;
}

uint64_t hugepages_free(int numa_node)
{
	GALE_AUTO_FREE char *pattern =
		numa_node < 0
			? gale_strdup("/sys/kernel/mm/hugepages/*")
			: gale_sprintf("/sys/devices/system/node/node%d/hugepages/*", numa_node);
	uint64_t bytes = 0;
	glob_t sizes;
	if (glob(pattern, 0, NULL, &sizes) == 0)
		for (size_t i = 0; i < sizes.gl_pathc; i++) {
			const char *folder = sizes.gl_pathv[i]; // .../hugepages-2048kB
			uint64_t kilobytes = strtoull(strrchr(folder, '-') + 1, NULL, 10);
			bytes += kilobytes * 1024 *
				 sysfs_number(sysfs_read("%s/free_hugepages", folder), 0);
		}
	globfree(&sizes);
	return bytes;
}
