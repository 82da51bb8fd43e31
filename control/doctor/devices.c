// SPDX-License-Identifier: BSD-3-Clause
// Checks the NICs, and the hugepages and IOMMU that DPDK needs for them.
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include <gale/memory.h>

#include "control/doctor/doctor.h"
#include "dataplane/base/sysfs.h"
#include "dataplane/port/host.h"
#include "dataplane/port/pci.h"

static void check_binding(struct doctor_report *report, const struct pci_device *nic)
{
	GALE_AUTO_FREE char *node = nic->numa_node < 0
					    ? gale_strdup("no NUMA node")
					    : gale_sprintf("NUMA node %d", nic->numa_node);
	GALE_AUTO_FREE char *what =
		gale_sprintf("%s [%04x:%04x] %s%sdriver %s, %s", nic->address, nic->vendor,
			     nic->model, nic->interface, nic->interface[0] ? ", " : "",
			     nic->driver[0] ? nic->driver : "none", node);
	GALE_AUTO_FREE char *obstacle = pci_obstacle(nic);
	GALE_AUTO_FREE char *dependence =
		nic->interface[0] ? host_dependence(nic->interface) : NULL;
	if (nic->binding == PCI_UNBOUND)
		report_fault(report, pci_bind_command(nic), "%s: nothing can read it", what);
	else if (pci_is_in_other_namespace(nic))
		report_ok(report, NULL,
			  "%s: it has no interface in this network namespace, and the host may "
			  "need it",
			  what);
	else if (dependence)
		report_ok(report, gale_sprintf("sudo gale flows -i %s", nic->interface),
			  "%s: the host uses it (%s), so watch it by name", what, dependence);
	else if (nic->binding == PCI_KERNEL)
		report_ok(report, pci_bind_command(nic), "%s: for line rate, give it to DPDK",
			  what);
	else if (obstacle)
		report_fault(report, NULL, "%s: %s", what, obstacle);
	else
		report_ok(report, gale_sprintf("sudo gale flows -i %s", nic->address),
			  "%s: ready for DPDK", what);
}

static void check_offloads(struct doctor_report *report, const struct pci_device *nic)
{
	struct interface interface;
	if (!nic->interface[0] || !interface_by_name(nic->interface, &interface))
		return;
	char *command = interface_merging_offloads(&interface);
	if (command)
		report_ok(
			report, command,
			"%s has offloads that merge packets: watched by name, it shows fewer than "
			"are on the wire, unless they are turned off",
			interface.name);
}

// Gives one CPU of each core in `cpus`, and no more than `most`.
static hwloc_bitmap_t whole_cores(hwloc_const_bitmap_t cpus, int most)
{
	hwloc_bitmap_t chosen = cpus_one_per_core(cpus);
	while (hwloc_bitmap_weight(chosen) > most) // the system tends to use the first ones
		hwloc_bitmap_clr(chosen, hwloc_bitmap_first(chosen));
	return chosen;
}

// Frames that cross to another node pass the link between the sockets, which is slower.
static void check_distance(struct doctor_report *report, const struct pci_device *nic)
{
	hwloc_bitmap_t near =
		cpus_from(sysfs_read(SYSFS_NODES "/node%d/cpulist", nic->numa_node).text);
	hwloc_bitmap_t far = hwloc_bitmap_alloc();
	hwloc_bitmap_andnot(far, report->cores, near);
	hwloc_bitmap_or(report->near_nics, report->near_nics, near);
	if (!hwloc_bitmap_iszero(near) && hwloc_bitmap_isequal(far, report->cores)) {
		report_fault(report, gale_sprintf("gale doctor --cores %s", cpus_text(near).text),
			     "%s is on another NUMA node than cores %s: choose among its own",
			     nic->address, cpus_text(far).text);
	} else if (!hwloc_bitmap_iszero(near) && !hwloc_bitmap_iszero(far)) {
		hwloc_bitmap_t advised = whole_cores(near, hwloc_bitmap_weight(report->cores));
		report_ok(report, gale_sprintf("gale doctor --cores %s", cpus_text(advised).text),
			  "%s is on another NUMA node than cores %s: its own would read it faster",
			  nic->address, cpus_text(far).text);
		hwloc_bitmap_free(advised);
	}
	hwloc_bitmap_free(far);
	hwloc_bitmap_free(near);
}

