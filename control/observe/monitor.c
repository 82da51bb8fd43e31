// SPDX-License-Identifier: BSD-3-Clause
// The periodic look at a worker: the watchdog, the stall log, ring fills and each second's close.
#include "control/observe/monitor.h"

#include <stdlib.h>

#include <gale/memory.h>

#include "control/observe/fields.h"

#define LOOK_PERIOD (GALE_SECOND / LOOKS_A_SECOND)
#define NEARLY_FULL 0.75

// Looks are counted, not time, so that a process that was suspended raises no alarm.
enum { STUCK_LOOKS = LOOKS_A_SECOND };

void monitor_init(struct monitor *monitor, gale_worker *worker)
{
	struct engine *engine = &worker->engine;
	*monitor = (struct monitor){
		.worker = worker,
		.engine = engine,
		.components = gale_alloc(engine->graph->component_count, sizeof(struct series)),
		.edges =
			gale_alloc(worker->topology->subscription_count + 1, sizeof(struct series)),
		.lcores = gale_alloc(engine->lcore_count, sizeof(struct lcore_watch)),
	};
	monitor_catch_up(monitor);
	monitor_begin(monitor);
}

void monitor_begin(struct monitor *monitor)
{
	monitor->started_at = gale_clock();
	monitor->second_ends_at = monitor->started_at + GALE_SECOND;
}

void monitor_end(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->engine->shape_lock);
	monitor_catch_up(monitor);
	monitor->ended_at = gale_clock();
	pthread_mutex_unlock(&monitor->engine->shape_lock);
}

void monitor_destroy(struct monitor *monitor)
{
	series_clear(&monitor->series);
	for (unsigned i = 0; i < monitor->engine->graph->component_count; i++)
		series_clear(&monitor->components[i]);
	for (unsigned i = 0; i <= monitor->worker->topology->subscription_count; i++)
		series_clear(&monitor->edges[i]);
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++)
		series_clear(&monitor->lcores[i].series);
	for (uint32_t id = 0; id < monitor->task_limit; id++)
		series_clear(&monitor->tasks[id].series);
	for (unsigned i = 0; i < monitor->port_count; i++) {
		series_clear(&monitor->ports[i].series);
		free(monitor->ports[i].name);
	}
	free(monitor->components);
	free(monitor->edges);
	free(monitor->lcores);
	free(monitor->tasks);
	free(monitor->ports);
}

// A rebalance replaces tasks, and may give their ids to others.
static void follow_tasks(struct monitor *monitor)
{
	const int64_t since = monitor->task_limit ? gale_clock() : 0;
	while (monitor->task_limit < monitor->engine->task_limit)
		GALE_APPEND(monitor->tasks, monitor->task_limit, (struct task_watch){ 0 });
	for (uint32_t id = 1; id < monitor->task_limit; id++) {
		const gale_task *task = local_task(monitor->engine, id);
		const gale_task *present = task && !task->replaced ? task : NULL;
		struct task_watch *watch = &monitor->tasks[id];
		if (watch->task == present)
			continue;
		if (task && task->replaced)
			histogram_add(&monitor->replaced_arrival, &task->stats->arrival);
		series_clear(&watch->series);
		*watch = (struct task_watch){ .task = present, .since = since };
		if (present)
			counts_add(&watch->inherited, present);
	}
}

static void collect_stalls(struct monitor *monitor, struct lcore *lcore)
{
	for (struct logged_stall entry = { .cpu = lcore->cpu }; stall_take(lcore, &entry.stall);) {
		const gale_task *task = engine_task(monitor->engine, entry.stall.task);
		entry.component = task ? task->component : NULL;
		entry.index = task ? task->index : 0;
		stall_log_add(&monitor->stalls, &entry);
		if (task && entry.stall.cause != STALL_PREEMPTED)
			monitor->tasks[task->id].stalls++;
	}
}

