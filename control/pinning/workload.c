// SPDX-License-Identifier: BSD-3-Clause
// Sums the work and traffic of tasks by CPU.
#include "control/pinning/workload.h"

#include <math.h>

// The share of its load that a CPU also puts on its SMT sibling.
#define SIBLING_LOAD 0.6

// Among placements with the same busiest CPU, this weight prefers the one with less work in all.
#define TOTAL_WEIGHT 0.02

#define MOST_UTILISATION 0.99

// A spout's work grows by about this factor on another NUMA node than its device's.
#define REMOTE_DEVICE_WORK 1.5

void workload_free(struct workload *workload)
{
	free(workload->work);
	free(workload->edges);
}

static double work_on(const struct workload *workload, const struct plan *plan, uint32_t task)
{
	const struct component *component = plan->tasks[task].component;
	const int node = component ? node_of(component)->numa_node : -1;
	const bool remote = node >= 0 && node != workload_cpu(workload, plan, task)->numa_node;
	return workload->work[task] * (remote ? REMOTE_DEVICE_WORK : 1);
}

double workload_score(const struct workload *workload, const struct plan *plan)
{
	const struct workload_model *model = workload->model;
	const struct cpu *end = model->cpus + model->cpu_count;
	double loads[CPU_SETSIZE], core_loads[CPU_SETSIZE], hops = 0;
	for (const struct cpu *cpu = model->cpus; cpu < end; cpu++)
		loads[cpu->id] = core_loads[cpu->core] = 0;
	for (uint32_t id = 1; id < plan->task_limit; id++) {
		const double work = work_on(workload, plan, id);
		loads[workload_cpu(workload, plan, id)->id] += work;
		core_loads[workload_cpu(workload, plan, id)->core] += work;
	}
	for (unsigned i = 0; i < workload->edge_count; i++) {
		const struct workload_edge *edge = &workload->edges[i];
		const struct cpu *from = workload_cpu(workload, plan, edge->from),
				 *to = workload_cpu(workload, plan, edge->to);
		const double half = edge->bytes * model->byte_cost *
				    model->latency_ns[cpu_distance(from, to)] / 2;
		loads[from->id] += half;
		loads[to->id] += half;
		core_loads[from->core] += half;
		core_loads[to->core] += half;
		hops += from == to ? 0 : edge->share;
	}

	double most = 0, squares = 0;
	for (const struct cpu *cpu = model->cpus; cpu < end; cpu++) {
		const double own = loads[cpu->id];
		const double left = model->taken ? 1 - model->taken[cpu - model->cpus] : 1;
		const double load =
			(own + SIBLING_LOAD * fmin(core_loads[cpu->core] - own, own)) / left;
		most = fmax(most, load);
		squares += load * load;
	}
	const double ns = most + TOTAL_WEIGHT * sqrt(squares);
	if (model->goal == GOAL_THROUGHPUT)
		return ns;
	const double utilisation = ns * model->input_rate;
	return (model->service_ns + hops * model->hop_ns) * (1 + utilisation) /
	       (1 - fmin(utilisation, MOST_UTILISATION));
}
