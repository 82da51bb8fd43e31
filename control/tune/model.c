// SPDX-License-Identifier: BSD-3-Clause
// Spreads measured work and traffic over a topology's tasks.
#include "control/tune/model.h"

#include <math.h>

#include "dataplane/base/memory.h"
#include "dataplane/runtime/wiring.h"

// The tasks that a component had in a trial, which are none if the trial did not have it.
static gale_task_range tasks_in(const struct trial *trial, const struct component *component)
{
	const struct component *measured = graph_find(&trial->topology->graph, component->name);
	return measured ? measured->tasks : (gale_task_range){ 0 };
}

static double work_of(const struct trial *trial, gale_task_range tasks)
{
	double total = 0;
	for (unsigned i = 0; i < tasks.count; i++)
		total += trial->work_ns[tasks.first + i];
	return total;
}

// Whether a bolt has a first stage depends on its parallelism. A stage that was not measured is
// given its owner's work, and an owner is given the work of measured stages that it now lacks.
static double work_of_stages(const struct tune_model *model, const struct workload *workload,
			     const struct component *component)
{
	const struct trial *trial = model->together;
	const gale_node *owner = node_of(component)->owner;
	const gale_node *measured = topology_find(trial->topology, component->name);
	if (measured == NULL)
		return owner ? work_of(trial, tasks_in(trial, &owner->component)) : 0;
	double total = 0;
	for (const gale_node *stage = measured->stage; stage; stage = stage->stage)
		if (!topology_find(workload->topology, stage->component.name))
			total += work_of(trial, stage->component.tasks);
	return total;
}

static bool feeds_single_tasks(const struct component *component)
{
	for (unsigned i = 0; i < component->output_count; i++)
		for (unsigned n = 0; n < component->outputs[i].subscriber_count; n++)
			if (component->outputs[i].subscribers[n]->target->tasks.count > 1)
				return false;
	return true;
}

// A sender's work includes its grouping, which is free when there is only one task to choose, and
// the narrow trial measured that case. If a component has as many tasks as in the trial, each keeps
// its own measurement, so that a skewed key shows.
static void add_work(const struct tune_model *model, struct workload *workload,
		     const struct component *component)
{
	const gale_node *node = node_of(component);
	const double stages = work_of_stages(model, workload, component);
	const bool staged = node->owner || node->stage || stages;
	const bool narrow = model->narrow && !staged && feeds_single_tasks(component);
	const struct trial *trial = narrow ? model->narrow : model->together;

	const gale_task_range tasks = component->tasks, measured = tasks_in(trial, component);
	const double mean = work_of(trial, measured) / tasks.count;
	for (unsigned i = 0; i < tasks.count; i++)
		workload->work[tasks.first + i] =
			stages / tasks.count +
			(measured.count == tasks.count ? trial->work_ns[measured.first + i] : mean);
}

// If the trial did not have this subscription, another one to the same stream stands in for it.
static double traffic_of(const struct trial *trial, const struct subscription *input)
{
	const struct component *source = graph_find(&trial->topology->graph, input->source->name);
	double tuples = 0;
	for (unsigned i = 0; source && i < source->outputs[input->stream].subscriber_count; i++) {
		const struct subscription *measured = source->outputs[input->stream].subscribers[i];
		tuples = trial->traffic[measured->number];
		if (strcmp(measured->target->name, input->target->name) == 0)
			break;
	}
	return tuples;
}

static void add_edges(const struct tune_model *model, struct workload *workload,
		      const struct subscription *input)
{
	const gale_task_range from = input->source->tasks, to = input->target->tasks;
	const unsigned first = workload->edge_count;
	for (unsigned f = 0; f < from.count; f++)
		for (unsigned t = 0; t < to.count; t++)
			if (grouping_joins(input->grouping, f, from.count, t, to.count))
				GALE_APPEND(workload->edges, workload->edge_count,
					    (struct workload_edge){ from.first + f, to.first + t });
	const double bytes = traffic_of(model->together, input) * input->delivered.size;
	for (unsigned i = first; i < workload->edge_count; i++) {
		workload->edges[i].share = 1.0 / (workload->edge_count - first);
		workload->edges[i].bytes = bytes * workload->edges[i].share;
	}
}

struct workload workload_new(const struct tune_model *model, const gale_topology *topology)
{
	const struct graph *graph = &topology->graph;
	struct workload workload = { &model->costs, topology,
				     gale_alloc(graph->task_count + 1, sizeof(double)) };
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		add_work(model, &workload, component);
		for (unsigned n = 0; component != graph->acker && n < component->input_count; n++)
			add_edges(model, &workload, component->inputs[n]);
	}
	return workload;
}

void model_calibrate(struct tune_model *model, const struct workload *workload,
		     const struct plan *plan, const struct trial *apart)
{
	struct workload_model *costs = &model->costs;
	double byte_ns = 0; // the bytes that crossed, each times the latency of its way
	for (unsigned i = 0; i < workload->edge_count; i++) {
		const struct workload_edge *edge = &workload->edges[i];
		byte_ns += edge->bytes *
			   costs->latency_ns[cpu_distance(workload_cpu(workload, plan, edge->from),
							  workload_cpu(workload, plan, edge->to))];
	}
	const gale_task_range all = { 1, plan->task_limit - 1 };
	const double extra = work_of(apart, all) - work_of(model->together, all);
	// A result outside these limits can only be noise.
	costs->byte_cost =
		fmax(LEAST_BYTE_COST, byte_ns ? fmin(extra / byte_ns, MOST_BYTE_COST) : 0);
	costs->input_rate = model->together->tuples / model->together->seconds / GALE_SECOND;
	costs->hop_ns = apart->queue_wait_ns;
	costs->service_ns = model->together->service_ns * workload->topology->graph.component_count;
}
