// SPDX-License-Identifier: BSD-3-Clause
// Builds the tuner's model from live measurements, and searches it near the running placement.
#include "control/pinning/proposal.h"

#include <math.h>

#include "control/pinning/anneal.h"

// Each move adds this share, divided by the number of lcores, to a score. So no task moves for
// nothing, and yet relieving one of several equally full lcores is worth a move.
#define MOVE_COST 0.01

#define NEARLY_FULLEST 0.75 // of the greatest load
#define WIDER_GAIN 1.03

// At least this share of a CPU that I/O threads run on is left to them, so others fill up first.
#define KEPT_FOR_IO 0.1

// Measuring the cost of crossing between CPUs would take them from the lcores. These are typical
// values, and the trial that follows decides.
#define BYTE_COST (MOST_BYTE_COST / 8)
#define SPINNING_HOP_NS 1000
#define SLEEPING_HOP_NS 20000

struct proposal_search {
	const struct proposal_request *request;
	const struct workload *workload;
	struct plan best;
	double best_score;
};

struct plan plan_copy(const struct plan *plan)
{
	struct plan copy = *plan;
	copy.tasks = gale_alloc(plan->task_limit, sizeof(*copy.tasks));
	memcpy(copy.tasks, plan->tasks, plan->task_limit * sizeof(*copy.tasks));
	return copy;
}

static unsigned count_moves(const struct proposal_search *search, const struct plan *from,
			    const struct plan *to)
{
	unsigned moves = 0;
	for (uint32_t id = 1; id < from->task_limit; id++)
		moves += plans_differ_at(search->workload->topology, from, to, id);
	return moves;
}

static double move_cost(const struct workload *workload)
{
	return MOVE_COST / workload->model->cpu_count;
}

static bool was_tried(const struct proposal_search *search, const struct plan *plan)
{
	for (unsigned i = 0; i < search->request->tried_count; i++)
		if (count_moves(search, &search->request->tried[i], plan) == 0)
			return true;
	return false;
}

static double keep_if_best(void *context, const struct plan *plan, double score)
{
	struct proposal_search *search = context;
	score *= 1 +
		 move_cost(search->workload) * count_moves(search, search->request->running, plan);
	if (score < search->best_score && !was_tried(search, plan)) {
		search->best_score = score;
		memcpy(search->best.tasks, plan->tasks, plan->task_limit * sizeof(*plan->tasks));
	}
	return score;
}

// Marks, by id, the tasks of the fullest lcores. The caller frees the result.
static bool *mark_crowded(const struct workload *workload, const struct plan *plan)
{
	const struct workload_model *model = workload->model;
	GALE_AUTO_FREE double *loads = gale_alloc(model->cpu_count, sizeof(*loads));
	double most = 0;
	for (uint32_t id = 1; id < plan->task_limit; id++) {
		const unsigned lcore = plan->tasks[id].lcore;
		loads[lcore] += workload->work[id] / (1 - model->taken[lcore]);
		most = fmax(most, loads[lcore]);
	}
	bool *crowded = gale_alloc(plan->task_limit, sizeof(*crowded));
	for (uint32_t id = 1; id < plan->task_limit; id++)
		crowded[id] = loads[plan->tasks[id].lcore] >= NEARLY_FULLEST * most;
	return crowded;
}

static void search_from_running(struct proposal_search *search, const bool *movable)
{
	struct plan plan = plan_copy(search->request->running);
	unsigned short random[3] = { 0 };
	anneal_plan(search->workload, &plan,
		    (struct anneal_settings){ 2 * move_cost(search->workload), random, keep_if_best,
					      search, movable });
	plan_free(&plan);
}

