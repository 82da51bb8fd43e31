// SPDX-License-Identifier: BSD-3-Clause
// Takes random steps, and undoes those that make the score worse ever more strictly.
#include "control/pinning/anneal.h"

#include <math.h>

enum {
	STEPS_PER_TASK = 400,
	MOST_TERMS =
		1 << 24, // that the scores of one search add up; it limits a large topology's steps
};

// The tasks that a search may move.
struct anneal_tasks {
	uint32_t *ids;
	unsigned count;
};

// After a rebalance, or in a cluster, some ids have no task.
static struct anneal_tasks list_tasks(const struct plan *plan, const bool *movable)
{
	struct anneal_tasks tasks = { 0 };
	for (uint32_t id = 1; id < plan->task_limit; id++)
		if (plan->tasks[id].component && (!movable || movable[id]))
			GALE_APPEND(tasks.ids, tasks.count, id);
	return tasks;
}

// A step of annealing gives new lcores to two tasks, which may be the same task.
struct anneal_step {
	struct placed *tasks[2];
	unsigned lcores[2];
};

// Moves the two ends of an edge to one lcore, swaps two tasks, or moves one task.
static struct anneal_step random_step(const struct anneal_settings *settings,
				      const struct workload *workload, const struct plan *plan,
				      struct anneal_tasks tasks)
{
	unsigned short *random = settings->random;
	struct placed *task = &plan->tasks[tasks.ids[nrand48(random) % tasks.count]];
	struct placed *other = &plan->tasks[tasks.ids[nrand48(random) % tasks.count]];
	const unsigned lcore = nrand48(random) % workload->model->cpu_count,
		       kind = nrand48(random) % 3;
	if (kind == 0 && workload->edge_count) {
		const struct workload_edge *edge =
			&workload->edges[nrand48(random) % workload->edge_count];
		if (!settings->movable ||
		    (settings->movable[edge->from] && settings->movable[edge->to]))
			return (struct anneal_step){ { &plan->tasks[edge->from],
						       &plan->tasks[edge->to] },
						     { lcore, lcore } };
	}
	if (kind == 1)
		return (struct anneal_step){ { task, other }, { other->lcore, task->lcore } };
	return (struct anneal_step){ { task, task }, { lcore, lcore } };
}

// Returns the step that undoes this one.
static struct anneal_step take_step(struct anneal_step step)
{
	const struct anneal_step back = { { step.tasks[0], step.tasks[1] },
					  { step.tasks[0]->lcore, step.tasks[1]->lcore } };
	step.tasks[0]->lcore = step.lcores[0];
	step.tasks[1]->lcore = step.lcores[1];
	return back;
}

void anneal_plan(const struct workload *workload, struct plan *plan,
		 struct anneal_settings settings)
{
	double score = settings.visit(settings.context, plan, workload_score(workload, plan));
	const struct anneal_tasks tasks = list_tasks(plan, settings.movable);
	const unsigned terms = plan->task_limit + workload->edge_count + workload->model->cpu_count;
	const unsigned steps = MIN(STEPS_PER_TASK * tasks.count, MOST_TERMS / terms);
	for (unsigned left = steps; left; left--) {
		const struct anneal_step back =
			take_step(random_step(&settings, workload, plan, tasks));
		const double new_score =
			settings.visit(settings.context, plan, workload_score(workload, plan));
		const double temperature = settings.temperature * pow((double)left / steps, 4);
		if (erand48(settings.random) < exp((1 - new_score / score) / temperature))
			score = new_score;
		else
			take_step(back);
	}
	free(tasks.ids);
}
