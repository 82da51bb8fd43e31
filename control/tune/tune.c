// SPDX-License-Identifier: BSD-3-Clause
// The tuner's course: a few probes, a search, heats among the candidates, and a final between the
// winner and the default. The final takes fresh samples, since the winner of the heats was chosen
// partly for its luck.
#include "control/tune/tune.h"

#include <math.h>
#include <sys/param.h>

#include <gale/value.h>

#include "control/observe/client.h"
#include "control/observe/fields.h"
#include "control/placement/plan.h"
#include "control/tune/search.h"
#include "control/tune/trial.h"
#include "dataplane/base/memory.h"

#define LEAST_GAIN 1.02
#define CLEAR_GAIN 1.1
#define SHORTEST_INPUT 0.05 // seconds
#define UNPACED_BUSY 0.95
#define KEEPING_UP 0.97 // of the default's rate

// With five samples a side, equal placements lose so few of the 25 pairs once in 63 finals.
enum { MOST_LOST_PAIRS = 2 };

// How many candidates run in each heat.
static const unsigned heats[] = { 10, 5, 3, 2, 2 };

struct tuner {
	const struct tune_request *request;
	struct tune_result *result;
	gale_topology *topology;
	struct model model;
	double default_rate;
};

struct runner {
	json_t *placement;
	double merit; // more is better
};

GALE_PRINTF(2, 3) static bool fail(struct tuner *tuner, const char *format, ...)
{
	if (tuner->result->error == NULL)
		tuner->result->error = FORMAT_ARGUMENTS(format);
	return false;
}

// NULL after a failure.
static json_t *run(struct tuner *tuner, const json_t *placement)
{
	json_t *stats = trial_run(tuner->request, placement, &tuner->topology->machine);
	if (reply_error(stats))
		fail(tuner, "a trial failed: %s", reply_error(stats));
	else if (number_at(stats, "tuples") == 0)
		fail(tuner, "no tuple was emitted in a trial; its input must be in a file");
	else
		return stats;
	json_decref(stats);
	return NULL;
}

static double rate_of(const json_t *stats)
{
	return number_at(stats, "tuples") / number_at(stats, "seconds");
}

static double worst_of_lcores(const json_t *stats, const char *key, const char *quantile)
{
	double worst = 0;
	json_t *lcore;
	size_t i;
	json_array_foreach(member(stats, "lcores"), i, lcore)
		worst = fmax(worst, quantile ? number_at(member(lcore, key), quantile)
					     : number_at(lcore, key));
	return worst;
}

// A window hides its inputs' delay from the sinks, so the lcores' latency counts too. What falls
// behind its input is as late as the trial is long.
static double figure_of(const struct tuner *tuner, const json_t *stats)
{
	if (tuner->request->goal == GOAL_THROUGHPUT)
		return rate_of(stats);
	if (rate_of(stats) < KEEPING_UP * tuner->default_rate)
		return tuner->request->trial_ns;
	return fmax(number_at(member(stats, "arrival_to_sink_ns"), "p999"),
		    worst_of_lcores(stats, "latency_ns", "p999"));
}

static bool sample(struct tuner *tuner, const json_t *placement, double *figure)
{
	json_t *stats = run(tuner, placement);
	*figure = figure_of(tuner, stats);
	json_decref(stats);
	return stats != NULL;
}

static bool prepare(struct tuner *tuner)
{
	gale_topology *topology = tuner->topology = trial_load(tuner->request, NULL, NULL);
	struct plan plan;
	if (gale_error(topology) || !trial_is_possible(topology) ||
	    !plan_make(topology, NULL, &plan)) {
		tuner->result->refused = true;
		return fail(tuner, "%s", gale_error(topology));
	}
	tuner->result->before.placement = plan_placement(topology, &plan);
	plan_free(&plan);

	struct model *model = &tuner->model;
	const struct machine *machine = &topology->machine;
	for (const struct cpu *cpu = machine->cpus; cpu < machine->cpus + machine->count; cpu++) {
		bool has_lcore = false;
		for (unsigned i = 0; i < topology->cpu_count; i++)
			has_lcore |= topology->cpus[i] == cpu->id;
		if (has_lcore)
			GALE_APPEND(model->cpus, model->cpu_count, *cpu);
	}
	return true;
}