void monitor_catch_up(struct monitor *monitor)
{
	follow_tasks(monitor);
	for (unsigned i = 0; i < monitor->engine->lcore_count; i++)
		collect_stalls(monitor, &monitor->engine->lcores[i]);
}

struct series *monitor_port_series(struct monitor *monitor, const char *name)
{
	for (unsigned i = 0; i < monitor->port_count; i++)
		if (strcmp(monitor->ports[i].name, name) == 0)
			return &monitor->ports[i].series;
	GALE_APPEND(monitor->ports, monitor->port_count,
		    (struct port_watch){ .name = gale_strdup(name) });
	return &monitor->ports[monitor->port_count - 1].series;
}

int64_t monitor_stuck_ns(const struct monitor *monitor, const gale_task *task)
{
	const struct lcore *lcore = task_lcore(task);
	if (lcore == NULL)
		return 0;
	const struct lcore_watch *watch = &monitor->lcores[lcore - monitor->engine->lcores];
	return watch->running == task->id && watch->looks_still >= STUCK_LOOKS
		       ? watch->looks_still * LOOK_PERIOD
		       : 0;
}

static void watch_lcore(const struct lcore *lcore, struct lcore_watch *watch)
{
	const uint64_t rounds = gale_counter_get(&lcore->stats.rounds);
	const uint64_t running = gale_counter_get(&lcore->running);
	const bool still = running && running == watch->running && rounds == watch->rounds;
	watch->rounds = rounds;
	watch->running = running;
	watch->looks_still = still ? watch->looks_still + 1 : 0;
	const gale_task *task = engine_task(lcore->engine, running);
	if (task && watch->looks_still == STUCK_LOOKS) {
		fprintf(stderr, "gale: %s:%u has not returned for a second, and holds up CPU %d\n",
			task->component->name, task->index, lcore->cpu);
	}
}

static void close_second(struct monitor *monitor)
{
	const struct engine *engine = monitor->engine;
	struct survey *survey = survey_new(monitor);
	union reading reading;

	series_close_second(&monitor->series, &survey->topology, sizeof(survey->topology));
	for (unsigned i = 0; i < engine->graph->component_count; i++)
		series_close_second(&monitor->components[i], &survey->components[i],
				    sizeof(reading.component));
	for (unsigned i = 0; i <= monitor->worker->topology->subscription_count; i++)
		series_close_second(&monitor->edges[i], &survey->edges[i], sizeof(reading.edge));
	for (unsigned i = 0; i < engine->lcore_count; i++) {
		survey_lcore(survey, &engine->lcores[i], &reading.lcore);
		series_close_second(&monitor->lcores[i].series, &reading, sizeof(reading.lcore));
	}
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		struct task_watch *watch = &monitor->tasks[id];
		if (watch->task) {
			survey_task(survey, watch->task, &reading.task);
			series_close_second(&watch->series, &reading, sizeof(reading.task));
		}
	}
	const char *name;
	json_t *counters;
	json_object_foreach(survey->ports, name, counters) {
		reading.port = survey_port(survey, name);
		series_close_second(monitor_port_series(monitor, name), &reading,
				    sizeof(reading.port));
	}
	monitor->second_ends_at = survey->now + GALE_SECOND;
	survey_free(survey);
}

void monitor_look(struct monitor *monitor)
{
	struct engine *engine = monitor->engine;
	pthread_mutex_lock(&engine->shape_lock);
	monitor_catch_up(monitor);
	for (unsigned i = 0; i < engine->lcore_count; i++)
		watch_lcore(&engine->lcores[i], &monitor->lcores[i]);
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		const gale_task *task = local_task(engine, id);
		monitor->tasks[id].looks++;
		monitor->tasks[id].looks_full += task && task_ring_fill(task) >= NEARLY_FULL;
	}
	if (gale_clock() > monitor->second_ends_at - LOOK_PERIOD / 2)
		close_second(monitor);
	pthread_mutex_unlock(&engine->shape_lock);
}
