// SPDX-License-Identifier: BSD-3-Clause
// Spreads measured costs and traffic over a topology's tasks, and sums them by CPU.
#include "control/tune/model.h"

#include <math.h>
#include <sched.h>
#include <sys/param.h>

#include "control/observe/fields.h"
#include "dataplane/base/memory.h"

// The share of its load that a CPU also puts on its SMT sibling.
#define SIBLING_LOAD 0.6

// Even perfectly prefetched, a byte costs this share of a cache line's latency.
#define LEAST_BYTE_COST (1.0 / (64 * 32))

// Among placements with the same busiest CPU, this prefers less work in all.
#define TOTAL_WEIGHT 0.02

#define MOST_UTILISATION 0.99

static double per_tuple(const json_t *stats, double amount)
{
	return amount / fmax(number_at(stats, "tuples"), 1);
}

// The work of a component's tasks in the trial: their sum, and each in `work` if there is room.
static double measured_work(const json_t *stats, const char *component, double *work, unsigned room,
			    unsigned *count)
{
	double total = 0;
	json_t *task;
	size_t i;
	*count = 0;
	json_array_foreach(member(stats, "tasks"), i, task) {
		if (component && !text_is(task, "component", component))
			continue;
		const double cost = per_tuple(stats, number_at(task, "busy_ns"));
		if (*count < room)
			work[*count] = cost;
		total += cost;
		++*count;
	}
	return total;
}

// A first stage comes and goes with the parallelism, and takes its work from its owner or leaves
// it there.
static double work_of_stages(const struct workload *workload, const struct component *component)
{
	const json_t *stats = workload->model->together;
	json_t *components = member(stats, "components"), *measured;
	const gale_node *owner = node_of(component)->owner;
	unsigned count;
	if (owner && member(components, component->name) == NULL)
		return measured_work(stats, owner->component.name, NULL, 0, &count);

	double total = 0;
	const char *name;
	const size_t length = strlen(component->name);
	json_object_foreach(components, name, measured)
		if (strncmp(name, component->name, length) == 0 && name[length] == '.' &&
		    !graph_find(workload->graph, name))
			total += measured_work(stats, name, NULL, 0, &count);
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

// A sender pays for its grouping, which costs nothing if there is only one task to choose, so it
// has two prices. With as many tasks as were measured, each keeps its own share, which shows a
// skewed key.
static void add_work(struct workload *workload, const struct component *component)
{
	const struct model *model = workload->model;
	const gale_node *node = node_of(component);
	const double stages = work_of_stages(workload, component);
	const bool staged = node->owner || node->stage || stages;
	const bool narrow = model->narrow && !staged && feeds_single_tasks(component);

	double *work = &workload->work[component->tasks.first - 1];
	const unsigned tasks = component->tasks.count;
	unsigned measured;
	const double total = measured_work(narrow ? model->narrow : model->together,
					   component->name, work, tasks, &measured);
	for (unsigned i = 0; i < tasks; i++)
		work[i] = (measured == tasks ? work[i] : total / tasks) + stages / tasks;
}

static double tuples_on(const json_t *stats, const struct subscription *input)
{
	json_t *edge;
	size_t i;
	json_array_foreach(member(stats, "edges"), i, edge)
		if (text_is(edge, "from", input->source->name) &&
		    text_is(edge, "to", input->target->name) &&
		    text_is(edge, "stream", input->link.stream))
			return per_tuple(stats, number_at(edge, "tuples"));
	const json_t *source = member(member(stats, "components"), input->source->name);
	return per_tuple(stats, number_at(source, "emitted"));
}

// The pairs are those of dataplane/runtime/wiring.c.
static void add_transfers(struct workload *workload, const struct subscription *input)
{
	const gale_task_range from = input->source->tasks, to = input->target->tasks;
	const unsigned targets = input->grouping == GROUPING_GLOBAL ? 1 : to.count;
	const unsigned groups =
		input->grouping == GROUPING_LOCAL_OR_SHUFFLE ? MIN(from.count, targets) : 1;
	const double bytes = tuples_on(workload->model->together, input) * input->delivered.size;
	const double share = (double)groups / (from.count * targets);
	for (unsigned f = 0; f < from.count; f++)
		for (unsigned t = f % groups; t < targets; t += groups)
			GALE_APPEND(workload->transfers, workload->transfer_count,
				    (struct transfer){ from.first - 1 + f, to.first - 1 + t,
						       bytes * share, share });
}

struct workload workload_new(const struct model *model, const struct graph *graph)
{
	struct workload workload = { model, graph, .task_count = graph->task_count };
	workload.work = gale_alloc(graph->task_count, sizeof(*workload.work));
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		add_work(&workload, component);
		for (unsigned n = 0; component != graph->acker && n < component->input_count; n++)
			add_transfers(&workload, component->inputs[n]);
	}
	return workload;
}

