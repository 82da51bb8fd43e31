// SPDX-License-Identifier: BSD-3-Clause
// Two searches, one inside the other. The outer tries shapes (a parallelism for each component),
// best first, and has gale_check decide what follows from each. The inner seats a shape's tasks by
// simulated annealing, with a fixed seed.
#include "control/tune/search.h"

#include <math.h>
#include <sys/param.h>

#include "control/tune/trial.h"
#include "dataplane/base/memory.h"

#define SEARCH_TIME (3 * GALE_SECOND)

// Scores that differ by less than this share are taken for one placement on other, equal CPUs.
#define SAME_SCORE 1e-9

// Each runner-up of a shape is marked down by this much, so that other shapes get trials too.
#define RUNNER_UP_HANDICAP 0.03

// Annealing starts by accepting moves this much worse.
#define FIRST_TEMPERATURE 0.1

enum {
	SHAPES_MAX = 128,
	KEPT_A_SHAPE = 6,
	STEPS_A_TASK = 400,
	WORK_A_SHAPE = 1 << 24, // terms of the model, over all steps
};

struct candidate {
	double score;
	json_t *placement;
};

struct shape {
	json_t *counts; // {component: tasks}, of those that may vary
	struct candidate best[KEPT_A_SHAPE]; // in order
	unsigned kept;
	bool expanded;
};

struct search {
	const struct tune_request *request;
	const struct model *model;
	const gale_topology *written;
	int64_t deadline;
	unsigned short random[3];
	struct shape shapes[SHAPES_MAX];
	unsigned shape_count;
};

static bool names_tasks(const struct subscription *subscription)
{
	return subscription->grouping == GROUPING_ALL ||
	       subscription->grouping == GROUPING_DIRECT ||
	       subscription->grouping == GROUPING_CUSTOM;
}

// The most tasks that a component may be given, or 0 unless any number gives the same results.
static unsigned most_tasks(const struct model *model, const struct component *component)
{
	const gale_node *node = node_of(component);
	const gale_type *type = component->type;
	if (node->owner || component == node->topology->graph.acker ||
	    component->traits & GALE_EXTERNAL || (node->keyed && !node->key.count))
		return 0;
	bool by_key = component->input_count > 0;
	for (unsigned i = 0; i < component->input_count; i++) {
		if (names_tasks(component->inputs[i]))
			return 0;
		by_key &= component->inputs[i]->grouping == GROUPING_FIELDS;
	}
	const bool stateless = !is_spout(component) && !type->state_size && !type->flush;
	const bool willing = component->traits & GALE_REPLICATED || node->wanted_tasks ||
			     (type->migrate && by_key) || stateless;
	// Whoever asked for several tasks has given up the order already.
	if (!willing || (component->order_matters && node->common.parallelism < 2))
		return 0;
	return node->wanted_tasks ?: model->cpu_count;
}

static void keep(struct shape *shape, const struct workload *workload, const unsigned *seats,
		 double score)
{
	unsigned at = 0;
	while (at < shape->kept && shape->best[at].score < score * (1 - SAME_SCORE))
		at++;
	if (at == KEPT_A_SHAPE ||
	    (at < shape->kept && shape->best[at].score <= score * (1 + SAME_SCORE)))
		return;
	if (shape->kept == KEPT_A_SHAPE)
		json_decref(shape->best[--shape->kept].placement);
	memmove(&shape->best[at + 1], &shape->best[at],
		(shape->kept++ - at) * sizeof(*shape->best));
	shape->best[at] = (struct candidate){ score, workload_placement(workload, seats) };
}

static unsigned random_below(struct search *search, unsigned limit)
{
	return nrand48(search->random) % limit;
}

// Moves a task, swaps two, or moves a task together with the one that it feeds.
static void disturb(struct search *search, const struct workload *workload, unsigned *seats)
{
	const unsigned task = random_below(search, workload->task_count);
	const unsigned seat = random_below(search, search->model->cpu_count);
	const unsigned kind = random_below(search, 3);
	if (kind == 0 && workload->transfer_count) {
		const struct transfer *transfer =
			&workload->transfers[random_below(search, workload->transfer_count)];
		seats[transfer->from] = seats[transfer->to] = seat;
	} else if (kind == 1) {
		const unsigned other = random_below(search, workload->task_count),
			       was = seats[task];
		seats[task] = seats[other];
		seats[other] = was;
	} else {
		seats[task] = seat;
	}
}

static void anneal(struct search *search, struct shape *shape, const struct workload *workload)
{
	const unsigned tasks = workload->task_count, cpus = search->model->cpu_count;
	unsigned *seats = gale_alloc(2 * tasks, sizeof(*seats)), *tried = seats + tasks;
	for (unsigned i = 0; i < workload->graph->component_count; i++) {
		const gale_task_range range = workload->graph->components[i]->tasks;
		for (unsigned index = 0; index < range.count; index++)
			seats[range.first - 1 + index] = index % cpus;
	}
	double score = workload_score(workload, seats);
	keep(shape, workload, seats, score);

	const unsigned steps =
		MIN(STEPS_A_TASK * tasks, WORK_A_SHAPE / (tasks + workload->transfer_count + cpus));
	for (unsigned left = steps; left; left--) {
		memcpy(tried, seats, tasks * sizeof(*seats));
		disturb(search, workload, tried);
		const double tried_score = workload_score(workload, tried);
		const double temperature = FIRST_TEMPERATURE * pow((double)left / steps, 4);
		keep(shape, workload, tried, tried_score);
		if (erand48(search->random) < exp((1 - tried_score / score) / temperature)) {
			memcpy(seats, tried, tasks * sizeof(*seats));
			score = tried_score;
		}
	}
	free(seats);
}

