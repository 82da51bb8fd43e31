// SPDX-License-Identifier: BSD-3-Clause
// A plan as text, and as a placement file.
#include "control/placement/plan.h"

#include "dataplane/base/memory.h"

void plan_free(struct plan *plan)
{
	free(plan->tasks);
	*plan = (struct plan){ 0 };
}

static void print_cpus(const cpu_set_t *cpus, FILE *file)
{
	const char *separator = "";
	for (int first = 0, last; first < CPU_SETSIZE; first = last + 1) {
		last = first;
		if (!CPU_ISSET(first, cpus))
			continue;
		while (CPU_ISSET(last + 1, cpus))
			last++;
		fprintf(file, "%s%d", separator, first);
		if (last > first)
			fprintf(file, "-%d", last);
		separator = ",";
	}
}

void plan_print(const gale_topology *topology, const struct plan *plan, FILE *file)
{
	int widest = 0;
	for (uint32_t id = 0; id < plan->task_limit; id++) {
		const struct placed *task = &plan->tasks[id];
		const int width = task->component ? snprintf(NULL, 0, "%s:%u",
							     task->component->name, task->index)
						  : 0;
		widest = width > widest ? width : widest;
	}

	for (unsigned lcore = 0; lcore < topology->cpu_count; lcore++) {
		const struct cpu *cpu = machine_cpu(&topology->machine, topology->cpus[lcore]);
		bool used = false;
		for (const struct placed *task = plan->tasks; task < plan->tasks + plan->task_limit;
		     task++) {
			if (!task->component || task->lcore != lcore)
				continue;
			if (!used)
				fprintf(file, "CPU %d (core %d, cache %d, NUMA node %d)\n", cpu->id,
					cpu->core, cpu->cache, cpu->numa_node);
			used = true;
			const int width =
				fprintf(file, "  %s:%u", task->component->name, task->index);
			fprintf(file, "%*s%s\n", widest + 4 - width, "", task->reason);
		}
	}
	fputs("I/O threads: CPU ", file);
	print_cpus(&plan->io_cpus, file);
	fputc('\n', file);
	if (topology->machine.quota)
		fprintf(file, "The cgroup's quota is the time of %g CPUs.\n",
			topology->machine.quota);
}

json_t *plan_placement(const gale_topology *topology, const struct plan *plan)
{
	json_t *placement = json_object();
	for (const struct placed *task = plan->tasks; task < plan->tasks + plan->task_limit;
	     task++) {
		if (!task->component)
			continue;
		if (!json_object_get(placement, task->component->name))
			json_object_set_new(placement, task->component->name, json_array());
		json_array_append_new(json_object_get(placement, task->component->name),
				      json_integer(topology->cpus[task->lcore]));
	}
	return placement;
}

bool placement_write(json_t *placement, FILE *file)
{
	json_auto_t *whole =
		json_pack("{s:i, s:O}", "version", PLACEMENT_VERSION, "placement", placement);
	return json_dumpf(whole, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
}

bool plan_save(const gale_topology *topology, const struct plan *plan, FILE *file)
{
	json_auto_t *placement = plan_placement(topology, plan);
	return placement_write(placement, file);
}
