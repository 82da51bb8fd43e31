// SPDX-License-Identifier: BSD-3-Clause
// Rebalancing. The sources of a bolt are held back until nothing is on its edges, so each key's
// tuples keep their order. The edges are then led to the new tasks, which keep their input waiting
// until the old ones have handed their stores over (stores/handover.c). A spout is held
// back itself, until its rows have left its edges and only windows or sinks hold its trees.
#include "dataplane/runtime/replace.h"

#include <unistd.h>

#include <gale/memory.h>
#include <gale/migrate.h>

#include "dataplane/runtime/obstacles.h"
#include "dataplane/runtime/report.h"
#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"
#include "dataplane/runtime/wiring.h"

#define DRAIN_TIMEOUT (5 * GALE_SECOND)
#define UNHELD_WAIT (500 * GALE_MILLISECOND)
#define HANDOVER_POLL_US 500

struct successors {
	gale_task **tasks;
	unsigned count;
	bool hands_over; // by stores, once the lcores run again
};

unsigned gale_heir_count(const gale_task *task)
{
	return task->successors->count;
}

gale_task *gale_heir(gale_task *task, unsigned index)
{
	return task->successors->tasks[index];
}

gale_task *gale_heir_of(gale_task *task, const void *row)
{
	const struct subscription *input = task->component->inputs[0];
	if (input->grouping != GROUPING_FIELDS && input->grouping != GROUPING_PARTIAL_KEY)
		return gale_heir(task, input->grouping == GROUPING_GLOBAL
					       ? 0
					       : task->index % gale_heir_count(task));

	const gale_list names = input->link.fields;
	gale_field key[names.count];
	for (size_t i = 0; i < names.count; i++)
		key[i] = *gale_schema_find(&input->delivered, names.items[i]);
	return gale_heir(task, grouping_target(key, names.count, input->symmetric, row,
					       gale_heir_count(task)));
}

// The subscriptions into and out of a component, by an index; NULL past the last.
static const struct subscription *adjacent(const struct component *component, unsigned index)
{
	if (index < component->input_count)
		return component->inputs[index];
	index -= component->input_count;
	for (unsigned i = 0; i < component->output_count; i++) {
		if (index < component->outputs[i].subscriber_count)
			return component->outputs[i].subscribers[index];
		index -= component->outputs[i].subscriber_count;
	}
	return NULL;
}

static void hold_sources_back(struct engine *engine, const struct component *component, bool held)
{
	for (unsigned t = 0; is_spout(component) && t < component->tasks.count; t++)
		atomic_store(&component_task(engine, component, t)->held_back, held);
	for (unsigned i = 0; i < component->input_count; i++) {
		const struct component *source = component->inputs[i]->source;
		for (unsigned t = 0; t < source->tasks.count; t++)
			atomic_store(&component_task(engine, source, t)->held_back, held);
	}
	engine_wake(engine);
}

static bool is_quiet(const gale_task *task)
{
	const bool idle = is_spout(task->component)
				  ? !task->trees || trees_all_parked(task)
				  : !task->markers_pending && task->resume != GALE_BUSY &&
					    !task->woken && !task->in_flight;
	bool quiet = task_has_ended(task) || (task->phase == TASK_RUNNING && idle && !task->frozen);
	for (unsigned i = 0; i < task->input_count; i++)
		quiet &= edge_is_empty(task->inputs[i]);
	for (unsigned i = 0; i < task->output_count; i++) {
		const struct edge *edge = task->outputs[i];
		quiet &= edge->subscription->system ||
			 (edge_is_empty(edge) && edge->consumer->phase != TASK_FLUSHING);
	}
	return quiet;
}

// With the lcores parked. Sets `ending` if no task has more input to come.
static bool all_are_quiet(const struct engine *engine, const struct component *component,
			  bool *ending)
{
	bool quiet = true;
	*ending = true;
	for (unsigned i = 0; i < component->tasks.count; i++) {
		const gale_task *task = component_task(engine, component, i);
		quiet &= is_quiet(task);
		*ending &= task->ending != 0;
	}
	return quiet;
}

// With the lcores parked. While a step back in time is passing the component, its sources must run
// on, since the inputs that have reached the step are paused until the others do.
static bool step_is_passing(const struct engine *engine, const struct component *component)
{
	for (unsigned t = 0; t < component->tasks.count; t++) {
		const gale_task *task = component_task(engine, component, t);
		if (!task_has_ended(task) && !component->sets_time &&
		    task->timeline.steps != component_task(engine, component, 0)->timeline.steps)
			return true;
		for (unsigned i = 0; i < task->input_count; i++)
			if (task->inputs[i]->paused)
				return true;
		for (unsigned i = 0; i < task->output_count; i++)
			if (task->outputs[i]->paused)
				return true;
	}
	return false;
}