void workload_free(struct workload *workload)
{
	free(workload->work);
	free(workload->transfers);
}

static double latency_between(const struct model *model, unsigned a, unsigned b)
{
	return a == b ? 0 : model->latency_ns[cpu_distance(&model->cpus[a], &model->cpus[b])];
}

double workload_score(const struct workload *workload, const unsigned *seats)
{
	const struct model *model = workload->model;
	double loads[model->cpu_count], core_loads[CPU_SETSIZE], hops = 0;
	for (unsigned seat = 0; seat < model->cpu_count; seat++)
		loads[seat] = core_loads[model->cpus[seat].core] = 0;
	for (unsigned task = 0; task < workload->task_count; task++)
		loads[seats[task]] += workload->work[task];
	for (unsigned i = 0; i < workload->transfer_count; i++) {
		const struct transfer *transfer = &workload->transfers[i];
		const unsigned from = seats[transfer->from], to = seats[transfer->to];
		const double cost =
			transfer->bytes * model->byte_cost * latency_between(model, from, to);
		loads[from] += cost / 2;
		loads[to] += cost / 2;
		hops += from == to ? 0 : transfer->share;
	}

	for (unsigned seat = 0; seat < model->cpu_count; seat++)
		core_loads[model->cpus[seat].core] += loads[seat];
	double most = 0, squares = 0;
	for (unsigned seat = 0; seat < model->cpu_count; seat++) {
		const double siblings = core_loads[model->cpus[seat].core] - loads[seat];
		const double load = loads[seat] + SIBLING_LOAD * fmin(siblings, loads[seat]);
		most = fmax(most, load);
		squares += load * load;
	}
	const double pace = most + TOTAL_WEIGHT * sqrt(squares);
	if (model->goal == GOAL_THROUGHPUT)
		return pace;
	const double utilisation = pace * number_at(model->together, "rate") / GALE_SECOND;
	return (model->service_ns + hops * model->hop_ns) * (1 + utilisation) /
	       (1 - fmin(utilisation, MOST_UTILISATION));
}

json_t *workload_placement(const struct workload *workload, const unsigned *seats)
{
	json_t *placement = json_object();
	for (unsigned i = 0; i < workload->graph->component_count; i++) {
		const struct component *component = workload->graph->components[i];
		json_t *cpus = json_array();
		for (unsigned t = 0; t < component->tasks.count; t++) {
			const unsigned seat = seats[component->tasks.first - 1 + t];
			json_array_append_new(cpus, json_integer(workload->model->cpus[seat].id));
		}
		json_object_set_new(placement, component->name, cpus);
	}
	return placement;
}

// The mean over all tasks' batches.
static double mean_of(const json_t *stats, const char *histogram)
{
	double sum = 0, count = 0;
	json_t *task;
	size_t i;
	json_array_foreach(member(stats, "tasks"), i, task) {
		sum += number_at(member(task, histogram), "sum");
		count += number_at(member(task, histogram), "count");
	}
	return sum / fmax(count, 1);
}

void model_calibrate(struct model *model, const struct workload *workload, const unsigned *seats,
		     const json_t *apart)
{
	double exposure = 0;
	for (unsigned i = 0; i < workload->transfer_count; i++) {
		const struct transfer *transfer = &workload->transfers[i];
		exposure += transfer->bytes *
			    latency_between(model, seats[transfer->from], seats[transfer->to]);
	}
	unsigned count;
	const double extra = measured_work(apart, NULL, NULL, 0, &count) -
			     measured_work(model->together, NULL, NULL, 0, &count);
	// No byte costs more than an unprefetched line's share; the rest is noise.
	model->byte_cost = fmax(LEAST_BYTE_COST, exposure ? fmin(extra / exposure, 1.0 / 64) : 0);
	model->hop_ns = mean_of(apart, "queue_wait_ns");
	model->service_ns =
		mean_of(model->together, "service_ns") * workload->graph->component_count;
}
