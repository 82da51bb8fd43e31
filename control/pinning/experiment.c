// SPDX-License-Identifier: BSD-3-Clause
// The steps of a trial on a running topology, and the comparison of its samples.
#include "control/pinning/experiment.h"

#include <math.h>

#include "control/observe/bottleneck.h"
#include "control/pinning/proposal.h"

// After a move, rings fill or drain and caches warm up, so these ticks are not measured.
enum { SETTLING_TICKS = 2 };

#define KEEPING_UP 0.95 // of the earlier rate; a placement with less is not kept
#define FAR_BEHIND 0.7 // a trial ends at once after a sample with so little of it

struct experiment_samples {
	struct live_sample items[COMPARISON_ROUNDS]; // the oldest first
	unsigned count;
};

struct experiment {
	struct experiment_settings settings;
	struct live_sampler sampler;
	gale_worker *worker;
	unsigned rebalances; // of the engine at the start; after another, task ids mean other tasks
	int ticks; // of the current sample; negative while the run settles
	const char *disturbance; // why it cannot go on, or NULL

	struct plan original, running; // at the start, and outside a trial
	struct plan actual; // where this has put the tasks
	const gale_task **tasks; // by id, at the start
	struct plan *tried;
	unsigned tried_count;
	bool trying, improved;
	struct experiment_samples baseline, trial;
	struct tune_samples before, after; // see experiment_result
};

static void clear_samples(struct experiment_samples *samples)
{
	while (samples->count)
		live_sample_free(&samples->items[--samples->count]);
}

static void add_sample(struct experiment_samples *samples, struct live_sample sample)
{
	if (samples->count == COMPARISON_ROUNDS) {
		live_sample_free(samples->items);
		memmove(samples->items, samples->items + 1, --samples->count * sizeof(sample));
	}
	samples->items[samples->count++] = sample;
}

static struct live_sample sum_samples(const struct experiment_samples *samples)
{
	struct live_sample sum = { 0 };
	for (unsigned i = 0; i < samples->count; i++)
		live_sample_add(&sum, &samples->items[i], 1);
	return sum;
}

struct experiment *experiment_new(struct monitor *monitor, struct experiment_settings settings)
{
	struct engine *engine = monitor->engine;
	struct experiment *experiment = gale_alloc(1, sizeof(*experiment));
	experiment->settings = settings;
	experiment->sampler.monitor = monitor;
	experiment->worker = monitor->worker;
	experiment->ticks = -1;
	pthread_mutex_lock(&engine->shape_lock);
	experiment->rebalances = engine->rebalances;
	experiment->original = worker_plan(monitor->worker);
	experiment->tasks = gale_alloc(engine->task_limit, sizeof(gale_task *));
	memcpy(experiment->tasks, engine->tasks, engine->task_limit * sizeof(gale_task *));
	pthread_mutex_unlock(&engine->shape_lock);
	experiment->running = plan_copy(&experiment->original);
	experiment->actual = plan_copy(&experiment->original);
	return experiment;
}

void experiment_free(struct experiment *experiment)
{
	if (!experiment)
		return;
	live_sampler_free(&experiment->sampler);
	plan_free(&experiment->original);
	plan_free(&experiment->running);
	plan_free(&experiment->actual);
	while (experiment->tried_count)
		plan_free(&experiment->tried[--experiment->tried_count]);
	clear_samples(&experiment->baseline);
	clear_samples(&experiment->trial);
	json_decref(experiment->after.placement);
	free(experiment->tried);
	free(experiment->tasks);
	free(experiment);
}

static void remember(struct experiment *experiment, const struct plan *plan)
{
	GALE_APPEND(experiment->tried, experiment->tried_count, plan_copy(plan));
}

// Whether the task with this id is still the same one, and is where this has put it. `now` is from
// worker_plan, and shape_lock is held.
static bool is_undisturbed(const struct experiment *experiment, const struct plan *now, uint32_t id)
{
	return engine_task(&experiment->worker->engine, id) == experiment->tasks[id] &&
	       now->tasks[id].component == experiment->actual.tasks[id].component &&
	       !plans_differ_at(experiment->worker->topology, now, &experiment->actual, id);
}

