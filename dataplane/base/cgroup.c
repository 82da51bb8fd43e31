// SPDX-License-Identifier: BSD-3-Clause
// Reads the limits from /sys/fs/cgroup; see cgroups(7).
#include "dataplane/base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "dataplane/base/memory.h"
#include "dataplane/base/sysfs.h"

// Reads a limit from a cgroup's folder. The result is not positive if there is none.
typedef double cgroup_reader(const char *folder, bool version_2);

static bool has_controller(char *list, const char *controller)
{
	for (const char *name; (name = strsep(&list, ","));)
		if (strcmp(name, controller) == 0)
			return true;
	return false;
}

// In a container the path may be the host's, of which only the root is there. So a missing folder
// does not end the search.
static double least_limit(const char *controller, cgroup_reader *read_limit)
{
	double least = 0;
	FILE *groups = fopen("/proc/self/cgroup", "re");
	for (char line[PATH_MAX]; groups && fgets(line, sizeof line, groups);) {
		// A line is ID:CONTROLLERS:PATH, with no controllers in version 2.
		char *path = line;
		strsep(&path, ":");
		char *controllers = strsep(&path, ":");
		const bool version_2 = path && !controllers[0];
		if (!path || (!version_2 && !has_controller(controllers, controller)))
			continue;
		for (char *end = path + strcspn(path, "\n"); end; end = strrchr(path, '/')) {
			*end = '\0';
			GALE_AUTO_FREE char *folder = gale_sprintf(
				"/sys/fs/cgroup/%s%s", version_2 ? "" : controller, path);
			const double limit = read_limit(folder, version_2);
			if (limit > 0 && (!least || limit < least))
				least = limit;
		}
	}
	if (groups)
		fclose(groups);
	return least;
}

static double read_memory_limit(const char *folder, bool version_2)
{
	const char *name = version_2 ? "memory.max" : "memory.limit_in_bytes";
	return strtod(sysfs_read("%s/%s", folder, name).text, NULL);
}

// Version 2 has the quota, or "max", and the period on one line. Version 1 has -1 for no quota.
static double read_cpu_quota(const char *folder, bool version_2)
{
	const struct sysfs_line line =
		sysfs_read("%s/%s", folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us");
	char *rest;
	const double quota = strtod(line.text, &rest);
	const double period =
		strtod(version_2 ? rest : sysfs_read("%s/cpu.cfs_period_us", folder).text, NULL);
	return period > 0 ? quota / period : 0;
}

double cgroup_memory_limit(void)
{
	return least_limit("memory", read_memory_limit);
}

double cgroup_cpu_quota(void)
{
	return least_limit("cpu", read_cpu_quota);
}