// On success the lcores stay parked.
static const char *park_when_quiet(struct engine *engine, const struct component *component,
				   unsigned count)
{
	const int64_t deadline = gale_clock() + DRAIN_TIMEOUT;
	for (bool ending = false; gale_clock() < deadline; usleep(100)) {
		const bool parked = engine_park(engine, deadline);
		const bool stepping = parked && step_is_passing(engine, component);
		const bool quiet = parked && all_are_quiet(engine, component, &ending) && !stepping;
		const char *obstacle =
			parked ? replace_obstacle_while_parked(engine, component, count) : NULL;
		if (obstacle) {
			engine_unpark(engine);
			return obstacle;
		}
		ending |= atomic_load(&engine->stopping) || atomic_load(&engine->halted);
		if (quiet && !ending)
			return NULL;
		engine_unpark(engine);
		// Holding a port back loses packets, so that is tried only once waiting has not
		// helped.
		hold_sources_back(engine, component,
				  !stepping &&
					  (!component->live || is_spout(component) ||
					   gale_clock() > deadline - DRAIN_TIMEOUT + UNHELD_WAIT));
		if (ending)
			return "its input is ending";
	}
	return component_task(engine, component, 0)->merge
		       ? "for 5 s, rows were always waiting for its other senders, which it merges "
			 "by time; change its parallelism and start again"
		       : "the queues around it did not drain within 5 s";
}

// The first of the lowest `count` consecutive task ids that are free.
static uint32_t find_ids(const struct engine *engine, unsigned count)
{
	uint32_t first = 1;
	for (uint32_t id = 1; id < first + count; id++)
		if (engine_task(engine, id))
			first = id + 1;
	return first;
}

// Frees the tasks that earlier rebalances replaced, once their last updates have been delivered.
static void free_replaced(struct engine *engine)
{
	for (uint32_t id = 1; id < engine->task_limit; id++) {
		gale_task *task = engine->tasks[id];
		if (!task || !task->replaced || task->phase != TASK_FINISHED)
			continue;
		bool delivered = true;
		for (unsigned i = 0; i < task->output_count; i++)
			delivered &= edge_is_empty(task->outputs[i]);
		if (delivered) {
			unwire_task(task);
			lcore_disown(task_lcore(task), task);
			task_free(task);
			engine->tasks[id] = NULL;
		}
	}
}

// A new edge starts with the watermark and the flush that its producer has already sent.
static void copy_markers(gale_task *task)
{
	for (unsigned i = 0; i < task->input_count; i++) {
		struct edge *edge = task->inputs[i];
		const gale_task *producer = edge->producer;
		edge->watermark = producer->promised;
		edge->ending = producer->ending_sent;
	}
}

static void rewire(struct engine *engine, struct component *component,
		   const struct successors *successors, const unsigned *lcores)
{
	const struct subscription *subscription;
	for (unsigned i = 0; (subscription = adjacent(component, i)); i++)
		unwire_subscription(engine, subscription);
	component->tasks = successors->tasks[0]->peers;
	for (unsigned i = 0; i < successors->count; i++) {
		engine_add_task(engine, successors->tasks[i]);
		lcore_adopt(&engine->lcores[lcores[i]], successors->tasks[i]);
	}
	for (unsigned i = 0; (subscription = adjacent(component, i)); i++)
		wire_subscription(engine, subscription);
	if (component->tracked)
		wire_subscription(engine, component->updates.subscribers[0]);
	wire_verdicts(engine, component);
	for (unsigned i = 0; i < successors->count; i++)
		copy_markers(successors->tasks[i]);
}

static void close_replaced(gale_task *task)
{
	task_close(task);
	if (task->phase == TASK_RUNNING)
		task->phase = TASK_REPLACED;
	if (task->trees)
		holds_ack_all(task);
}

// The last checkpoint is due once no spout reads any more.
static void withdraw_from_checkpoints(const gale_task *task)
{
	if (task->engine->barriers && is_spout(task->component) && task->opened)
		atomic_fetch_sub(&task->engine->barriers->reading, 1);
}

// An old task stays on its lcore, with only its edges to the ackers, until its joins are resolved.
static void retire(gale_task *task, const struct successors *successors)
{
	task->replaced = true;
	withdraw_from_checkpoints(task);
	if (successors->hands_over)
		handover_begin(task, STORES_HANDING_OVER);
	else
		close_replaced(task);
	reports_transfer(task, successors->tasks[task->index % successors->count]);
}