static bool probe_default(struct tuner *tuner)
{
	json_t *stats = run(tuner, tuner->result->before.placement);
	if (stats == NULL)
		return false;
	const double seconds = number_at(stats, "seconds");
	const double load = worst_of_lcores(stats, "busy", NULL);
	tuner->default_rate = rate_of(stats);
	json_decref(stats);
	if (tuner->request->goal == GOAL_P999 && load >= UNPACED_BUSY)
		fprintf(tuner->request->progress,
			"A core is %.0f%% busy. Latency means little unless the input is paced.\n",
			100 * load);
	if (seconds < fmin(SHORTEST_INPUT, 0.5 * tuner->request->trial_ns / GALE_SECOND))
		fprintf(tuner->request->progress,
			"The input lasts only %s, so trials will be noisy. Loop it, or use more.\n",
			gale_human_duration(seconds * GALE_SECOND).text);
	return true;
}

// The topology may refuse so few tasks, and the model then does without.
static void probe_narrow(struct tuner *tuner, const json_t *together)
{
	json_t *placement = search_narrowest(&tuner->model, tuner->topology, together);
	json_t *stats =
		placement ? trial_run(tuner->request, placement, &tuner->topology->machine) : NULL;
	if (number_at(stats, "tuples"))
		tuner->model.narrow = json_incref(stats);
	json_decref(stats);
	json_decref(placement);
}

// Every task on one CPU shows the cost of the work alone, and every bolt on another CPU than its
// source adds that of the edges.
static bool probe_costs(struct tuner *tuner)
{
	struct model *model = &tuner->model;
	const struct graph *graph = &tuner->topology->graph;
	unsigned *seats = gale_alloc(graph->task_count, sizeof(*seats));
	json_t *placement = workload_placement(&(struct workload){ model, graph }, seats);
	model->together = run(tuner, placement);
	probe_narrow(tuner, placement);
	json_decref(placement);

	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		const unsigned first =
			component->input_count
				? seats[component->inputs[0]->source->tasks.first - 1] + 1
				: 0;
		for (unsigned index = 0; index < component->tasks.count; index++)
			seats[component->tasks.first - 1 + index] =
				(first + index) % model->cpu_count;
	}
	struct workload workload = workload_new(model, graph);
	placement = workload_placement(&workload, seats);
	json_t *apart = model->together ? run(tuner, placement) : NULL;
	latency_measure(model->cpus, model->cpu_count, model->latency_ns);
	model_calibrate(model, &workload, seats, apart);
	json_decref(placement);
	json_decref(apart);
	workload_free(&workload);
	free(seats);
	return apart != NULL;
}

static void report_model(const struct tuner *tuner)
{
	static const char *const reaches[] = { "", "within a core", "within a cache",
					       "within a NUMA node", "between NUMA nodes" };
	const struct graph *graph = &tuner->topology->graph;
	FILE *progress = tuner->request->progress;
	struct workload workload = workload_new(&tuner->model, graph);
	fputs("Work for each input tuple:", progress);
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		double work = 0;
		for (unsigned index = 0; index < component->tasks.count; index++)
			work += workload.work[component->tasks.first - 1 + index];
		fprintf(progress, "%s %s %.1f ns%s", i ? "," : "", component->name, work,
			component->traits & GALE_EXTERNAL ? " (discarding in trials)" : "");
	}
	fputs(".\n", progress);
	workload_free(&workload);
	for (enum cpu_distance reach = 0; reach < DISTANCES; reach++)
		if (tuner->model.latency_ns[reach])
			fprintf(progress, "Core to core %s: %.0f ns.\n", reaches[reach],
				tuner->model.latency_ns[reach]);
}

