// SPDX-License-Identifier: BSD-3-Clause
// There are two searches, one inside the other. The outer one tries shapes, best first. A shape is
// a number of tasks for each component, and gale_check decides what follows from it. The inner one
// starts from the planner's placement of a shape, and improves it by simulated annealing.
#include "control/tune/search.h"

#include <math.h>

#include "control/pinning/anneal.h"
#include "dataplane/base/memory.h"

#define SEARCH_TIME (3 * GALE_SECOND)

// Scores that differ by less than this share count as the same placement on equivalent CPUs.
#define SAME_SCORE 1e-9

// Each further placement of a shape scores this much worse, so that other shapes get trials too.
#define RUNNER_UP_HANDICAP 0.03

// At first, annealing often accepts a move that makes the score this much worse.
#define FIRST_TEMPERATURE 0.1

enum { MAX_SHAPES = 128, KEPT_PER_SHAPE = 6 };

struct search_shape {
	json_t *counts; // a placement, of which only the number of tasks matters
	double score; // of its best placement; infinite once it is expanded, or if it is invalid
};

struct placement_search {
	const struct tune_request *request;
	const struct tune_model *model;
	const gale_topology *topology;
	int64_t deadline;
	unsigned short random[3]; // always starts at 0, so a search can be repeated
	struct search_shape shapes[MAX_SHAPES];
	struct tune_candidate candidates[MAX_SHAPES * KEPT_PER_SHAPE];
	unsigned shape_count, candidate_count;
};

static bool depends_on_task_count(const struct subscription *subscription)
{
	return subscription->grouping == GROUPING_ALL ||
	       subscription->grouping == GROUPING_DIRECT ||
	       subscription->grouping == GROUPING_CUSTOM;
}

// The most tasks that a component may be given, or 0 if another number could change its results.
static unsigned most_tasks(const struct component *component)
{
	const gale_node *node = node_of(component);
	const gale_type *type = component->type;
	if (node->owner || component == node->topology->graph.acker ||
	    component->traits & GALE_EXTERNAL || (node->keyed && !node->key.count))
		return 0;
	bool by_key = component->input_count > 0;
	for (unsigned i = 0; i < component->input_count; i++) {
		if (depends_on_task_count(component->inputs[i]))
			return 0;
		by_key &= component->inputs[i]->grouping == GROUPING_FIELDS;
	}
	const bool stateless = !is_spout(component) && !type->state_size && !type->flush;
	const bool divisible = component->traits & GALE_REPLICATED || node->wanted_tasks ||
			       (type->migrate && by_key) || stateless;
	// A user who asked for several tasks has already given up the order.
	if (!divisible || (component->order_matters && node->common.parallelism < 2))
		return 0;
	return node->wanted_tasks ?: node->topology->cpu_count;
}

static void set_task_count(json_t *placement, const struct component *component, unsigned tasks)
{
	json_t *cpus = json_array();
	while (json_array_size(cpus) < tasks)
		json_array_append_new(cpus, json_integer(node_of(component)->topology->cpus[0]));
	json_object_set_new(placement, component->name, cpus);
}

json_t *search_uniform(const gale_topology *topology, json_t *base, unsigned tasks)
{
	json_t *placement = json_object(), *cpus;
	const char *name;
	json_object_foreach(base, name, cpus)
		if (!strchr(name, '.')) // a first stage is left to follow its source
			json_object_set(placement, name, cpus);
	for (unsigned i = 0; i < topology->graph.component_count; i++) {
		const struct component *component = topology->graph.components[i];
		const unsigned most = most_tasks(component);
		if (most)
			set_task_count(placement, component,
				       tasks ? MIN(tasks, most) : component->tasks.count);
	}
	return placement;
}

// The best placements of one shape so far, in order.
struct search_ranking {
	const gale_topology *topology;
	struct tune_candidate *best;
	unsigned count;
};