// The lcores leave an old task alone once it has handed its stores over. It is closed here, since
// freeing its state can take long.
static const char *finish_handover(struct engine *engine, gale_task **old, unsigned old_count,
				   const struct successors *successors)
{
	for (unsigned i = 0; i < old_count + successors->count; i++) {
		const gale_task *task = i < old_count ? old[i] : successors->tasks[i - old_count];
		for (; task->stores->stage != (i < old_count ? STORES_HANDED_OVER : STORES_IDLE);
		     usleep(HANDOVER_POLL_US))
			if (atomic_load(&engine->halted))
				return "the run ended meanwhile";
	}
	handover_disconnect(old, old_count);
	for (unsigned i = 0; i < old_count; i++) {
		close_replaced(old[i]);
		old[i]->stores->stage = STORES_IDLE;
		task_notify(old[i]);
	}
	return NULL;
}

static const char *switch_tasks(struct engine *engine, struct component *component,
				struct successors *successors, const unsigned *lcores)
{
	const gale_task_range old = component->tasks;
	free_replaced(engine);
	for (unsigned i = 0, moved = 0; component->type->migrate && i < old.count; i++) {
		gale_task *task = engine->tasks[old.first + i];
		if (task_has_ended(task)) // it has flushed all it had
			continue;
		task->successors = successors;
		const bool migrated = component->type->migrate(task);
		task->successors = NULL;
		if (!migrated && moved)
			gale_abort(task, "gave up only part of its state in a rebalance");
		if (!migrated)
			return "it refused to give up its state";
		moved++;
	}
	for (unsigned i = 0; i < old.count * successors->count; i++)
		timeline_copy(successors->tasks[i / old.count],
			      engine->tasks[old.first + i % old.count]);
	rewire(engine, component, successors, lcores);
	for (unsigned i = 0; successors->hands_over && i < successors->count; i++)
		handover_begin(successors->tasks[i], STORES_LOADING);
	for (unsigned i = 0; i < old.count; i++)
		retire(engine->tasks[old.first + i], successors);
	return NULL;
}

static const char *pause_threads(gale_task **tasks, size_t count, bool paused)
{
	for (size_t i = 0; i < count; i++)
		if (is_spout(tasks[i]->component) && tasks[i]->stores->pause &&
		    !tasks[i]->stores->pause(tasks[i], paused) && paused)
			return "it is waiting for one of its sources";
	return NULL;
}

const char *replace_tasks(struct engine *engine, struct component *component, unsigned count,
			  const unsigned *lcores)
{
	const gale_task_range ids = { find_ids(engine, count), count };
	if (ids.first + count > MAX_TASKS)
		return "the topology would have too many tasks";

	const char *obstacle = NULL;
	struct successors successors = { gale_alloc(count, sizeof(gale_task *)), count };
	engine->rebalances++;
	for (unsigned i = 0; i < count; i++) {
		successors.tasks[i] = task_new(engine, component, ids, i, false);
		if (!obstacle && !task_open(successors.tasks[i]))
			obstacle = "a new task could not start";
	}

	const unsigned old_count = component->tasks.count;
	GALE_AUTO_FREE gale_task **old = gale_alloc(old_count, sizeof(gale_task *));
	for (size_t i = 0; i < old_count; i++)
		old[i] = component_task(engine, component, i);
	successors.hands_over = !component->type->migrate && stores_have_own(old[0]);
	if (!obstacle && successors.hands_over)
		handover_connect(old, old_count, successors.tasks, count);
	obstacle = obstacle ?: pause_threads(old, old_count, true);
	engine->rebalancing = true;
	obstacle = obstacle ?: park_when_quiet(engine, component, count);
	engine->rebalancing = false;
	if (!obstacle) {
		pthread_mutex_lock(&engine->shape_lock);
		obstacle = switch_tasks(engine, component, &successors, lcores);
		pthread_mutex_unlock(&engine->shape_lock);
		engine_unpark(engine);
	}
	if (obstacle)
		pause_threads(old, old_count, false);
	hold_sources_back(engine, component, false);
	if (!obstacle && successors.hands_over)
		obstacle = finish_handover(engine, old, old_count, &successors);
	else if (successors.hands_over)
		handover_disconnect(old, old_count);

	for (unsigned i = 0; component->tasks.first != ids.first && i < count; i++) {
		withdraw_from_checkpoints(successors.tasks[i]);
		task_close(successors.tasks[i]);
		task_free(successors.tasks[i]);
	}
	free(successors.tasks);
	return obstacle;
}
