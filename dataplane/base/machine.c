// SPDX-License-Identifier: BSD-3-Clause
// The machine, through hwloc.
#include "dataplane/base/machine.h"

#include <ctype.h>
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include <hwloc.h>
#include <rte_lcore.h>

#include "dataplane/base/cgroup.h"
#include "dataplane/base/memory.h"

static int ancestor_index(hwloc_topology_t topology, hwloc_obj_t unit, hwloc_obj_type_t type,
			  int otherwise)
{
	const struct hwloc_obj *ancestor = hwloc_get_ancestor_obj_by_type(topology, type, unit);
	return ancestor ? (int)ancestor->logical_index : otherwise;
}

bool machine_load(struct machine *machine, const char *synthetic)
{
	cpu_set_t allowed;
	return sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
	       machine_load_cpus(machine, &allowed, synthetic);
}

bool machine_load_cpus(struct machine *machine, const cpu_set_t *allowed, const char *synthetic)
{
	hwloc_topology_t topology;
	if (hwloc_topology_init(&topology))
		return false;
	// Probing with CPUID would visit every CPU, and sysfs has all that is needed.
	hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
	const bool loaded = !(synthetic && hwloc_topology_set_synthetic(topology, synthetic)) &&
			    !hwloc_topology_load(topology);

	for (hwloc_obj_t unit = NULL;
	     loaded && (unit = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, unit));) {
		if (unit->os_index >= CPU_SETSIZE ||
		    (!synthetic && !CPU_ISSET(unit->os_index, allowed)))
			continue;
		const int package = ancestor_index(topology, unit, HWLOC_OBJ_PACKAGE, 0);
		GALE_APPEND(
			machine->cpus, machine->count,
			(struct cpu){
				.id = (int)unit->os_index,
				.core = ancestor_index(topology, unit, HWLOC_OBJ_CORE,
						       (int)unit->logical_index),
				.cache = ancestor_index(topology, unit, HWLOC_OBJ_L3CACHE, package),
				.numa_node = hwloc_bitmap_first(unit->nodeset),
			});
	}
	hwloc_topology_destroy(topology);
	machine->quota = synthetic ? 0 : cgroup_cpu_quota();
	return machine->count > 0;
}

void machine_free(struct machine *machine)
{
	free(machine->cpus);
}

const struct cpu *machine_cpu(const struct machine *machine, int id)
{
	for (unsigned i = 0; i < machine->count; i++)
		if (machine->cpus[i].id == id)
			return &machine->cpus[i];
	return NULL;
}

size_t machine_memory(void)
{
	size_t least = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	struct rlimit address_space;
	if (getrlimit(RLIMIT_AS, &address_space) == 0)
		least = MIN(least, address_space.rlim_cur);
	const double limit = cgroup_memory_limit();
	return limit && limit < (double)least ? (size_t)limit : least;
}

static bool read_cpu(const char **text, long *cpu)
{
	char *end;
	*text += strspn(*text, " ");
	if (!isdigit((uint8_t) * *text))
		return false;
	*cpu = strtol(*text, &end, 10);
	*text = end + strspn(end, " ");
	return *cpu < CPU_SETSIZE;
}

bool cpu_list_parse(const char *text, int **cpus, unsigned *count)
{
	do {
		long first, last;
		if (!read_cpu(&text, &first))
			return false;
		last = first;
		if (*text == '-' && (text++, !read_cpu(&text, &last)))
			return false;
		if (last < first || *count + (last - first) >= MAX_CPU_LIST)
			return false;
		while (first <= last)
			GALE_APPEND(*cpus, *count, (int)first++);
	} while (*text++ == ',');
	return text[-1] == '\0';
}

bool eal_is_up(void)
{
	return rte_lcore_count() > 0;
}