// The caller holds shape_lock.
static const char *find_disturbance(const struct experiment *experiment)
{
	const struct engine *engine = &experiment->worker->engine;
	if (atomic_load(&engine->stopping) || atomic_load(&engine->halted))
		return "the run is ending";
	if (!atomic_load(&engine->active))
		return "the run is paused";
	if (engine->rebalances != experiment->rebalances ||
	    engine->task_limit != experiment->actual.task_limit)
		return "a bolt was rebalanced meanwhile";
	struct plan now = worker_plan(experiment->worker);
	bool moved = false;
	for (uint32_t id = 1; id < experiment->actual.task_limit; id++)
		moved |= (experiment->actual.tasks[id].component || now.tasks[id].component) &&
			 !is_undisturbed(experiment, &now, id);
	plan_free(&now);
	return moved ? "a task was moved meanwhile" : NULL;
}

// A move that times out still happens later, so it counts as made.
static void move_tasks(struct experiment *experiment, const struct plan *target)
{
	gale_worker *worker = experiment->worker;
	for (uint32_t id = 1; id < target->task_limit; id++) {
		const struct placed *task = &target->tasks[id];
		if (!plans_differ_at(worker->topology, target, &experiment->actual, id))
			continue;
		pthread_mutex_lock(&worker->engine.shape_lock);
		struct plan now = worker_plan(worker);
		const bool ours = is_undisturbed(experiment, &now, id);
		pthread_mutex_unlock(&worker->engine.shape_lock);
		plan_free(&now);
		if (!ours)
			continue;
		GALE_AUTO_FREE char *name =
			gale_sprintf("%s:%u", task->component->name, task->index);
		GALE_AUTO_FREE char *error =
			worker_move(worker, name, worker->topology->cpus[task->lcore]);
		experiment->actual.tasks[id].lcore = task->lcore;
		if (error) {
			experiment->disturbance = "a task could not be moved";
			break;
		}
	}
	experiment->ticks = -SETTLING_TICKS;
}

// The next trial gets a new baseline, since the input may have changed meanwhile.
static void undo_trial(struct experiment *experiment)
{
	move_tasks(experiment, &experiment->running);
	clear_samples(&experiment->baseline);
	clear_samples(&experiment->trial);
}

void experiment_undo_all(struct experiment *experiment)
{
	plan_free(&experiment->running);
	experiment->running = plan_copy(&experiment->original);
	undo_trial(experiment);
}

const struct plan *experiment_original(const struct experiment *experiment)
{
	return &experiment->original;
}

const struct live_sample *experiment_newest(const struct experiment *experiment)
{
	return &experiment->baseline.items[experiment->baseline.count - 1];
}

bool experiment_is_ready(const struct experiment *experiment)
{
	return !experiment->trying && experiment->baseline.count == COMPARISON_ROUNDS;
}

unsigned experiment_sample_count(const struct experiment *experiment)
{
	return experiment->baseline.count;
}

bool experiment_is_trying(const struct experiment *experiment)
{
	return experiment->trying;
}

// The rate of a sample, in the spouts' tuples a second. After a move, the spouts alone would
// mislead for as long as rings fill or drain. So every task's tuples count, each weighed by what
// it cost in the `reference` period.
static double rate_of(const struct live_sample *sample, const struct live_sample *reference)
{
	double work = 0, reference_work = 0;
	for (uint32_t id = 1; id < reference->task_limit; id++) {
		const struct live_task *task = &reference->tasks[id];
		if (task->tuples > 0) {
			work += task->busy_ns * sample->tasks[id].tuples / task->tuples;
			reference_work += task->busy_ns;
		}
	}
	return reference_work > 0
		       ? reference->tuples * work / reference_work / sample->ns * GALE_SECOND
		       : 0;
}

// The load of the busiest lcore. A spout that is held back could take no more input in that time
// either, however idle the lcores are.
static double load_of(const struct live_sample *sample, const struct plan *plan)
{
	double load = 0;
	for (uint32_t id = 1; id < plan->task_limit; id++)
		if (plan->tasks[id].component)
			load = fmax(load, live_sample_load(sample, plan->tasks[id].lcore) +
						  sample->tasks[id].held_ns / sample->ns);
	return fmin(load, 1);
}

