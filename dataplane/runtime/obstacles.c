// SPDX-License-Identifier: BSD-3-Clause
// Why a component cannot be rebalanced: its state could not follow, or rows would lose their order.
#include "dataplane/runtime/obstacles.h"

#include <sys/param.h>

#include <gale/memory.h>

#include "dataplane/runtime/stores/barrier.h"
#include "dataplane/runtime/trees/trees.h"
#include "dataplane/runtime/wiring.h"

static const char reorders_rows[] =
	"more tasks would change the order of rows that a later bolt needs in order";
static const char scatters_rows[] = "fewer tasks would shuffle rows over the next bolt's, which "
				    "must keep their order; give that one fewer tasks first";
static const char interleaves_rows[] =
	"the rows of several tasks would reach one that needs them in order of time; change its "
	"parallelism and start again";

// Whether rows that now reach a later bolt in the order of their sender would then take several
// ways.
static bool would_reorder(const struct component *component, const struct subscription *input,
			  unsigned count)
{
	const bool spreads = input->grouping == GROUPING_LOCAL_OR_SHUFFLE
				     ? count > input->source->tasks.count
				     : input->grouping != GROUPING_GLOBAL &&
					       input->grouping != GROUPING_ALL &&
					       count > component->tasks.count;
	// Each key keeps its order, and several tasks have had their rows merged already.
	const bool needed = input->grouping == GROUPING_FIELDS
				    ? component->order_is_required && component->tasks.count == 1 &&
					      emits_event_time(component)
				    : must_keep_sender_order(component);
	return spreads && needed;
}

static unsigned running_count(const struct engine *engine, const struct component *component)
{
	unsigned count = 0;
	for (unsigned i = 0; i < component->tasks.count; i++)
		count += !task_has_ended(component_task(engine, component, i));
	return count;
}

// How many of a component's first tasks it takes to include all that have not ended.
static unsigned running_span(const struct engine *engine, const struct component *component)
{
	unsigned span = component->tasks.count;
	while (span > 0 && task_has_ended(component_task(engine, component, span - 1)))
		span--;
	return span;
}

// Whether a bolt that needs order of time, and has had one sender for each task, would get more.
// It cannot begin to merge them, since its rows were laid out without their times.
static bool would_interleave(const struct subscription *input, unsigned senders, unsigned tasks)
{
	return input->target->needs_time_order && !input->target->merges &&
	       senders > (input->grouping == GROUPING_LOCAL_OR_SHUFFLE ? tasks : 1);
}

// With fewer tasks than its subscriber has, each would shuffle its rows over several.
static bool would_scatter(const struct engine *engine, const struct subscription *output,
			  unsigned count)
{
	const unsigned running = running_count(engine, output->target);
	return output->grouping == GROUPING_LOCAL_OR_SHUFFLE && count < running &&
	       running <= output->source->tasks.count;
}

// How many of a bolt's `count` new tasks would get rows from an input.
static unsigned count_fed(const struct subscription *input, unsigned senders, unsigned count)
{
	if (input->grouping == GROUPING_LOCAL_OR_SHUFFLE)
		return MIN(senders, count);
	return input->grouping == GROUPING_GLOBAL ? 1 : count;
}

static const char *order_obstacle(const struct engine *engine, const struct component *component,
				  unsigned count)
{
	bool interleaves = false;
	unsigned fed = 0;
	for (unsigned i = 0; i < component->input_count; i++) {
		const struct subscription *input = component->inputs[i];
		const unsigned senders = running_span(engine, input->source);
		interleaves |= input->grouping == GROUPING_LOCAL_OR_SHUFFLE &&
			       would_interleave(input, senders, count);
		fed = MAX(fed, count_fed(input, senders, count));
	}
	for (unsigned i = 0; i < component->output_count; i++)
		for (unsigned s = 0; s < component->outputs[i].subscriber_count; s++) {
			const struct subscription *output = component->outputs[i].subscribers[s];
			if (!must_keep_sender_order(output->target))
				continue;
			if (would_scatter(engine, output, count))
				return scatters_rows;
			interleaves |= would_interleave(output, fed, output->target->tasks.count);
		}
	return interleaves ? interleaves_rows : NULL;
}

