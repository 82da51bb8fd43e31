// SPDX-License-Identifier: BSD-3-Clause
// Builds the engine, and passes requests to its lcores.
#include "dataplane/runtime/engine.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/tap.h"
#include "dataplane/runtime/wiring.h"

struct component *graph_find(const struct graph *graph, const char *name)
{
	for (unsigned i = 0; i < graph->component_count; i++)
		if (strcmp(graph->components[i]->name, name) == 0)
			return graph->components[i];
	return NULL;
}

gale_task *first_local_task(const struct engine *engine, const struct component *component)
{
	for (unsigned i = 0; i < component->tasks.count; i++)
		if (!component_task(engine, component, i)->remote)
			return component_task(engine, component, i);
	return NULL;
}

void engine_add_task(struct engine *engine, gale_task *task)
{
	while (engine->task_limit <= task->id)
		GALE_APPEND(engine->tasks, engine->task_limit, NULL);
	engine->tasks[task->id] = task;
	if (!task->remote)
		atomic_fetch_add(&engine->unfinished, 1);
}

void engine_init(struct engine *engine, struct graph *graph, const struct share *share,
		 const int *cpus, unsigned lcore_count)
{
	engine->graph = graph;
	if (share)
		engine->share = *share;
	engine->active = true;
	engine->stop_at = NEVER;
	engine->changed_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	pthread_mutex_init(&engine->shape_lock, NULL);

	cpu_set_t distinct;
	CPU_ZERO(&distinct);
	engine->lcores = alloc_lines(lcore_count * sizeof *engine->lcores);
	engine->lcore_count = lcore_count;
	for (unsigned i = 0; i < lcore_count; i++) {
		lcore_init(&engine->lcores[i], engine, cpus[i]);
		CPU_SET(cpus[i], &distinct);
	}
	engine->crowded = (unsigned)CPU_COUNT(&distinct) < lcore_count;

	taps_init(engine);
	engine->shared = gale_alloc(graph->component_count, sizeof *engine->shared);
	for (unsigned i = 0; i < graph->component_count; i++) {
		const struct component *component = graph->components[i];
		engine->shared[i] = alloc_lines(component->type->shared_size);
		for (unsigned index = 0; index < component->tasks.count; index++) {
			const uint32_t worker =
				engine_worker_of(engine, component->tasks.first + index);
			engine_add_task(engine, task_new(engine, component, component->tasks, index,
							 worker != engine->share.worker));
		}
	}
	for (unsigned i = 0; i < graph->component_count; i++)
		wire_component(engine, graph->components[i]);
	budget_count_fixed(engine);
}

void engine_destroy(struct engine *engine)
{
	for (uint32_t id = 0; id < engine->task_limit; id++)
		if (engine->tasks[id])
			task_free(engine->tasks[id]);
	for (unsigned i = 0; i < engine->lcore_count; i++)
		lcore_destroy(&engine->lcores[i]);
	for (unsigned i = 0; i < engine->graph->component_count; i++)
		free(engine->shared[i]);
	taps_destroy(engine);
	free(engine->shared);
	free(engine->tasks);
	free(engine->lcores);
	free(engine->failure);
	close(engine->changed_fd);
	pthread_mutex_destroy(&engine->shape_lock);
}

void engine_wake(struct engine *engine)
{
	for (unsigned i = 0; i < engine->lcore_count; i++)
		lcore_wake(&engine->lcores[i]);
}

static void announce_change(struct engine *engine)
{
	engine_wake(engine);
	eventfd_write(engine->changed_fd, 1);
}

void engine_stop(struct engine *engine)
{
	atomic_store(&engine->stop_at, NEVER);
	atomic_store(&engine->stopping, true);
	announce_change(engine);
}

void engine_halt(struct engine *engine)
{
	atomic_store(&engine->halted, true);
	announce_change(engine);
}

void engine_fail(struct engine *engine, char *message)
{
	char *none = NULL;
	if (!atomic_compare_exchange_strong(&engine->failure, &none, message))
		free(message);
}

void engine_fail_pending(struct engine *engine)
{
	atomic_fetch_add(&engine->losses, 1);
	engine_wake(engine);
}

void engine_task_finished(struct engine *engine)
{
	if (atomic_fetch_sub(&engine->unfinished, 1) == 1)
		announce_change(engine);
}

bool engine_park(struct engine *engine, int64_t deadline)
{
	atomic_store(&engine->parking, true);
	engine_wake(engine);
	while (atomic_load(&engine->parked) < engine->lcore_count) {
		if (atomic_load(&engine->halted) || gale_clock() > deadline)
			return false;
		usleep(10);
	}
	return true;
}

// Waits until every lcore has left park(), or the next engine_park could count one that is leaving.
void engine_unpark(struct engine *engine)
{
	atomic_store(&engine->parking, false);
	engine_wake(engine);
	while (atomic_load(&engine->parked))
		usleep(10);
}
