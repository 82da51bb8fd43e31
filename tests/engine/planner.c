// SPDX-License-Identifier: BSD-3-Clause
// The planner, on machines that hwloc makes up.
#include "tests/engine/checks.h"

#define TWO_SOCKETS "pack:2 numa:1 l3:4 core:8 pu:2"

struct planned {
	gale_topology *topology;
	gale_node *spout, *bolt;
	struct plan plan;
};

static struct feed feed;
static struct probe probe;

static struct planned describe(const char *machine, const char *spouts, const char *bolts)
{
	struct planned planned = { .topology = gale_topology_new("plan") };
	cr_assert(machine_load(&planned.topology->machine, machine));
	planned.spout = add_feed(planned.topology, "feed", &feed);
	planned.bolt = add_probe(planned.topology, "bolt", &probe, "feed");
	gale_set(planned.spout, "parallelism", spouts);
	gale_set(planned.bolt, "parallelism", bolts);
	return planned;
}

static void plan(struct planned *planned)
{
	cr_assert(gale_check(planned->topology) &&
			  plan_make(planned->topology, NULL, &planned->plan),
		  "%s", gale_error(planned->topology));
}

static const struct cpu *cpu_of(const struct planned *planned, uint32_t id)
{
	const gale_topology *topology = planned->topology;
	return machine_cpu(&topology->machine, topology->cpus[planned->plan.tasks[id].lcore]);
}

static void forget(struct planned *planned)
{
	plan_free(&planned->plan);
	gale_topology_free(planned->topology);
}

Test(planner, pipelines_get_whole_cores_and_the_acker_its_own)
{
	feed.tracked = true;
	struct planned planned = describe(TWO_SOCKETS, "63", "63");
	plan(&planned);
	cr_assert(planned.topology->machine.count == 128 && planned.topology->cpu_count == 64);

	unsigned tasks_on_core[64] = { 0 };
	for (uint32_t id = 1; id <= 127; id++) {
		tasks_on_core[cpu_of(&planned, id)->core]++;
		cr_assert(!CPU_ISSET(cpu_of(&planned, id)->id, &planned.plan.io_cpus));
	}
	for (uint32_t spout = 1; spout <= 63; spout++)
		cr_assert(cpu_of(&planned, spout) == cpu_of(&planned, spout + 63) &&
			  tasks_on_core[cpu_of(&planned, spout)->core] == 2);
	cr_assert_eq(tasks_on_core[cpu_of(&planned, 127)->core], 1);
	forget(&planned);
}

Test(planner, a_spout_goes_to_its_devices_node_and_bolts_stay_near)
{
	struct planned planned = describe(TWO_SOCKETS, "1", "20");
	planned.spout->numa_node = 1;
	plan(&planned);
	unsigned sharing_cache = 0;
	for (uint32_t id = 1; id <= 21; id++) {
		cr_assert_eq(cpu_of(&planned, id)->numa_node, 1);
		sharing_cache +=
			id > 1 && cpu_of(&planned, id)->cache == cpu_of(&planned, 1)->cache;
	}
	cr_assert_eq(sharing_cache, 8);
	forget(&planned);
}

Test(planner, siblings_are_used_last)
{
	struct planned planned = describe("pack:1 l3:1 core:4 pu:2", "4", "1");
	gale_configure(planned.topology, "cores", "0-7");
	plan(&planned);
	unsigned cores = 0;
	for (uint32_t id = 1; id <= 4; id++)
		cores |= 1 << cpu_of(&planned, id)->core;
	cr_assert_eq(cores, 0xf);
	forget(&planned);
}

Test(planner, a_saved_placement_overrides_pins_and_parallelism)
{
	struct planned first = describe("pack:1 core:4 pu:1", "1", "3");
	gale_set(first.bolt, "pin", "3,1-2");
	plan(&first);
	char path[] = "/tmp/gale-placement-XXXXXX";
	FILE *file = fdopen(mkstemp(path), "w");
	cr_assert(plan_save(first.topology, &first.plan, file) && fclose(file) == 0);
	forget(&first);

	struct planned second = describe("pack:1 core:4 pu:1", "1", "1");
	gale_set(second.bolt, "pin", "0");
	gale_configure(second.topology, "placement", path);
	plan(&second);
	unlink(path);
	cr_assert(cpu_of(&second, 2)->id == 3 && cpu_of(&second, 3)->id == 1 &&
		  cpu_of(&second, 4)->id == 2);
	forget(&second);
}
