// SPDX-License-Identifier: BSD-3-Clause
// A trial slows the run if it fails. So there is none unless one lcore could win, and the time
// between trials doubles.
#include "control/pinning/one_core.h"

#include <sys/param.h>

#include "control/pinning/proposal.h"

#define LEAST_GAIN 1.05
#define FIRST_INTERVAL (10 * GALE_SECOND)
#define LONGEST_INTERVAL (160 * GALE_SECOND)
// An lcore that is less busy than this waits for input, and no placement would bring it sooner.
#define LEAST_LOAD 0.7
#define SLOWED 0.7 // of the plan's rate at the last trial

// The most that a small row has been seen to cost by crossing between distant cores.
enum { CROSSING_NS = 20 };
// The least that one lcore needs to emit, group and execute a row.
enum { ROW_NS = 2 };

// The first trial waits for fewer samples than later ones, since a short run gains only from what
// is left of it.
enum { FIRST_SAMPLES = 2 };
enum { MOST_SLOW_SAMPLES = 2 };

// Live input is left alone, since a trial could fall behind it.
static bool is_left_to_gale(const gale_worker *worker)
{
	const gale_topology *topology = worker->topology;
	const struct settings *settings = &topology->settings;
	bool left = topology->cpu_count > 1 && !settings->cores && !settings->lcores &&
		    !settings->width && !topology->placement && !worker->engine.share.worker_of;
	for (unsigned i = 0; i < topology->graph.component_count; i++) {
		const struct component *component = topology->graph.components[i];
		left &= !component->live && !node_of(component)->pin_count;
	}
	return left;
}

// The rows of a sample that go from one lcore to another if the tasks are placed by the plan.
static double count_crossings(struct monitor *monitor, const struct live_sample *sample,
			      const struct plan *plan)
{
	double rows = 0;
	pthread_mutex_lock(&monitor->engine->shape_lock);
	// After a rebalance the ids mean other tasks, and the experiment's next tick will say so.
	for (uint32_t id = 1, edge = 0; !monitor->engine->rebalances && id < plan->task_limit;
	     id++) {
		const gale_task *task = monitor->tasks[id].task;
		for (unsigned i = 0; task && i < task->output_count; i++, edge++)
			if (plan->tasks[task->outputs[i]->consumer->id].lcore !=
			    plan->tasks[id].lcore)
				rows += sample->sent[edge];
	}
	pthread_mutex_unlock(&monitor->engine->shape_lock);
	return rows;
}

static double spout_rate(const struct live_sample *sample)
{
	return sample->tuples / sample->ns;
}

// One lcore can win only if the work that it takes over is less than the crossings may have cost,
// and if it could handle as many rows as all lcores now do.
static void consider_trial(struct one_core *choice, struct monitor *monitor)
{
	const struct live_sample *sample = experiment_newest(choice->experiment);
	const struct plan *spread = experiment_original(choice->experiment);
	unsigned busiest = 0;
	double busy_ns = 0;
	for (unsigned i = 0; i < sample->lcore_count; i++) {
		busy_ns += sample->lcores[i].busy_ns;
		if (sample->lcores[i].busy_ns > sample->lcores[busiest].busy_ns)
			busiest = i;
	}
	if (live_sample_load(sample, busiest) < LEAST_LOAD)
		return;
	if (choice->gathered) {
		experiment_try_plan(choice->experiment, spread);
		return;
	}
	const double crossings = count_crossings(monitor, sample, spread);
	if (busy_ns - sample->lcores[busiest].busy_ns < CROSSING_NS * crossings &&
	    ROW_NS * crossings < sample->ns) {
		choice->spread_rate = spout_rate(sample);
		struct plan together = plan_copy(spread);
		for (uint32_t id = 1; id < together.task_limit; id++)
			together.tasks[id].lcore = busiest;
		experiment_try_plan(choice->experiment, &together);
		plan_free(&together);
	}
}

// Whether the last trial's result is out of date. Heavier work cannot make the plan faster than it
// was, so one lcore is right for as long as it beats that rate. The plan itself slows down when a
// hypervisor moves its CPUs apart.
static bool has_slowed(const struct one_core *choice)
{
	const double least = choice->spread_rate * (choice->gathered ? 1 : SLOWED);
	return choice->next_trial && spout_rate(experiment_newest(choice->experiment)) < least;
}

static void take_sample(struct one_core *choice, struct monitor *monitor)
{
	struct experiment *experiment = choice->experiment;
	choice->slow_samples = has_slowed(choice) ? choice->slow_samples + 1 : 0;
	if (choice->slow_samples > MOST_SLOW_SAMPLES) {
		// It starts afresh, since a trial now would be compared with samples from before.
		experiment_undo_all(experiment);
		choice->gathered = false;
		choice->next_trial = 0;
	} else if (choice->next_trial
			   ? experiment_is_ready(experiment) && gale_clock() >= choice->next_trial
			   : experiment_sample_count(experiment) >= FIRST_SAMPLES) {
		consider_trial(choice, monitor);
	}
}

static void forget(struct one_core *choice)
{
	experiment_free(choice->experiment);
	*choice = (struct one_core){ .retired = true };
}

void one_core_retire(struct one_core *choice)
{
	if (choice->experiment)
		experiment_undo_all(choice->experiment);
	forget(choice);
}

// Whether the user has moved a task or rebalanced a bolt before the experiment began.
static bool follows_plan(gale_worker *worker)
{
	pthread_mutex_lock(&worker->engine.shape_lock);
	const bool follows = !worker->engine.rebalances;
	pthread_mutex_unlock(&worker->engine.shape_lock);
	pthread_mutex_lock(&worker->change_lock);
	const bool moved = worker->destination != NULL;
	pthread_mutex_unlock(&worker->change_lock);
	return follows && !moved;
}

void one_core_tick(struct one_core *choice, struct monitor *monitor)
{
	if (choice->retired)
		return;
	if (!choice->experiment) {
		choice->retired =
			!is_left_to_gale(monitor->worker) || !follows_plan(monitor->worker);
		if (choice->retired)
			return;
		choice->experiment = experiment_new(
			monitor, (struct experiment_settings){ GOAL_THROUGHPUT, 1, LEAST_GAIN });
	}
	GALE_AUTO_BUFFER gale_buffer unused = { 0 };
	const enum experiment_event event = experiment_tick(choice->experiment, &unused);
	const struct engine *engine = monitor->engine;
	if (event == EXPERIMENT_DISTURBED) {
		if (atomic_load(&engine->stopping) || atomic_load(&engine->halted))
			forget(choice);
		else
			one_core_retire(choice);
	} else if (event == EXPERIMENT_SAMPLED) {
		take_sample(choice, monitor);
	} else if (event != EXPERIMENT_WAITING) {
		choice->gathered ^= event == EXPERIMENT_KEPT;
		choice->interval = MIN(MAX(2 * choice->interval, FIRST_INTERVAL), LONGEST_INTERVAL);
		choice->next_trial = gale_clock() + choice->interval;
	}
}
