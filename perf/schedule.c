// SPDX-License-Identifier: BSD-3-Clause
// Times the scheduler on a simulated cluster, and prints the seconds of a first assignment and of
// one after a machine is lost. Usage: schedule MACHINES TASKS
#include <stdlib.h>

#include "control/cluster/schedule.h"

enum { COMPONENTS = 100, SITES = 10 };

static json_t *simulate_machines(long count)
{
	json_t *machines = json_object();
	for (long i = 0; i < count; i++) {
		char name[32];
		snprintf(name, sizeof(name), "machine-%ld", i);
		json_object_set_new(machines, name,
				    json_pack("{s[iiii] s[ss] s[o]}", "cpus", 0, 1, 2, 3, "ports",
					      "lo", "eth0", "labels",
					      json_sprintf("site-%ld", i % SITES)));
	}
	return machines;
}

// Chains of ten, each from a spout at one site with a first stage beside it.
static json_t *simulate_plan(long tasks)
{
	json_t *components = json_array();
	for (int i = 0; i < COMPONENTS; i++) {
		json_t *component = i % 10 == 0
					    ? json_pack("{s[s] s[o]}", "ports", "eth0", "labels",
							json_sprintf("site-%d", i / 10))
					    : json_pack("{s[i]}", "inputs", i - 1);
		if (i % 10 == 1)
			json_object_set(component, "beside", json_object_get(component, "inputs"));
		json_object_set_new(component, "tasks", json_integer(tasks / COMPONENTS));
		json_array_append_new(components, component);
	}
	return json_pack("{si so}", "cores", 2, "components", components);
}

static json_t *timed(const json_t *machines, const json_t *plan, unsigned workers,
		     const json_t *previous)
{
	char *error = NULL;
	const int64_t began = boot_clock();
	json_t *assignment = schedule(machines, plan, workers, previous, &error);
	if (assignment == NULL) {
		fprintf(stderr, "schedule: %s\n", error);
		exit(EXIT_FAILURE);
	}
	printf("%.6f\n", (double)(boot_clock() - began) / GALE_SECOND);
	return assignment;
}

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "Usage: schedule MACHINES TASKS\n");
		return 2;
	}
	const long count = strtol(argv[1], NULL, 10);
	json_t *machines = simulate_machines(count),
	       *plan = simulate_plan(strtol(argv[2], NULL, 10));
	json_t *first = timed(machines, plan, count, NULL);
	json_object_del(machines, "machine-0");
	json_t *second = timed(machines, plan, count, first);
	json_decref(json_pack("[oooo]", machines, plan, first, second));
	return 0;
}