// A live input sets its own rate, and changes it. So throughput is judged by the rate at which the
// busiest lcore would be full, which does not follow the input.
static struct tune_samples figures_of(const struct experiment *experiment,
				      const struct experiment_samples *samples,
				      const struct live_sample *reference)
{
	const struct plan *plan =
		samples == &experiment->trial ? &experiment->actual : &experiment->running;
	struct tune_samples figures = { 0 };
	for (unsigned i = 0; i < COMPARISON_ROUNDS; i++) {
		// A trial that ended early has fewer samples.
		const struct live_sample *sample = &samples->items[i % samples->count];
		const double load = load_of(sample, plan);
		if (experiment->settings.goal == GOAL_P999)
			figures.samples[i] = sample->p999_ns;
		else if (load > 0)
			figures.samples[i] = rate_of(sample, reference) / load;
	}
	return figures;
}

static void describe_moves(const struct experiment *experiment, const struct plan *plan,
			   gale_buffer *words)
{
	const gale_topology *topology = experiment->worker->topology;
	const char *separator = "moving ";
	for (uint32_t id = 1; id < plan->task_limit; id++) {
		if (!plans_differ_at(topology, plan, &experiment->running, id))
			continue;
		const struct placed *task = &plan->tasks[id];
		gale_buffer_printf(words, "%s%s:%u from CPU %d to %d", separator,
				   task->component->name, task->index,
				   topology->cpus[experiment->running.tasks[id].lcore],
				   topology->cpus[task->lcore]);
		separator = ", ";
	}
}

void experiment_try_plan(struct experiment *experiment, const struct plan *plan)
{
	experiment->trying = true;
	remember(experiment, plan);
	move_tasks(experiment, plan);
}

bool experiment_try(struct experiment *experiment, gale_buffer *words)
{
	struct engine *engine = &experiment->worker->engine;
	struct live_sample measured = sum_samples(&experiment->baseline);
	if (!experiment->tried_count)
		experiment->before = figures_of(experiment, &experiment->baseline, &measured);
	const struct proposal_request request = {
		.monitor = experiment->sampler.monitor,
		.goal = experiment->settings.goal,
		.running = &experiment->running,
		.measured = &measured,
		.tried = experiment->tried,
		.tried_count = experiment->tried_count,
	};
	// Most of a nearly idle lcore's work is waking up, which says little about a full one's.
	const bool idle = experiment->settings.goal == GOAL_THROUGHPUT && measured.lost == 0 &&
			  load_of(&measured, &experiment->running) < LCORE_NEEDED;
	double gain = 1;
	struct plan plan = { 0 };
	pthread_mutex_lock(&engine->shape_lock);
	if (!idle && !find_disturbance(experiment))
		plan = proposal_make(&request, &gain);
	pthread_mutex_unlock(&engine->shape_lock);
	if (gain >= experiment->settings.least_gain) {
		describe_moves(experiment, &plan, words);
		gale_buffer_printf(words, ", which should be %.2fx as good", gain);
		experiment_try_plan(experiment, &plan);
	} else {
		gale_buffer_printf(words, "no move would help%s",
				   idle ? ", as every lcore is nearly idle" : "");
	}
	plan_free(&plan);
	live_sample_free(&measured);
	return experiment->trying;
}

static double loss_of(const struct live_sample *sample)
{
	return sample->lost > 0 ? sample->lost / (sample->lost + sample->tuples) : 0;
}

static unsigned count_lossy(const struct experiment_samples *samples)
{
	unsigned lossy = 0;
	for (unsigned i = 0; i < samples->count; i++)
		lossy += samples->items[i].lost > 0;
	return lossy;
}

// Returns what the trial does worse than the running placement, whatever the goal, or NULL.
static const char *find_harm(const struct experiment *experiment, const struct live_sample *before)
{
	struct live_sample after = sum_samples(&experiment->trial);
	const bool complete = experiment->trial.count == COMPARISON_ROUNDS;
	// The rate of a port is that of its traffic, and falling behind it shows as loss or load.
	const bool sets_pace = experiment->sampler.monitor->port_count == 0;
	const char *harm = NULL;
	if (loss_of(&after) > loss_of(before) && (complete || before->lost == 0))
		harm = "more input was lost";
	else if (sets_pace && rate_of(&after, before) < (complete ? KEEPING_UP : FAR_BEHIND) *
								rate_of(before, before))
		harm = "the rate fell";
	live_sample_free(&after);
	return harm;
}

