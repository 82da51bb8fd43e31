// SPDX-License-Identifier: BSD-3-Clause
// The planner, on machines that hwloc makes up.
#include <gale/buffer.h>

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

// The CPUs that a rebalance gives to `count` tasks of the bolt, such as "0 2 4".
static void expect_rebalance(struct planned *planned, unsigned count, const char *expected)
{
	unsigned lcores[count];
	cr_assert(plan_rebalance(planned->topology, &planned->plan, &planned->bolt->component,
				 count, lcores));
	gale_buffer cpus = { 0 };
	for (unsigned i = 0; i < count; i++)
		gale_buffer_printf(&cpus, "%s%d", i ? " " : "", planned->topology->cpus[lcores[i]]);
	cr_expect_str_eq(gale_buffer_string(&cpus), expected);
	gale_buffer_free(&cpus);
}

Test(planner, a_rebalance_keeps_off_the_ackers_lcore_wherever_that_is)
{
	feed.tracked = true;
	struct planned planned = describe("pack:1 core:4 pu:1", "1", "1");
	plan(&planned);
	cr_assert_eq(cpu_of(&planned, 3)->id, 1);
	expect_rebalance(&planned, 4, "0 2 3 0");
	planned.plan.tasks[3].lcore = 2; // as after `gale pin`
	expect_rebalance(&planned, 4, "0 1 3 0");
	forget(&planned);
}

Test(planner, on_few_lcores_each_spout_task_has_an_acker_beside_it_unless_told_otherwise)
{
	static const struct {
		const char *machine, *spouts, *setting, *value;
		unsigned ackers;
	} cases[] = {
		{ "pack:1 core:2 pu:1", "2", .ackers = 2 },
		{ "pack:1 core:3 pu:1", "3", .ackers = 3 },
		{ "pack:1 core:2 pu:1", "5", .ackers = 2 },
		{ "pack:1 core:2 pu:1", "1", .ackers = 1 },
		{ "pack:1 core:4 pu:1", "3", .ackers = 1 },
		{ "pack:1 core:2 pu:1", "2", "ackers", "1", 1 },
		{ "pack:1 core:2 pu:1", "2", "pin_ackers", "1", 1 },
		{ "pack:1 core:2 pu:1", "2", "workers", "1", 1 },
	};
	feed.tracked = true;
	for (size_t i = 0; i < GALE_COUNT(cases); i++) {
		struct planned planned = describe(cases[i].machine, cases[i].spouts, "1");
		if (cases[i].setting)
			gale_configure(planned.topology, cases[i].setting, cases[i].value);
		plan(&planned);
		const gale_task_range ackers = planned.topology->graph.acker->tasks;
		cr_expect_eq(ackers.count, cases[i].ackers, "case %zu", i);
		for (unsigned a = 0; ackers.count > 1 && a < ackers.count; a++)
			cr_expect_eq(cpu_of(&planned, ackers.first + a), cpu_of(&planned, 1 + a));
		forget(&planned);
	}
}

Test(planner, on_two_lcores_a_rebalance_avoids_only_a_pinned_acker)
{
	feed.tracked = true;
	for (int pinned = 0; pinned <= 1; pinned++) {
		struct planned planned = describe("pack:1 core:2 pu:1", "1", "1");
		if (pinned)
			gale_configure(planned.topology, "pin_ackers", "1");
		plan(&planned);
		expect_rebalance(&planned, 2, pinned ? "0 0" : "0 1");
		forget(&planned);
	}
}

Test(planner, a_rebalance_takes_whole_cores_near_the_source_first)
{
	struct planned planned = describe("pack:2 numa:1 l3:1 core:2 pu:2", "1", "1");
	gale_configure(planned.topology, "cores", "0-7");
	planned.spout->numa_node = 1;
	plan(&planned);
	expect_rebalance(&planned, 6, "4 6 0 2 5 7");
	forget(&planned);
}

Test(planner, a_rebalance_follows_pins)
{
	struct planned planned = describe("pack:1 core:4 pu:1", "1", "1");
	gale_set(planned.bolt, "pin", "3,2,9");
	plan(&planned);
	expect_rebalance(&planned, 2, "3 2");
	unsigned lcores[3];
	cr_assert_not(plan_rebalance(planned.topology, &planned.plan, &planned.bolt->component, 3,
				     lcores));
	cr_assert_null(gale_error(planned.topology));
	forget(&planned);
}

Test(planner, a_rebalance_spreads_the_tasks_that_a_placement_file_does_not_name)
{
	struct planned planned = describe("pack:1 core:4 pu:1", "1", "1");
	planned.topology->placement = json_pack("{s[i]}", "bolt", 2);
	plan(&planned);
	expect_rebalance(&planned, 4, "2 0 1 3");
	forget(&planned);
}

