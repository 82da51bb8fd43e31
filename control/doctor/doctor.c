// SPDX-License-Identifier: BSD-3-Clause
// Chooses the cores to check, and collects the findings.
#include "control/doctor/doctor.h"

#include <sched.h>

#include "dataplane/base/machine.h"
#include "dataplane/base/memory.h"
#include "dataplane/base/sysfs.h"

void doctor_add_finding(struct doctor_report *report, bool fault, char *command, const char *format,
			...)
{
	char *text = FORMAT_ARGUMENTS(format);
	GALE_APPEND(report->findings, report->count,
		    (struct doctor_finding){ report->topic, text, command, fault });
}

char *boot_command(const char *name, const char *arguments)
{
	return gale_sprintf("echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX %s\"' | sudo tee "
			    "/etc/default/grub.d/gale-%s.cfg && sudo update-grub # then reboot",
			    arguments, name);
}

hwloc_bitmap_t cpus_from(const char *list)
{
	hwloc_bitmap_t set = hwloc_bitmap_alloc();
	GALE_AUTO_FREE int *cpus = NULL;
	unsigned count = 0;
	if (cpu_list_parse(list, &cpus, &count))
		for (unsigned i = 0; i < count; i++)
			hwloc_bitmap_set(set, cpus[i]);
	return set;
}

struct doctor_cpu_list cpus_text(hwloc_const_bitmap_t cpus)
{
	struct doctor_cpu_list list;
	hwloc_bitmap_list_snprintf(list.text, sizeof(list.text), cpus);
	return list;
}

static hwloc_bitmap_t likely_cores(void)
{
	hwloc_bitmap_t cores = cpus_from(sysfs_read(SYSFS_CPUS "/isolated").text);
	cpu_set_t allowed;
	if (hwloc_bitmap_iszero(cores) && sched_getaffinity(0, sizeof(allowed), &allowed) == 0)
		for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (CPU_ISSET(cpu, &allowed))
				hwloc_bitmap_set(cores, cpu);
	return cores;
}

bool doctor_check(struct doctor_report *report, const char *cores)
{
	*report = (struct doctor_report){ .cores = cores ? cpus_from(cores) : likely_cores(),
					  .near_nics = hwloc_bitmap_alloc() };
	hwloc_bitmap_t online = cpus_from(sysfs_read(SYSFS_CPUS "/online").text);
	bool valid = !cores || (!hwloc_bitmap_iszero(report->cores) &&
				hwloc_bitmap_isincluded(report->cores, online));
	hwloc_bitmap_free(online);
	if (!valid)
		return false;
	check_nics(report);
	check_hugepages(report);
	check_iommu(report);
	check_cores(report);
	return true;
}

void doctor_report_free(struct doctor_report *report)
{
	for (size_t i = 0; i < report->count; i++) {
		free(report->findings[i].text);
		free(report->findings[i].command);
	}
	free(report->findings);
	hwloc_bitmap_free(report->cores);
	hwloc_bitmap_free(report->near_nics);
}