// Adds the plan to a search_ranking, unless it is no better than those in it.
static double keep(void *context, const struct plan *plan, double score)
{
	struct search_ranking *ranking = context;
	struct tune_candidate *best = ranking->best;
	unsigned at = 0;
	while (at < ranking->count && best[at].score < score * (1 - SAME_SCORE))
		at++;
	if (at == KEPT_PER_SHAPE ||
	    (at < ranking->count && best[at].score <= score * (1 + SAME_SCORE)))
		return score;
	if (ranking->count == KEPT_PER_SHAPE)
		json_decref(best[--ranking->count].placement);
	memmove(&best[at + 1], &best[at], (ranking->count++ - at) * sizeof(*best));
	best[at] = (struct tune_candidate){ plan_placement(ranking->topology, plan), score };
	return score;
}

// Adds the best placements of this topology to the candidates, and returns the best score.
static double anneal(struct placement_search *search, gale_topology *topology)
{
	struct workload workload = workload_new(search->model, topology);
	struct plan plan;
	plan_make_measured(topology, workload.work, &plan);
	struct tune_candidate *best = &search->candidates[search->candidate_count];
	struct search_ranking ranking = { topology, best };
	anneal_plan(&workload, &plan,
		    (struct anneal_settings){ FIRST_TEMPERATURE, search->random, keep, &ranking });
	const unsigned kept = ranking.count;
	for (unsigned rank = 0; rank < kept; rank++)
		best[rank].score *= 1 + rank * RUNNER_UP_HANDICAP;
	search->candidate_count += kept;
	plan_free(&plan);
	workload_free(&workload);
	return best[0].score;
}

// Takes the reference to `counts`.
static void try_shape(struct placement_search *search, json_t *counts)
{
	bool wanted = search->shape_count < MAX_SHAPES &&
		      (search->shape_count == 0 || gale_clock() < search->deadline);
	for (unsigned i = 0; i < search->shape_count; i++)
		wanted &= !json_equal(search->shapes[i].counts, counts);
	if (!wanted) {
		json_decref(counts);
		return;
	}
	gale_topology *topology = trial_load(search->request, counts, &search->topology->machine);
	search->shapes[search->shape_count++] =
		(struct search_shape){ counts,
				       gale_error(topology) ? INFINITY : anneal(search, topology) };
	gale_topology_free(topology);
}

// Tries the neighbours of the best shape that has not had its turn. Returns false if there is none.
static bool expand_best(struct placement_search *search)
{
	struct search_shape *best = search->shapes;
	for (unsigned i = 1; i < search->shape_count; i++)
		if (search->shapes[i].score < best->score)
			best = &search->shapes[i];
	if (!isfinite(best->score))
		return false;
	best->score = INFINITY;
	for (unsigned c = 0; c < search->topology->graph.component_count; c++) {
		const struct component *component = search->topology->graph.components[c];
		const unsigned now =
			json_array_size(json_object_get(best->counts, component->name));
		const unsigned choices[] = { now / 2, 2 * now, now - 1, now + 1 };
		for (size_t i = 0; most_tasks(component) && i < GALE_COUNT(choices); i++) {
			json_t *counts = json_copy(best->counts);
			set_task_count(counts, component,
				       MAX(1, MIN(choices[i], most_tasks(component))));
			try_shape(search, counts);
		}
	}
	return true;
}

static int by_score(const void *left, const void *right)
{
	const struct tune_candidate *a = left, *b = right;
	return (a->score > b->score) - (a->score < b->score);
}

void candidates_sort(struct tune_candidate *candidates, unsigned count)
{
	qsort(candidates, count, sizeof(*candidates), by_score);
}

unsigned search_placements(const struct tune_request *request, const struct tune_model *model,
			   const gale_topology *topology, struct tune_candidate *best,
			   unsigned room)
{
	struct placement_search search = { request, model, topology, gale_clock() + SEARCH_TIME };
	try_shape(&search, search_uniform(topology, topology->placement, 0));
	try_shape(&search, search_uniform(topology, topology->placement, topology->cpu_count));
	try_shape(&search, search_uniform(topology, topology->placement, 1));
	while (expand_best(&search))
		continue;

	for (unsigned i = 0; i < search.shape_count; i++)
		json_decref(search.shapes[i].counts);
	candidates_sort(search.candidates, search.candidate_count);
	const unsigned count = MIN(search.candidate_count, room);
	memcpy(best, search.candidates, count * sizeof(*best));
	for (unsigned i = count; i < search.candidate_count; i++)
		json_decref(search.candidates[i].placement);
	return count;
}
