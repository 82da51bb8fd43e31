// SPDX-License-Identifier: BSD-3-Clause
// The tuner measures a few placements to fit its model, searches the model for candidates, narrows
// those down in rounds of trials, and compares the last one with the default. The comparison takes
// new samples, because that candidate was chosen partly for its luck.
#include "control/tune/tune.h"

#include <math.h>

#include <gale/value.h>

#include "control/tune/latency.h"
#include "control/tune/search.h"
#include "dataplane/base/memory.h"

#define SHORTEST_INPUT 0.05 // seconds
#define UNPACED_BUSY 0.95 // an lcore this busy suggests that nothing paces the input
#define KEEPING_UP 0.97 // of the default's rate

// How many candidates get a trial in each round of elimination.
enum { CANDIDATES = 10 };
static const unsigned survivors[] = { CANDIDATES, 5, 3, 2, 2 };

struct tuner {
	const struct tune_request *request;
	struct tune_result *result;
	gale_topology *topology;
	struct plan plan;
	struct tune_model model;
	double default_rate;
};

// Returns NULL after a failure, which it records in the result.
static struct trial *run(struct tuner *tuner, const json_t *placement)
{
	char *error;
	struct trial *trial =
		trial_run(tuner->request, placement, &tuner->topology->machine, &error);
	if (trial == NULL)
		tuner->result->error = gale_sprintf("a trial failed: %s", error);
	free(error);
	return trial;
}

// Runs a trial for the figure that the goal compares. For latency, a placement that falls behind
// its input counts as being late by the length of the trial.
static bool sample(struct tuner *tuner, const json_t *placement, double *figure)
{
	struct trial *trial = run(tuner, placement);
	if (trial == NULL)
		return false;
	const double rate = trial->tuples / trial->seconds;
	if (tuner->request->goal == GOAL_THROUGHPUT)
		*figure = rate;
	else
		*figure = rate < KEEPING_UP * tuner->default_rate ? tuner->request->trial_ns
								  : trial->p999_ns;
	trial_free(trial);
	return true;
}

static bool prepare(struct tuner *tuner)
{
	gale_topology *topology = tuner->topology = trial_load(tuner->request, NULL, NULL);
	if (gale_error(topology) || !trial_is_possible(topology) ||
	    !plan_make(topology, NULL, &tuner->plan)) {
		tuner->result->refused = true;
		tuner->result->error = gale_strdup(gale_error(topology));
		return false;
	}
	tuner->result->before.placement = plan_placement(topology, &tuner->plan);
	for (unsigned i = 0; i < topology->cpu_count; i++)
		GALE_APPEND(tuner->model.costs.cpus, tuner->model.costs.cpu_count,
			    *machine_cpu(&topology->machine, topology->cpus[i]));
	return true;
}

static bool measure_default(struct tuner *tuner)
{
	struct trial *trial = run(tuner, tuner->result->before.placement);
	if (trial == NULL)
		return false;
	tuner->default_rate = trial->tuples / trial->seconds;
	if (tuner->request->goal == GOAL_P999 && trial->busiest >= UNPACED_BUSY)
		fprintf(stderr,
			"A core is %.0f%% busy. Latency means little unless the input is paced.\n",
			100 * trial->busiest);
	if (trial->seconds < fmin(SHORTEST_INPUT, 0.5 * tuner->request->trial_ns / GALE_SECOND))
		fprintf(stderr,
			"The input lasts only %s, so trials will be noisy. Loop it, or use more.\n",
			gale_human_duration(trial->seconds * GALE_SECOND).text);
	trial_free(trial);
	return true;
}

// With every task on one CPU, a trial shows the cost of the work alone.
static bool measure_work(struct tuner *tuner)
{
	for (uint32_t id = 1; id < tuner->plan.task_limit; id++)
		tuner->plan.tasks[id].lcore = 0;
	json_t *together = plan_placement(tuner->topology, &tuner->plan);
	json_auto_t *unchanged = search_uniform(tuner->topology, together, 0);
	json_auto_t *narrow = search_uniform(tuner->topology, together, 1);
	tuner->model.together = run(tuner, together);
	char *error = NULL; // the topology may refuse so few tasks, and the model then does without
	if (tuner->model.together && !json_equal(narrow, unchanged))
		tuner->model.narrow =
			trial_run(tuner->request, narrow, &tuner->topology->machine, &error);
	free(error);
	json_decref(together);
	return tuner->model.together != NULL;
}