static const char unknown_state[] = "it keeps state outside the tables that it makes in prepare, "
				    "and has no store or migrate callback";

static const char *state_obstacle(const gale_task *task)
{
	if (is_spout(task->component) && task->next == GALE_DONE)
		return "its input is ending";
	if (task->type->migrate)
		return NULL;
	if (!stores_cover_state(task))
		return unknown_state;
	for (unsigned i = 0; i < task->stores->count; i++) {
		const struct task_store *store = task->stores->list[i];
		if (store->pinned || (store->implicit && store->spec.routing != GALE_TO_OWNER))
			return "the keys of its table are not the fields that it is grouped by";
		if (store->implicit && task->trees && holds_keep_trees(task))
			return "it holds tuples, and has no store that could hand them over";
	}
	return NULL;
}

const char *replace_obstacle_while_parked(const struct engine *engine,
					  const struct component *component, unsigned count)
{
	const char *obstacle = order_obstacle(engine, component, count);
	for (unsigned i = 0; !obstacle && i < component->tasks.count; i++)
		obstacle = state_obstacle(component_task(engine, component, i));
	return obstacle;
}

// Whether a bolt that acts on event time gets a spout's rows, and needs them in order.
static bool feeds_ordered_time(const struct graph *graph, const struct component *spout)
{
	GALE_AUTO_FREE bool *passes = gale_alloc(graph->component_count, sizeof *passes);
	passes[spout->index] = true;
	for (unsigned c = spout->index + 1; c < graph->component_count; c++) {
		const struct component *bolt = graph->components[c];
		bool fed = false;
		for (unsigned i = 0; i < bolt->input_count; i++)
			fed |= passes[bolt->inputs[i]->source->index];
		if (fed && bolt->type->watermark && !(bolt->traits & GALE_UNORDERED) &&
		    bolt->output_count)
			return true;
		passes[c] = fed && !bolt->sets_time && !(bolt->traits & GALE_REORDERS);
	}
	return false;
}

static const char *spout_obstacle(const gale_task *task, unsigned count)
{
	const struct stores *stores = task->stores;
	// Only a feed can hand pending trees over, and only from `migrate`.
	if (stores->pause ? !task->type->migrate || task->defers_acks
			  : !stores->dealt || !stores->named || task->trees)
		return "it is a spout that cannot move its sources between tasks";
	if (stores->dealt && count > stores->dealt)
		return "a task would have no source";
	if (emits_event_time(task->component) && !stores->pause)
		return "its sources may not have reached the same event time";
	// Only the rows of a spout that started with several tasks are merged by time.
	if (emits_event_time(task->component) && task->component->tasks.count == 1 && count > 1 &&
	    feeds_ordered_time(task->engine->graph, task->component))
		return reorders_rows;
	return NULL;
}

const char *replace_obstacle(const struct engine *engine, const struct component *component,
			     unsigned count)
{
	if (engine->share.worker_of)
		return "it runs in a cluster, where nimbus must do that";
	if (component == engine->graph->acker)
		return "only bolts and spouts can be";
	const gale_task *first = component_task(engine, component, 0);
	if (first->stores->hooks.fixed)
		return first->stores->hooks.fixed;
	if (is_spout(component))
		return spout_obstacle(first, count);
	// A bolt that was not written for this may fail to open beside its old tasks.
	if (!component->type->migrate && !stores_cover_state(first))
		return unknown_state;

	for (unsigned i = 0; i < component->input_count; i++) {
		const struct subscription *input = component->inputs[i];
		if (input->grouping == GROUPING_DIRECT)
			return "its source addresses its tasks directly";
		if (would_reorder(component, input, count))
			return reorders_rows;
		if (input->custom && component->type->state_size)
			return "its state cannot follow a custom grouping";
		for (size_t f = 0; component->type->migrate && f < input->link.fields.count; f++)
			if (!gale_schema_find(&input->delivered, input->link.fields.items[f]))
				return "it is grouped by a field that it does not take";
	}
	return NULL;
}
