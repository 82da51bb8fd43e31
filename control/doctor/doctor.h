// SPDX-License-Identifier: BSD-3-Clause
// Examines a machine for packet work. It only reads.
#pragma once

#include <hwloc/bitmap.h>

#include <gale/base.h>

struct finding {
	const char *topic;
	char *text;
	char *command; // what mends it or, if it is no fault, what it makes possible; or NULL
	bool fault;
};

struct examination {
	hwloc_bitmap_t cores; // where Gale is to run
	const char *topic; // of the findings that follow
	struct finding *findings;
	size_t count;
};

// `cores` is a list such as "2-5", or NULL for the isolated CPUs or else the allowed ones. False
// if it is not a list of online CPUs. Either way, free the examination.
bool doctor_examine(struct examination *exam, const char *cores);
void examination_free(struct examination *exam);

// For the parts of the examination. These take `command`, which is on the heap or NULL.
void found_fine(struct examination *exam, char *command, const char *format, ...) GALE_PRINTF(3, 4);
void found_fault(struct examination *exam, char *command, const char *format, ...)
	GALE_PRINTF(3, 4);

// The command that adds kernel arguments, in a file of GRUB's with this name.
char *boot_command(const char *name, const char *arguments);

// Sets of CPUs, from and to the kernel's lists. Text that is no list gives the empty set.
struct cpu_text {
	char text[1024];
};

hwloc_bitmap_t cpus_from(const char *list);
struct cpu_text cpus_text(hwloc_const_bitmap_t cpus);

void examine_nics(struct examination *exam);
void examine_hugepages(struct examination *exam);
void examine_iommu(struct examination *exam);
void examine_cores(struct examination *exam);

#define SYSFS_CPUS "/sys/devices/system/cpu"
#define SYSFS_NODES "/sys/devices/system/node"