static int ascending(const void *left, const void *right)
{
	const double a = *(const double *)left, b = *(const double *)right;
	return (a > b) - (a < b);
}

double contender_ranked(const struct contender *contender, unsigned rank)
{
	struct contender sorted = *contender;
	qsort(sorted.samples, FINAL_ROUNDS, sizeof(double), ascending);
	return sorted.samples[rank];
}

static int by_merit(const void *left, const void *right)
{
	return ascending(&((const struct runner *)right)->merit,
			 &((const struct runner *)left)->merit);
}

// A runner is judged by its best trial: whatever else the machine does can only slow one down.
static bool run_heats(struct tuner *tuner, json_t *candidates)
{
	struct runner runners[heats[0]];
	unsigned count = 0;
	json_t *placement;
	size_t i;
	json_array_foreach(candidates, i, placement)
		if (!json_equal(placement, tuner->result->before.placement))
			runners[count++] = (struct runner){ placement, -INFINITY };
	if (count == 0)
		return true;
	fprintf(tuner->request->progress, "Trying %u other placement%s.\n", count,
		count == 1 ? "" : "s");

	for (size_t heat = 0; heat < GALE_COUNT(heats) && count > 1; heat++) {
		count = MIN(count, heats[heat]);
		for (struct runner *runner = runners; runner < runners + count; runner++) {
			double figure;
			if (!sample(tuner, runner->placement, &figure))
				return false;
			runner->merit = fmax(runner->merit,
					     tuner->request->goal == GOAL_P999 ? -figure : figure);
		}
		qsort(runners, count, sizeof(*runners), by_merit);
	}
	tuner->result->after.placement = json_incref(runners[0].placement);
	return true;
}

bool tune_is_better(enum goal goal, const struct contender *before, const struct contender *after)
{
	const struct contender *low = goal == GOAL_P999 ? after : before;
	const struct contender *high = goal == GOAL_P999 ? before : after;
	unsigned lost = 0, clear_rounds = 0;
	for (unsigned i = 0; i < FINAL_ROUNDS; i++) {
		clear_rounds += high->samples[i] >= CLEAR_GAIN * low->samples[i];
		for (unsigned j = 0; j < FINAL_ROUNDS; j++)
			lost += low->samples[i] >= high->samples[j];
	}
	// A machine whose speed shifts between rounds loses pairs to the better side, but no round.
	return clear_rounds == FINAL_ROUNDS ||
	       (lost <= MOST_LOST_PAIRS &&
		contender_median(high) >= LEAST_GAIN * contender_median(low));
}

static bool run_final(struct tuner *tuner)
{
	struct tune_result *result = tuner->result;
	struct contender *sides[] = { &result->before, &result->after };
	const unsigned count = result->after.placement ? 2 : 1;
	for (unsigned round = 0; round < FINAL_ROUNDS; round++)
		for (unsigned side = 0; side < count; side++)
			if (!sample(tuner, sides[side]->placement, &sides[side]->samples[round]))
				return false;
	result->improved =
		count == 2 && tune_is_better(tuner->request->goal, &result->before, &result->after);
	return true;
}

bool tune(const struct tune_request *request, struct tune_result *result)
{
	*result = (struct tune_result){ 0 };
	struct tuner tuner = { request, result, .model.goal = request->goal };
	json_t *candidates = NULL;
	if (prepare(&tuner) && probe_default(&tuner) && probe_costs(&tuner)) {
		report_model(&tuner);
		candidates = search_placements(request, &tuner.model, tuner.topology, heats[0]);
	}
	const bool tuned = candidates && run_heats(&tuner, candidates) && run_final(&tuner);
	json_decref(candidates);
	json_decref(tuner.model.together);
	json_decref(tuner.model.narrow);
	free(tuner.model.cpus);
	gale_topology_free(tuner.topology);
	return tuned;
}

void tune_result_free(struct tune_result *result)
{
	json_decref(result->before.placement);
	json_decref(result->after.placement);
	free(result->error);
}
