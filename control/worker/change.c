// SPDX-License-Identifier: BSD-3-Clause
// Changes the placement of a running topology.
#include <unistd.h>

#include "control/worker/checkpoint/checkpoints.h"
#include "control/worker/worker.h"
#include "dataplane/base/clock.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/locality.h"
#include "dataplane/runtime/obstacles.h"
#include "dataplane/runtime/replace.h"

#define MOVE_TIMEOUT (5 * GALE_SECOND)
#define CHECKPOINT_TIMEOUT (10 * GALE_SECOND)

static const char ending[] = "the topology is ending";

static char *find_component(const gale_worker *worker, const char *name, struct component **found)
{
	const struct graph *graph = worker->engine.graph;
	*found = graph_find(graph, name);
	if (*found)
		return NULL;
	gale_speller speller = { .typed = name };
	for (unsigned i = 0; i < graph->component_count; i++)
		gale_speller_offer(&speller, graph->components[i]->name);
	return gale_sprintf("%s has no component \"%s\"%s", graph->name, name, speller.hint);
}

// A task is named as "split:1", or as "split" if that component has only one.
static char *find_task(const gale_worker *worker, const char *name, gale_task **task)
{
	const char *colon = strchr(name, ':');
	char *component_name = gale_sprintf("%.*s", (int)strcspn(name, ":"), name), *end = NULL;
	struct component *component;
	char *error = find_component(worker, component_name, &component);
	free(component_name);
	if (error)
		return error;

	const unsigned count = component->tasks.count;
	const unsigned long index = colon ? strtoul(colon + 1, &end, 10) : 0;
	if (colon ? end == colon + 1 || *end || index >= count : count > 1)
		return gale_sprintf("there is no task \"%s\"; the last of %s is %s:%u", name,
				    component->name, component->name, count - 1);
	*task = component_task(&worker->engine, component, index);
	return (*task)->remote ? gale_sprintf("%s runs in another worker", name) : NULL;
}

static bool is_moving(const gale_worker *worker)
{
	return worker->moving && task_lcore(worker->moving) != worker->destination;
}

// A move that times out here still happens, once the callback that delays it has returned.
static char *await_move(gale_worker *worker)
{
	for (const int64_t deadline = gale_clock() + MOVE_TIMEOUT; is_moving(worker); usleep(20)) {
		if (atomic_load(&worker->engine.halted))
			return gale_strdup(ending);
		if (gale_clock() > deadline)
			return gale_sprintf(
				"%s:%u has yet to move, because a callback does not return",
				worker->moving->component->name, worker->moving->index);
	}
	if (worker->moving)
		locality_follow(worker->moving);
	worker->moving = NULL;
	return NULL;
}

static char *move(gale_worker *worker, const char *name, int cpu)
{
	struct engine *engine = &worker->engine;
	gale_task *task = NULL;
	char *error = find_task(worker, name, &task);
	if (error || task_lcore(task)->cpu == cpu)
		return error;
	for (struct lcore *lcore = engine->lcores; lcore < engine->lcores + engine->lcore_count;
	     lcore++) {
		if (lcore->cpu == cpu) {
			worker->moving = task;
			worker->destination = lcore;
			lcore_move(task, lcore);
			return await_move(worker);
		}
	}
	return gale_sprintf("%s has no lcore on CPU %d (see --cores)", engine->graph->name, cpu);
}

static char *rebalance(gale_worker *worker, const char *name, unsigned count)
{
	struct engine *engine = &worker->engine;
	struct component *component;
	char *error = find_component(worker, name, &component);
	if (error)
		return error;
	if (count < 1 || count > MAX_PARALLELISM)
		return gale_sprintf("parallelism must be from 1 to %d", MAX_PARALLELISM);

	const char *obstacle = replace_obstacle(engine, component, count);
	if (!obstacle && node_of(component)->device_count)
		obstacle = "its ports were opened with queues for the tasks that it has";
	if (!obstacle && !budget_fits_tasks(engine, component, count))
		obstacle = "the buffers of so many tasks and their edges do not fit in --memory";
	if (!obstacle && count != component->tasks.count) {
		struct plan running = worker_plan(worker);
		unsigned lcores[count];
		obstacle =
			plan_rebalance(worker->topology, &running, component, count, lcores)
				? replace_tasks(engine, component, count, lcores)
				: "a new task is pinned to a CPU that has no lcore (see --cores)";
		plan_free(&running);
		budget_count_fixed(engine);
		locality_follow_all(engine);
	}
	return obstacle ? gale_sprintf("%s cannot be rebalanced: %s", name, obstacle) : NULL;
}

static char *begin_change(gale_worker *worker)
{
	pthread_mutex_lock(&worker->change_lock);
	return atomic_load(&worker->engine.halted) ? gale_strdup(ending) : await_move(worker);
}

char *worker_move(gale_worker *worker, const char *task, int cpu)
{
	char *error = begin_change(worker) ?: move(worker, task, cpu);
	pthread_mutex_unlock(&worker->change_lock);
	return error;
}

// A barrier must not pass while the edges change.
static char *rebalance_between_checkpoints(gale_worker *worker, const char *name, unsigned count)
{
	if (!worker->checkpoints)
		return rebalance(worker, name, count);
	const struct timespec until = gale_timespec(gale_now().ns + CHECKPOINT_TIMEOUT);
	if (pthread_mutex_timedlock(&worker->checkpoints->lock, &until))
		return gale_sprintf("%s cannot be rebalanced: a checkpoint does not finish", name);
	char *error = worker->checkpoints->barriers.last ? gale_strdup(ending)
							 : rebalance(worker, name, count);
	pthread_mutex_unlock(&worker->checkpoints->lock);
	return error;
}

char *worker_rebalance(gale_worker *worker, const char *component, unsigned tasks)
{
	char *error =
		begin_change(worker) ?: rebalance_between_checkpoints(worker, component, tasks);
	pthread_mutex_unlock(&worker->change_lock);
	return error;
}

struct plan worker_plan(const gale_worker *worker)
{
	const struct engine *engine = &worker->engine;
	struct plan plan = { .task_limit = engine->task_limit, .io_cpus = engine->io_cpus };
	plan.tasks = gale_alloc(plan.task_limit, sizeof *plan.tasks);
	for (uint32_t id = 1; id < plan.task_limit; id++) {
		const gale_task *task = engine->tasks[id];
		if (!task || task->remote || task->replaced)
			continue;
		const struct lcore *lcore = task_lcore(task) ?: worker->destination;
		plan.tasks[id] = (struct placed){ task->component, task->index,
						  lcore - engine->lcores, "running there" };
	}
	return plan;
}
