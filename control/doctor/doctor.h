// SPDX-License-Identifier: BSD-3-Clause
// Checks a machine for packet work. It changes nothing.
#pragma once

#include <hwloc/bitmap.h>

#include <gale/base.h>

struct doctor_finding {
	const char *topic;
	char *text;
	char *command; // fixes the fault or, without a fault, suggests a next step; or NULL
	bool fault;
};

struct doctor_report {
	hwloc_bitmap_t cores; // where Gale is to run
	hwloc_bitmap_t near_nics; // the CPUs on the NICs' NUMA nodes, once check_nics has run
	const char *topic; // of the findings that follow
	struct doctor_finding *findings;
	size_t count;
};

// `cores` is a list such as "2-5", or NULL for the isolated CPUs or else the allowed ones. Returns
// false if it is not a list of online CPUs. Free the report in either case.
bool doctor_check(struct doctor_report *report, const char *cores);
void doctor_report_free(struct doctor_report *report);

// The rest is for the checks. A finding takes ownership of `command`, which is on the heap or NULL.
void doctor_add_finding(struct doctor_report *report, bool fault, char *command, const char *format,
			...) GALE_PRINTF(4, 5);
#define report_ok(report, ...) doctor_add_finding(report, false, __VA_ARGS__)
#define report_fault(report, ...) doctor_add_finding(report, true, __VA_ARGS__)

// The command that adds kernel arguments, in a file of GRUB's with this name.
char *boot_command(const char *name, const char *arguments);

// These convert between sets and lists such as "2-5,8". Any other text gives the empty set.
struct doctor_cpu_list {
	char text[1024];
};

hwloc_bitmap_t cpus_from(const char *list);
struct doctor_cpu_list cpus_text(hwloc_const_bitmap_t cpus);

// Leaves out all but the first of each core's SMT siblings. The result is to be freed.
hwloc_bitmap_t cpus_one_per_core(hwloc_const_bitmap_t cpus);

void check_nics(struct doctor_report *report);
void check_hugepages(struct doctor_report *report);
void check_iommu(struct doctor_report *report);
void check_cores(struct doctor_report *report);

#define SYSFS_CPUS "/sys/devices/system/cpu"
#define SYSFS_NODES "/sys/devices/system/node"