struct plan proposal_search(const struct proposal_request *request, const struct workload *workload,
			    double *gain)
{
	const double running_score = workload_score(workload, request->running);
	struct proposal_search search = { request, workload, plan_copy(request->running),
					  running_score };
	GALE_AUTO_FREE bool *crowded = mark_crowded(workload, request->running);
	search_from_running(&search, crowded);
	// Moving other tasks as well disturbs more of the run, so it has to be clearly better.
	const double crowded_score = search.best_score;
	search.best_score /= WIDER_GAIN;
	search_from_running(&search, NULL);
	const double score =
		search.best_score < crowded_score / WIDER_GAIN ? search.best_score : crowded_score;
	*gain = score > 0 ? running_score / score : 1;
	return search.best;
}

// Busy time includes what other threads took during the callbacks, which a move leaves behind.
static double work_of(const struct proposal_request *request, uint32_t id)
{
	const struct live_sample *measured = request->measured;
	const struct live_lcore *lcore = &measured->lcores[request->running->tasks[id].lcore];
	const double active_ns = fmax(lcore->running_ns + lcore->preempted_ns, lcore->busy_ns);
	return measured->tasks[id].busy_ns / measured->ns *
	       (1 - lcore->preempted_ns / fmax(active_ns, 1));
}

// An edge to another worker costs the same wherever its task is.
static void add_edges(struct workload *workload, const struct proposal_request *request,
		      const gale_task *task, const double *sent)
{
	const struct live_sample *measured = request->measured;
	for (unsigned i = 0; i < task->output_count; i++) {
		const struct edge *edge = task->outputs[i];
		const uint32_t to = edge->consumer->id;
		if (sent[i] > 0 && !edge->subscription->system &&
		    request->running->tasks[to].component)
			GALE_APPEND(
				workload->edges, workload->edge_count,
				(struct workload_edge){
					task->id, to,
					sent[i] * edge->subscription->delivered.size / measured->ns,
					fmin(sent[i] / fmax(measured->tasks[to].tuples, 1), 1) /
						edge->consumer->component->tasks.count });
	}
}

static struct workload measure_workload(const struct proposal_request *request,
					struct workload_model *model)
{
	const struct monitor *monitor = request->monitor;
	const struct live_sample *measured = request->measured;
	struct workload workload = { model, monitor->worker->topology,
				     gale_alloc(measured->task_limit, sizeof(double)) };
	const double *sent = measured->sent;
	for (uint32_t id = 1; id < measured->task_limit; id++) {
		const gale_task *task = monitor->tasks[id].task;
		if (!task)
			continue;
		workload.work[id] = work_of(request, id);
		model->service_ns += measured->tasks[id].busy_ns /
				     fmax(measured->tasks[id].batches, 1) /
				     task->component->tasks.count;
		add_edges(&workload, request, task, sent);
		sent += task->output_count;
	}
	return workload;
}

struct plan proposal_make(const struct proposal_request *request, double *gain)
{
	const gale_topology *topology = request->monitor->worker->topology;
	GALE_AUTO_FREE struct cpu *cpus = gale_alloc(topology->cpu_count, sizeof(*cpus));
	GALE_AUTO_FREE double *taken = gale_alloc(topology->cpu_count, sizeof(*taken));
	for (unsigned i = 0; i < topology->cpu_count; i++) {
		cpus[i] = *machine_cpu(&topology->machine, topology->cpus[i]);
		taken[i] = live_sample_taken(request->measured, i);
		if (CPU_ISSET(cpus[i].id, &request->running->io_cpus))
			taken[i] = fmax(taken[i], KEPT_FOR_IO);
	}
	struct workload_model model = {
		.goal = request->goal,
		.cpus = cpus,
		.cpu_count = topology->cpu_count,
		.taken = taken,
		.latency_ns = { [SAME_CORE] = 15,
				[SAME_CACHE] = 50,
				[SAME_NUMA_NODE] = 90,
				[OTHER_NUMA_NODE] = 200 },
		.byte_cost = BYTE_COST,
		.input_rate = 1,
		.hop_ns = topology->graph.busy_poll ? SPINNING_HOP_NS : SLEEPING_HOP_NS,
	};
	struct workload workload = measure_workload(request, &model);
	const struct plan plan = proposal_search(request, &workload, gain);
	workload_free(&workload);
	return plan;
}