static void check_slot(struct doctor_report *report, const struct pci_device *nic)
{
	const char *address = nic->address;
	int64_t lanes = sysfs_number(sysfs_read(PCI_DEVICES "/%s/current_link_width", address), 0);
	int64_t most = sysfs_number(sysfs_read(PCI_DEVICES "/%s/max_link_width", address), 0);
	if (lanes > 0 && lanes < most)
		report_fault(report, gale_sprintf("sudo lspci -vv -s %s | grep Lnk", address),
			     "%s has %" PRId64 " of its %" PRId64 " PCIe lanes: try a wider slot",
			     address, lanes, most);
}

// Lists the interfaces that are not on a PCI bus.
static void check_other_interfaces(struct doctor_report *report)
{
	struct if_nameindex *all = if_nameindex();
	for (size_t i = 0; all && all[i].if_name; i++) {
		struct interface interface;
		struct pci_device pci;
		if (!interface_by_index(all[i].if_index, &interface))
			continue;
		struct interface_driver driver = interface_driver(&interface);
		if (driver.name[0] && !pci_describe(driver.bus, &pci))
			report_ok(report, NULL, "%s, driver %s, not on PCI: %s", interface.name,
				  driver.name, interface.flags & IFF_UP ? "up" : "down");
	}
	if (all)
		if_freenameindex(all);
}

void check_nics(struct doctor_report *report)
{
	report->topic = "NICs";
	size_t before = report->count;
	glob_t devices;
	if (glob(PCI_DEVICES "/*", 0, NULL, &devices) == 0)
		for (size_t i = 0; i < devices.gl_pathc; i++) {
			struct pci_device nic;
			if (pci_describe(basename(devices.gl_pathv[i]), &nic) && nic.network) {
				check_binding(report, &nic);
				check_offloads(report, &nic);
				check_slot(report, &nic);
				check_distance(report, &nic);
			}
		}
	globfree(&devices);
	if (report->count == before)
		report_ok(report, NULL, "there is no PCI NIC");
	check_other_interfaces(report);
}

static void check_node(struct doctor_report *report, int node)
{
	uint64_t megabytes = hugepages_free(node) >> 20;
	if (megabytes)
		report_ok(report, NULL, "%" PRIu64 " MiB are free on NUMA node %d", megabytes,
			  node);
	else
		report_fault(report, gale_sprintf(FIX_HUGEPAGES " --node %d", node),
			     "none are free on NUMA node %d; only PCI NICs use them", node);
}

void check_hugepages(struct doctor_report *report)
{
	report->topic = "Hugepages";
	hwloc_bitmap_t nodes = cpus_from(sysfs_read(SYSFS_NODES "/has_memory").text);
	for (int node = -1; (node = hwloc_bitmap_next(nodes, node)) >= 0;)
		check_node(report, node);
	if (hwloc_bitmap_iszero(nodes) && hugepages_free(-1)) // a kernel without NUMA
		report_ok(report, NULL, "%" PRIu64 " MiB are free", hugepages_free(-1) >> 20);
	else if (hwloc_bitmap_iszero(nodes))
		report_fault(report, gale_strdup(FIX_HUGEPAGES),
			     "none are free; only PCI NICs use them");
	hwloc_bitmap_free(nodes);

	static const char transparent[] = "/sys/kernel/mm/transparent_hugepage/enabled";
	if (strstr(sysfs_read(transparent).text, "[never]"))
		report_fault(report, gale_sprintf("echo madvise | sudo tee %s", transparent),
			     "transparent hugepages are off, which slows large tables");

	struct rlimit locked;
	if (geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur < 1 << 30)
		report_fault(report, gale_strdup("sudo prlimit --memlock=unlimited --pid $$"),
			     "this user may lock only %" PRIu64
			     " MiB, too little for VFIO or AF_XDP",
			     (uint64_t)locked.rlim_cur >> 20);
}

void check_iommu(struct doctor_report *report)
{
	report->topic = "IOMMU";
	struct sysfs_line unit = sysfs_first("/sys/class/iommu/*");
	if (unit.text[0])
		report_ok(report, NULL, "on (%s), so VFIO can confine a NIC to Gale's memory",
			  unit.text);
	else
		report_fault(report, boot_command("iommu", "intel_iommu=on iommu=pt"),
			     "off, so DPDK needs root and hugepages, and a NIC can write to any "
			     "memory; enable VT-d or AMD-Vi in the firmware too");
}