Test(planner, measured_work_counts_for_more_than_the_number_of_tasks)
{
	struct planned planned = describe("pack:1 core:2 pu:1", "1", "1");
	add_feed(planned.topology, "second", &feed);
	add_feed(planned.topology, "third", &feed);
	gale_set(add_feed(planned.topology, "fourth", &feed), "pin", "1");
	cr_assert(gale_check(planned.topology));
	plan_make_measured(planned.topology, (double[]){ 0, 1, 1, 100, 1, 1 }, &planned.plan);
	for (uint32_t id = 1; id <= 5; id++)
		cr_expect_eq(cpu_of(&planned, id)->id, id == 3, "task %u", id);
	forget(&planned);
}

static bool migrate_nothing(gale_task *task)
{
	return task != NULL;
}

Test(planner, a_running_bolt_is_rebalanced_around_the_acker)
{
	feed = (struct feed){ .count = 100, .tracked = true, .stays = true };
	gale_type movable = probe_type;
	movable.migrate = migrate_nothing;
	gale_topology *topology = topology_on(4);
	add_feed(topology, "feed", &feed);
	gale_node *bolt = gale_add(topology, "bolt", &movable);
	gale_set_argument(bolt, &probe);
	GALE_FROM(bolt, "feed");
	gale_worker *worker = start(topology);
	expect_success(worker_rebalance(worker, "bolt", 6));

	const struct lcore *lcores = worker->engine.lcores;
	const struct lcore *ackers = task_lcore(task_named(worker, "__acker"));
	unsigned tasks[4] = { 0 };
	for (unsigned i = 0; i < 6; i++)
		tasks[task_lcore(component_task(&worker->engine, &bolt->component, i)) - lcores]++;
	for (unsigned i = 0; i < 4; i++)
		cr_expect_eq(tasks[i], &lcores[i] == ackers ? 0 : 2, "lcore %u", i);
	expect_clean_stop(topology, worker);
}

// A pipeline with as many tasks as the defaults give it.
static struct planned describe_replicated(const char *machine, const char *input)
{
	struct planned planned = { .topology = gale_topology_new("plan") };
	cr_assert(machine_load(&planned.topology->machine, machine));
	planned.spout = gale_add_named(planned.topology, "lines", "lines");
	gale_set(planned.spout, "input", input);
	planned.bolt = gale_add_named(planned.topology, "split", "split");
	GALE_FROM(planned.bolt, "lines");
	return planned;
}

static void expect_width(struct planned *planned, unsigned tasks, unsigned lcores)
{
	plan(planned);
	cr_expect_eq(planned->spout->component.tasks.count, tasks);
	cr_expect_eq(planned->topology->cpu_count, lcores);
	forget(planned);
}

Test(planner, a_small_machine_leaves_a_cpu_to_other_threads_unless_it_has_two)
{
	struct planned planned = describe_replicated("pack:1 core:4 pu:1", "/dev/zero");
	gale_set(gale_add_named(planned.topology, "second", "lines"), "input", "/dev/zero");
	plan(&planned);
	cr_expect_eq(planned.spout->component.tasks.count, 3);
	cr_expect(CPU_COUNT(&planned.plan.io_cpus) == 1 && CPU_ISSET(3, &planned.plan.io_cpus));
	forget(&planned);

	planned = describe_replicated("pack:1 core:4 pu:1", "/dev/zero");
	gale_configure(planned.topology, "cores", "0-3");
	expect_width(&planned, 4, 4);
	planned = describe_replicated("pack:1 core:2 pu:1", "/dev/zero");
	expect_width(&planned, 2, 2);
}

Test(planner, small_files_and_small_budgets_get_few_tasks)
{
	char path[] = "/tmp/gale-lines-XXXXXX";
	const int fd = mkstemp(path);
	struct planned planned = describe_replicated(TWO_SOCKETS, path);
	expect_width(&planned, 2, 64);

	cr_assert(ftruncate(fd, 18 << 20) == 0);
	planned = describe_replicated(TWO_SOCKETS, path);
	expect_width(&planned, 5, 64);
	planned = describe_replicated(TWO_SOCKETS, path);
	gale_set(planned.spout, "loop", "100");
	gale_configure(planned.topology, "memory", "1G");
	expect_width(&planned, 64, 64);
	planned = describe_replicated(TWO_SOCKETS, "/dev/zero");
	gale_configure(planned.topology, "memory", "32M");
	expect_width(&planned, 7, 64);
	close(fd);
	unlink(path);
}

