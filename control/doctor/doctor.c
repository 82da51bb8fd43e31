// SPDX-License-Identifier: BSD-3-Clause
// Chooses the cores to examine, and collects the findings.
#include "control/doctor/doctor.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <gale/memory.h>

#include "dataplane/base/machine.h"
#include "dataplane/base/memory.h"
#include "dataplane/base/sysfs.h"

void found_fine(struct examination *exam, char *command, const char *format, ...)
{
	char *text = FORMAT_ARGUMENTS(format);
	GALE_APPEND(exam->findings, exam->count,
		    (struct finding){ exam->topic, text, command, .fault = false });
}

void found_fault(struct examination *exam, char *command, const char *format, ...)
{
	char *text = FORMAT_ARGUMENTS(format);
	GALE_APPEND(exam->findings, exam->count,
		    (struct finding){ exam->topic, text, command, .fault = true });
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
	int *cpus = NULL;
	unsigned count = 0;
	if (cpu_list_parse(list, &cpus, &count))
		for (unsigned i = 0; i < count; i++)
			hwloc_bitmap_set(set, cpus[i]);
	free(cpus);
	return set;
}

struct cpu_text cpus_text(hwloc_const_bitmap_t cpus)
{
	struct cpu_text list;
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

bool doctor_examine(struct examination *exam, const char *cores)
{
	*exam = (struct examination){ .cores = cores ? cpus_from(cores) : likely_cores() };
	hwloc_bitmap_t online = cpus_from(sysfs_read(SYSFS_CPUS "/online").text);
	bool valid = !cores || (!hwloc_bitmap_iszero(exam->cores) &&
				hwloc_bitmap_isincluded(exam->cores, online));
	hwloc_bitmap_free(online);
	if (!valid)
		return false;
	examine_nics(exam);
	examine_hugepages(exam);
	examine_iommu(exam);
	examine_cores(exam);
	return true;
}

void examination_free(struct examination *exam)
{
	for (size_t i = 0; i < exam->count; i++) {
		free(exam->findings[i].text);
		free(exam->findings[i].command);
	}
	free(exam->findings);
	hwloc_bitmap_free(exam->cores);
}
