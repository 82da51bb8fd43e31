// SPDX-License-Identifier: BSD-3-Clause
// What live tuning proposes on a large machine that hwloc makes up, and how often auto-pin tries.
#include <criterion/criterion.h>

#include "control/pinning/auto_pin.h"
#include "control/pinning/proposal.h"

// Each lcore but the last two runs a chain of three tasks. Id 1 has no task, as after a rebalance.
enum { LCORES = 64, CHAINS = LCORES - 2, FIRST_TASK = 2, TASK_LIMIT = FIRST_TASK + 3 * CHAINS };

static gale_node node = { .numa_node = -1 };
static double work[TASK_LIMIT], taken[LCORES];
static struct placed tasks[TASK_LIMIT];

static void place_chains(void)
{
	for (uint32_t id = FIRST_TASK; id < TASK_LIMIT; id++) {
		tasks[id] = (struct placed){ &node.component, .lcore = (id - FIRST_TASK) / 3 };
		work[id] = 0.17;
	}
}

// Returns the number of moves, and checks that only tasks of the first `strained` lcores move.
static unsigned propose(unsigned strained, double *gain)
{
	struct machine machine = { 0 };
	cr_assert(machine_load(&machine, "pack:2 numa:1 l3:4 core:8 pu:1"));
	int cpus[LCORES];
	for (unsigned i = 0; i < LCORES; i++)
		cpus[i] = machine.cpus[i].id;
	const gale_topology topology = { .cpus = cpus, .cpu_count = LCORES };
	const struct workload_model model = { GOAL_THROUGHPUT, machine.cpus,           LCORES,
					      taken,           { 0, 15, 50, 90, 200 }, 0.002 };
	struct workload workload = { &model, &topology, work };
	for (uint32_t id = FIRST_TASK; id < TASK_LIMIT; id++)
		if ((id - FIRST_TASK) % 3)
			GALE_APPEND(workload.edges, workload.edge_count,
				    (struct workload_edge){ id - 1, id, 0.05 });
	const struct plan running = { tasks, TASK_LIMIT };
	struct plan plan =
		proposal_search(&(struct proposal_request){ .running = &running }, &workload, gain);
	unsigned moves = 0;
	for (uint32_t id = 1; id < TASK_LIMIT; id++) {
		const bool moved = plan.tasks[id].lcore != tasks[id].lcore;
		cr_expect(!moved || (id >= FIRST_TASK && tasks[id].lcore < strained), "task %u",
			  id);
		moves += moved;
	}
	plan_free(&plan);
	free(workload.edges);
	machine_free(&machine);
	return moves;
}

Test(pinning, a_balanced_run_has_nothing_to_gain, .init = place_chains)
{
	double gain;
	propose(LCORES, &gain);
	cr_assert_lt(gain, 1.01);
}

Test(pinning, two_overloaded_lcores_are_relieved_together, .init = place_chains)
{
	for (uint32_t id = FIRST_TASK; id < FIRST_TASK + 6; id++)
		work[id] = (id - FIRST_TASK) % 3 ? 0.49 : 0.01;
	double gain;
	cr_assert_leq(propose(2, &gain), 4);
	cr_assert_gt(gain, 1.6);
}

Test(pinning, tasks_leave_a_cpu_that_is_taken, .init = place_chains)
{
	taken[0] = 0.5;
	double gain;
	cr_assert_geq(propose(1, &gain), 2);
	cr_assert_gt(gain, 1.6);
}

Test(pinning, trials_that_follow_one_another_get_rarer)
{
	struct auto_pin pin = { 0 };
	unsigned trials = 0;
	int64_t now = 0;
	for (; now < 3600 * GALE_SECOND; now += GALE_SECOND) {
		if (auto_pin_may_try(&pin, now)) {
			auto_pin_note_trial(&pin, now, true);
			trials++;
		}
	}
	cr_assert_eq(trials, 12); // at 0, 5, 15, 35, 75, 155, 315 and 635 s, then every 600 s

	now += 3600 * GALE_SECOND;
	auto_pin_note_trial(&pin, now, false);
	cr_assert_not(auto_pin_may_try(&pin, now + 59 * GALE_SECOND));
	cr_assert(auto_pin_may_try(&pin, now + 60 * GALE_SECOND));
}