Test(planner, a_quota_keeps_the_lcores_that_are_pinned_to_or_near_the_device)
{
	struct planned planned = describe_replicated(TWO_SOCKETS, "/dev/zero");
	planned.topology->machine.quota = 6;
	planned.spout->numa_node = 1;
	gale_set(planned.bolt, "pin", "10");
	plan(&planned);
	cr_assert_eq(planned.topology->cpu_count, 5);
	cr_expect_eq(planned.spout->component.tasks.count, 5);
	cr_expect_eq(planned.topology->cpus[0], 10);
	for (unsigned i = 1; i < 5; i++)
		cr_expect_geq(planned.topology->cpus[i], 64);
	forget(&planned);
}

// While the sinks are on several CPUs, the spout is slow, as if crossings were very dear.
// together_is_slow turns that around.
static atomic_int sink_cpus[2];
static atomic_bool sinks_are_heavy, together_is_slow;

static void keep_busy(int64_t ns)
{
	for (const int64_t start = gale_clock(); gale_clock() - start < ns;)
		;
}

static gale_step next_slowly_if_apart(gale_task *task)
{
	const bool apart = sink_cpus[0] != sink_cpus[1];
	keep_busy((apart != together_is_slow ? 100 : 10) * GALE_MICROSECOND);
	return feed_type.next(task);
}

static unsigned note_cpu(gale_task *task, const void *rows, unsigned count)
{
	(void)rows;
	sink_cpus[gale_task_index(task)] = gale_task_cpu(task);
	if (sinks_are_heavy)
		keep_busy(count * 20 * GALE_MICROSECOND);
	return count;
}

static bool sinks_stay_together(void)
{
	for (const int64_t start = gale_clock(); gale_clock() - start < GALE_SECOND; usleep(1000))
		if (sink_cpus[0] != sink_cpus[1])
			return false;
	return true;
}

static gale_topology *topology_faster_on_one_lcore(void)
{
	if (nth_cpu(0) == nth_cpu(1) || SANITIZED)
		cr_skip_test("it needs two CPUs, and bolts that are quick");
	sink_cpus[0] = -1;
	sink_cpus[1] = -2;
	gale_topology *topology = gale_topology_new("choice");
	static struct feed endless = { .count = UINT64_MAX };
	static gale_type spout, sink_type;
	spout = feed_type;
	spout.next = next_slowly_if_apart;
	gale_set_argument(gale_add(topology, "feed", &spout), &endless);
	sink_type = (gale_type){ "sink", .input = feed_type.output, .execute = note_cpu };
	gale_node *sink = gale_add(topology, "sink", &sink_type);
	gale_set(sink, "parallelism", "2");
	GALE_FROM(sink, "feed", .grouping = "shuffle");
	return topology;
}

Test(planner, a_run_leaves_its_one_lcore_as_soon_as_the_work_gets_heavy)
{
	gale_topology *topology = topology_faster_on_one_lcore();
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(sinks_stay_together()));
	const int64_t began = gale_clock();
	sinks_are_heavy = true;
	cr_assert(EVENTUALLY(sink_cpus[0] != sink_cpus[1]));
	cr_assert_lt(gale_clock() - began, 5 * GALE_SECOND, "it waited for its next trial");
	sinks_are_heavy = false;
	expect_clean_stop(topology, worker);
}

Test(planner, a_run_that_slows_down_on_its_lcores_does_not_wait_to_try_one_again)
{
	together_is_slow = true;
	gale_topology *topology = topology_faster_on_one_lcore();
	gale_worker *worker = start(topology);
	cr_assert(EVENTUALLY(sink_cpus[0] >= 0 && sink_cpus[0] == sink_cpus[1]));
	cr_assert(EVENTUALLY(sink_cpus[0] != sink_cpus[1]));
	const int64_t began = gale_clock();
	together_is_slow = false;
	cr_assert(EVENTUALLY(sink_cpus[0] == sink_cpus[1]));
	cr_assert_lt(gale_clock() - began, 8 * GALE_SECOND, "it waited for its next trial");
	expect_clean_stop(topology, worker);
}

Test(planner, a_run_that_is_faster_on_one_lcore_moves_there_until_the_user_moves_a_task)
{
	gale_topology *topology = topology_faster_on_one_lcore();
	gale_worker *worker = start(topology);
	const int planned = gale_task_cpu(task_named(worker, "feed"));
	const gale_task *second = worker->engine.tasks[task_named(worker, "sink")->id + 1];
	const int other = gale_task_cpu(second);

	cr_assert(EVENTUALLY(sinks_stay_together()));
	cr_assert_eq(sink_cpus[0], planned);
	cr_assert_null(worker_move(worker, "feed:0", other));
	cr_assert(EVENTUALLY(sink_cpus[1] == other));
	cr_assert_eq(gale_task_cpu(task_named(worker, "feed")), other);
	expect_clean_stop(topology, worker);
}