static void note_result(struct experiment *experiment, const struct tune_samples *figures)
{
	json_decref(experiment->after.placement);
	experiment->after = *figures;
	experiment->after.placement =
		plan_placement(experiment->worker->topology, &experiment->actual);
}

static void keep_trial(struct experiment *experiment)
{
	remember(experiment, &experiment->running);
	plan_free(&experiment->running);
	experiment->running = plan_copy(&experiment->actual);
	clear_samples(&experiment->baseline);
	experiment->baseline = experiment->trial;
	experiment->trial.count = 0;
	experiment->improved = true;
}

static enum experiment_event judge_trial(struct experiment *experiment, gale_buffer *words)
{
	const enum tune_goal goal = experiment->settings.goal;
	struct live_sample reference = sum_samples(&experiment->baseline);
	const char *harm = find_harm(experiment, &reference);
	const struct tune_samples before =
		figures_of(experiment, &experiment->baseline, &reference);
	const struct tune_samples after = figures_of(experiment, &experiment->trial, &reference);
	live_sample_free(&reference);
	if (!harm && experiment->trial.count < COMPARISON_ROUNDS)
		return EXPERIMENT_WAITING;

	const double gain = goal == GOAL_P999
				    ? samples_median(&before) / fmax(samples_median(&after), 1)
				    : samples_median(&after) / fmax(samples_median(&before), 1);
	const bool ends_loss = count_lossy(&experiment->baseline) > COMPARISON_ROUNDS / 2 &&
			       count_lossy(&experiment->trial) == 0 && gain >= KEEPING_UP;
	const bool better = !harm && samples_median(&after) > 0 &&
			    (ends_loss || (gain >= experiment->settings.least_gain &&
					   tune_is_better(goal, &before, &after)));
	if (better || !experiment->improved)
		note_result(experiment, &after);
	experiment->trying = false;
	if (better) {
		gale_buffer_printf(words, "kept: it is %.2fx as good%s", gain,
				   ends_loss ? ", and loses no input" : "");
		keep_trial(experiment);
		return EXPERIMENT_KEPT;
	}
	if (harm)
		gale_buffer_printf(words, "moved back: %s", harm);
	else if (gain >= experiment->settings.least_gain)
		gale_buffer_printf(words,
				   "moved back: %.2fx as good is no clear gain, since the samples "
				   "vary too much",
				   gain);
	else
		gale_buffer_printf(words, "moved back: %.2fx as good is no clear gain", gain);
	undo_trial(experiment);
	return EXPERIMENT_UNDONE;
}

enum experiment_event experiment_tick(struct experiment *experiment, gale_buffer *words)
{
	struct engine *engine = &experiment->worker->engine;
	struct live_sample sample = { 0 };
	pthread_mutex_lock(&engine->shape_lock);
	const char *disturbance = experiment->disturbance ?: find_disturbance(experiment);
	if (!disturbance && ++experiment->ticks == 0) {
		live_sampler_restart(&experiment->sampler);
	} else if (!disturbance && experiment->ticks == (int)experiment->settings.sample_ticks) {
		sample = live_sampler_take(&experiment->sampler);
		experiment->ticks = 0;
	}
	pthread_mutex_unlock(&engine->shape_lock);

	if (disturbance) {
		move_tasks(experiment, &experiment->running);
		gale_buffer_printf(words, "%s", disturbance);
		return EXPERIMENT_DISTURBED;
	}
	// A period in which the process was paused says nothing about the placement.
	if (!sample.tasks || sample.paused_ns > 0) {
		live_sample_free(&sample);
		return EXPERIMENT_WAITING;
	}
	add_sample(experiment->trying ? &experiment->trial : &experiment->baseline, sample);
	return experiment->trying ? judge_trial(experiment, words) : EXPERIMENT_SAMPLED;
}

bool experiment_result(const struct experiment *experiment, struct tune_samples *before,
		       struct tune_samples *after)
{
	*before = experiment->before;
	*after = experiment->after;
	before->placement = plan_placement(experiment->worker->topology, &experiment->original);
	json_incref(after->placement);
	return experiment->improved;
}