static void report_model(const struct workload *workload)
{
	static const char *const distances[] = { "on one CPU", "within a core", "within a cache",
						 "within a NUMA node", "between NUMA nodes" };
	const struct graph *graph = &workload->topology->graph;
	fputs("Work for each input tuple:", stderr);
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		double work = 0;
		for (unsigned index = 0; index < component->tasks.count; index++)
			work += workload->work[component->tasks.first + index];
		fprintf(stderr, "%s %s %.1f ns%s", i ? "," : "", component->name, work,
			component->traits & GALE_EXTERNAL ? " (discarding in trials)" : "");
	}
	fputs(".\n", stderr);
	for (enum cpu_distance distance = 0; distance < DISTANCES; distance++)
		if (workload->model->latency_ns[distance])
			fprintf(stderr, "Core to core %s: %.0f ns.\n", distances[distance],
				workload->model->latency_ns[distance]);
}

// With every bolt on another CPU than its source, a trial adds the cost of the edges.
static bool measure_edges(struct tuner *tuner)
{
	struct tune_model *model = &tuner->model;
	struct placed *tasks = tuner->plan.tasks;
	for (struct placed *task = tasks + 1; task < tasks + tuner->plan.task_limit; task++) {
		const struct component *component = task->component;
		const unsigned first =
			component->input_count
				? tasks[component->inputs[0]->source->tasks.first].lcore + 1
				: 0;
		task->lcore = (first + task->index) % model->costs.cpu_count;
	}
	json_t *placement = plan_placement(tuner->topology, &tuner->plan);
	struct trial *apart = run(tuner, placement);
	json_decref(placement);
	if (apart == NULL)
		return false;
	struct workload workload = workload_new(model, tuner->topology);
	latency_measure(model->costs.cpus, model->costs.cpu_count, model->costs.latency_ns);
	model_calibrate(model, &workload, &tuner->plan, apart);
	report_model(&workload);
	workload_free(&workload);
	trial_free(apart);
	return true;
}

// A candidate is judged by its best trial, since whatever else the machine does can only slow it.
static bool eliminate(struct tuner *tuner, struct tune_candidate *candidates, unsigned count)
{
	fprintf(stderr, "Trying %u other placement%s.\n", count, count == 1 ? "" : "s");
	for (size_t round = 0; round < GALE_COUNT(survivors) && count > 1; round++) {
		count = MIN(count, survivors[round]);
		for (struct tune_candidate *candidate = candidates; candidate < candidates + count;
		     candidate++) {
			double figure;
			if (!sample(tuner, candidate->placement, &figure))
				return false;
			const double score = tuner->request->goal == GOAL_P999 ? figure : -figure;
			candidate->score = round ? fmin(candidate->score, score) : score;
		}
		candidates_sort(candidates, count);
	}
	tuner->result->after.placement = json_incref(candidates[0].placement);
	return true;
}

// Sets the result's `after` placement, unless the search finds nothing but the default.
static bool choose_candidate(struct tuner *tuner)
{
	struct tune_candidate found[CANDIDATES], others[CANDIDATES];
	const unsigned count = search_placements(tuner->request, &tuner->model, tuner->topology,
						 found, CANDIDATES);
	unsigned other_count = 0;
	for (unsigned i = 0; i < count; i++)
		if (!json_equal(found[i].placement, tuner->result->before.placement))
			others[other_count++] = found[i];
	const bool chosen = other_count == 0 || eliminate(tuner, others, other_count);
	for (unsigned i = 0; i < count; i++)
		json_decref(found[i].placement);
	return chosen;
}

static bool compare(struct tuner *tuner)
{
	struct tune_result *result = tuner->result;
	struct tune_samples *sides[] = { &result->before, &result->after };
	const unsigned count = result->after.placement ? 2 : 1;
	for (unsigned round = 0; round < COMPARISON_ROUNDS; round++)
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
	struct tuner tuner = { request, result, .model.costs.goal = request->goal };
	const bool tuned = prepare(&tuner) && measure_default(&tuner) && measure_work(&tuner) &&
			   measure_edges(&tuner) && choose_candidate(&tuner) && compare(&tuner);
	trial_free(tuner.model.together);
	trial_free(tuner.model.narrow);
	plan_free(&tuner.plan);
	free(tuner.model.costs.cpus);
	gale_topology_free(tuner.topology);
	return tuned;
}

void tune_result_free(struct tune_result *result)
{
	json_decref(result->before.placement);
	json_decref(result->after.placement);
	free(result->error);
}
