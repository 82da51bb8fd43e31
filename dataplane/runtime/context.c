// SPDX-License-Identifier: BSD-3-Clause
// What a task can learn of itself and its topology, and its timers.
#include <sys/param.h>

#include "dataplane/base/clock.h"
#include "dataplane/runtime/engine.h"

void *gale_shared(gale_task *task)
{
	return task->engine->shared[task->component->index];
}

const void *gale_options(const gale_task *task)
{
	return task->component->options;
}

void *gale_argument(const gale_task *task)
{
	return task->component->argument;
}

uint32_t gale_task_id(const gale_task *task)
{
	return task->id;
}

unsigned gale_task_index(const gale_task *task)
{
	return task->index;
}

unsigned gale_task_count(const gale_task *task)
{
	return task->peers.count;
}

unsigned gale_local_task_count(const gale_task *task)
{
	// The new tasks of a rebalance cannot be looked up while they are being prepared.
	if (!task->engine->share.worker_of)
		return task->peers.count;
	unsigned count = 0;
	for (unsigned i = 0; i < task->peers.count; i++)
		count += !engine_task(task->engine, task->peers.first + i)->remote;
	return count;
}

int gale_task_cpu(const gale_task *task)
{
	const struct lcore *lcore = task_lcore(task);
	return lcore ? lcore->cpu : -1;
}

const char *gale_component_name(const gale_task *task)
{
	return task->component->name;
}

const char *gale_topology_name(const gale_task *task)
{
	return task->engine->graph->name;
}

gale_task_range gale_tasks_of(const gale_task *task, const char *name)
{
	const struct component *component = graph_find(task->engine->graph, name);
	if (component == task->component)
		return task->peers;
	return component ? component->tasks : (gale_task_range){ 0 };
}

const char *gale_component_of(const gale_task *task, uint32_t id)
{
	const gale_task *other = engine_task(task->engine, id);
	return other ? other->component->name : NULL;
}

const gale_link *gale_input_link(const gale_task *task, unsigned input)
{
	return input < task->component->input_count ? &task->component->inputs[input]->link : NULL;
}

const gale_link *gale_output_link(const gale_task *task, unsigned index)
{
	for (unsigned i = 0; i < task->component->output_count; i++) {
		const struct output *output = &task->component->outputs[i];
		if (index < output->subscriber_count)
			return &output->subscribers[index]->link;
		index -= output->subscriber_count;
	}
	return NULL;
}

static const struct output *output_of(const gale_task *task, unsigned stream)
{
	return stream < task->component->output_count ? &task->component->outputs[stream] : NULL;
}

const char *gale_stream_name(const gale_task *task, unsigned stream)
{
	const struct output *output = output_of(task, stream);
	return output ? output->name : NULL;
}

const gale_schema *gale_input(const gale_task *task)
{
	const gale_link *link = gale_input_link(task, 0);
	return link ? link->schema : NULL;
}

const gale_schema *gale_output(const gale_task *task, unsigned stream)
{
	const struct output *output = output_of(task, stream);
	return output ? &output->written : NULL;
}

bool gale_subscribed(const gale_task *task, unsigned stream)
{
	const struct output *output = output_of(task, stream);
	return output && output->subscriber_count;
}

unsigned gale_current_input(const gale_task *task)
{
	return task->current_edge->subscription->input;
}

uint32_t gale_current_sender(const gale_task *task)
{
	return task->current_edge->producer->id;
}

bool gale_current_is_tracked(const gale_task *task)
{
	return task->current_edge->subscription->tracked && !task->keeps_rows;
}

bool gale_flow_order_matters(const gale_task *task)
{
	return task->component->flow_order_matters;
}

bool gale_order_matters(const gale_task *task)
{
	return task->component->order_matters;
}

bool gale_is_live(const gale_task *task)
{
	return task->component->live;
}

bool gale_is_tracked(const gale_task *task)
{
	return task->component->tracked && !task->keeps_rows;
}

bool gale_busy_polls(const gale_task *task)
{
	return task->engine->graph->busy_poll;
}

bool gale_should_yield(const gale_task *task)
{
	return gale_clock() - task->began >= task_budget(task);
}

void gale_wake(gale_task *task)
{
	if (!atomic_exchange(&task->woken, true))
		task_notify(task);
}

// A direct call from a producer can set a timer after the task has had its own turn in this round,
// so the lcore's deadline is updated here as well.
static void set_timer(const gale_task *task, int64_t *timer, int64_t time)
{
	*timer = time;
	if (task->in_callback)
		lcore_wake_at(task_lcore(task), time);
}

void gale_wake_after(gale_task *task, int64_t ns)
{
	task->set_timer = true;
	set_timer(task, &task->wake_at, MIN(task->wake_at, gale_after(gale_clock(), ns)));
}

void gale_tick_every(gale_task *task, int64_t ns)
{
	task->tick_period = ns;
	set_timer(task, &task->tick_at, ns > 0 ? gale_after(gale_clock(), ns) : NEVER);
}

int64_t gale_tick_period(const gale_task *task)
{
	return task->tick_period;
}

void *gale_scratch(gale_task *task, size_t size)
{
	return arena_alloc(&task->scratch, size);
}

void gale_request_stop(gale_task *task)
{
	engine_stop(task->engine);
}

bool gale_is_active(const gale_task *task)
{
	return atomic_load(&task->engine->active);
}

bool gale_stop_requested(const gale_task *task)
{
	return atomic_load(&task->engine->stopping);
}