// Takes `counts`. A shape that the topology refuses keeps no candidate.
static void try_shape(struct search *search, json_t *counts)
{
	bool wanted = search->shape_count < SHAPES_MAX &&
		      (search->shape_count == 0 || gale_clock() < search->deadline);
	for (unsigned i = 0; i < search->shape_count; i++)
		wanted &= !json_equal(search->shapes[i].counts, counts);
	if (!wanted) {
		json_decref(counts);
		return;
	}
	struct shape *shape = &search->shapes[search->shape_count++];
	shape->counts = counts;

	json_t *placement = json_deep_copy(search->written->placement) ?: json_object(), *count;
	const char *name;
	void *next;
	json_object_foreach_safe(placement, next, name,
				 count) if (strchr(name, '.')) // a first stage follows its source
		json_object_del(placement, name);
	json_object_foreach(counts, name, count) {
		json_t *cpus = json_array();
		while ((json_int_t)json_array_size(cpus) < json_integer_value(count))
			json_array_append_new(cpus, json_integer(search->model->cpus[0].id));
		json_object_set_new(placement, name, cpus);
	}
	gale_topology *topology = trial_load(search->request, placement, &search->written->machine);
	if (gale_error(topology) == NULL) {
		struct workload workload = workload_new(search->model, &topology->graph);
		anneal(search, shape, &workload);
		workload_free(&workload);
	}
	gale_topology_free(topology);
	json_decref(placement);
}

// Every component that may vary gets `tasks`, or the most that it may; with 0, what it has now.
static void try_uniform_shape(struct search *search, unsigned tasks)
{
	const struct graph *graph = &search->written->graph;
	json_t *counts = json_object();
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		const unsigned most = most_tasks(search->model, component);
		if (most)
			json_object_set_new(
				counts, component->name,
				json_integer(tasks ? MIN(tasks, most) : component->tasks.count));
	}
	try_shape(search, counts);
}

static void expand(struct search *search, struct shape *shape)
{
	const char *name;
	json_t *count;
	shape->expanded = true;
	json_object_foreach(shape->counts, name, count) {
		const unsigned now = json_integer_value(count);
		const unsigned most =
			most_tasks(search->model, graph_find(&search->written->graph, name));
		const unsigned choices[] = { now / 2, 2 * now, now - 1, now + 1 };
		for (size_t i = 0; i < GALE_COUNT(choices); i++) {
			json_t *counts = json_copy(shape->counts);
			json_object_set_new(counts, name,
					    json_integer(MAX(1, MIN(choices[i], most))));
			try_shape(search, counts);
		}
	}
}

static struct shape *best_unexpanded(struct search *search)
{
	struct shape *best = NULL;
	for (struct shape *shape = search->shapes; shape < search->shapes + search->shape_count;
	     shape++)
		if (shape->kept && !shape->expanded &&
		    (best == NULL || shape->best[0].score < best->best[0].score))
			best = shape;
	return best;
}

static int by_score(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	return (a->score > b->score) - (a->score < b->score);
}

// Also releases the shapes.
static json_t *pick(struct search *search, unsigned count)
{
	struct candidate all[SHAPES_MAX * KEPT_A_SHAPE];
	unsigned total = 0;
	for (struct shape *shape = search->shapes; shape < search->shapes + search->shape_count;
	     shape++) {
		for (unsigned rank = 0; rank < shape->kept; rank++) {
			all[total] = shape->best[rank];
			all[total++].score *= 1 + rank * RUNNER_UP_HANDICAP;
		}
		json_decref(shape->counts);
	}
	qsort(all, total, sizeof(*all), by_score);
	json_t *placements = json_array();
	for (unsigned i = 0; i < total; i++) {
		if (i < count)
			json_array_append(placements, all[i].placement);
		json_decref(all[i].placement);
	}
	return placements;
}

json_t *search_placements(const struct tune_request *request, const struct model *model,
			  const gale_topology *written, unsigned count)
{
	struct search search = { request, model, written, gale_clock() + SEARCH_TIME };
	try_uniform_shape(&search, 0);
	try_uniform_shape(&search, model->cpu_count);
	try_uniform_shape(&search, 1);
	for (struct shape *shape; (shape = best_unexpanded(&search));)
		expand(&search, shape);
	return pick(&search, count);
}

json_t *search_narrowest(const struct model *model, const gale_topology *written,
			 const json_t *together)
{
	json_t *placement = json_deep_copy(together);
	bool fewer = false;
	for (unsigned i = 0; i < written->graph.component_count; i++) {
		const struct component *component = written->graph.components[i];
		if (node_of(component)->owner) {
			json_object_del(placement, component->name);
		} else if (component->tasks.count > 1 && most_tasks(model, component)) {
			json_object_set_new(placement, component->name,
					    json_pack("[i]", model->cpus[0].id));
			fewer = true;
		}
	}
	if (fewer)
		return placement;
	json_decref(placement);
	return NULL;
}
