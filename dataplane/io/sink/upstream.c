// SPDX-License-Identifier: BSD-3-Clause
// Answers a sink's questions about the components beyond its own inputs.
#include "dataplane/io/sink/upstream.h"

#include <stdlib.h>

#include <gale/memory.h>
#include <gale/sink.h>

#include "dataplane/graph/node.h"
#include "dataplane/io/feed/feed.h"
#include "dataplane/runtime/engine.h"
#include "dataplane/runtime/stores/stores.h"

static bool is_sink(const struct graph *graph, const struct component *component)
{
	for (unsigned i = 0; i < component->output_count; i++)
		if (component->outputs[i].subscriber_count)
			return false;
	return !is_spout(component) && component != graph->acker;
}

// Spouts are opened before their bolts. Nothing is known of one that runs in another worker.
static gale_feed *rereadable_feed(gale_task *task)
{
	gale_feed *feed = task && !task->remote && task->component->type->fail == gale_feed_fail &&
					  gale_state(task)
				  ? *(gale_feed **)gale_state(task)
				  : NULL;
	return feed && feed->settings.reliable && !feed->settings.fleeting ? feed : NULL;
}

// Returns the last value that was written for an option, or for a key of a map. NULL if none was.
static const char *written_value(const struct raw_options *options, const char *name,
				 const char *key)
{
	for (size_t i = options->count; i--;) {
		const struct raw_option *raw = &options->items[i];
		if (strcmp(raw->option, name) == 0 &&
		    (!key || (raw->key && strcmp(raw->key, key) == 0)))
			return raw->value;
	}
	return NULL;
}

// Each component follows its sources in the graph. So one pass backwards marks all that feeds the
// sink, and one pass forwards marks all that those feed.
static bool *mark_upstream(const gale_task *task)
{
	const struct graph *graph = task->engine->graph;
	bool *marked = gale_alloc(graph->component_count, sizeof *marked);
	marked[task->component->index] = true;
	for (unsigned c = graph->component_count; c--;)
		for (unsigned i = 0; marked[c] && i < graph->components[c]->input_count; i++)
			marked[graph->components[c]->inputs[i]->source->index] = true;
	return marked;
}

static void mark_downstream(const struct graph *graph, bool *marked)
{
	for (unsigned c = 0; c < graph->component_count; c++)
		for (unsigned i = 0; i < graph->components[c]->input_count; i++)
			marked[c] |= marked[graph->components[c]->inputs[i]->source->index];
}

// Returns the feed of the task with this id, if it is a marked spout's and can read again.
static gale_feed *marked_feed(const struct engine *engine, const bool *marked, uint32_t id)
{
	gale_task *task = engine->tasks[id];
	return task && marked[task->component->index] ? rereadable_feed(task) : NULL;
}

struct sink_position sink_position_of(const gale_task *task)
{
	const struct engine *engine = task->engine;
	const struct graph *graph = engine->graph;
	const gale_node *node = node_of(task->component);
	struct sink_position position = {
		.rows_can_return = gale_is_tracked(task) && !gale_offered_order(node),
		.input_replays = gale_takes_checkpoints(task),
		.drain_given = written_value(&node->topology->raw_options, "drain", NULL) != NULL,
	};
	GALE_AUTO_FREE bool *marked = mark_upstream(task);
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		if (marked[c] && is_spout(component)) {
			gale_task *spout = first_local_task(engine, component);
			position.rows_can_return &= rereadable_feed(spout) != NULL;
			position.input_replays &= spout && spout->stores->hooks.replays;
		}
		position.after_port |= marked[c] && node_of(component)->device_count > 0;
	}
	mark_downstream(graph, marked);
	for (unsigned c = 0; c < graph->component_count && !gale_is_tracked(task); c++) {
		const struct component *component = graph->components[c];
		position.shares_source |=
			marked[c] && component != task->component && is_sink(graph, component);
	}
	return position;
}

bool sink_has_had_input(const gale_task *task)
{
	GALE_AUTO_FREE bool *marked = mark_upstream(task);
	for (uint32_t id = 1; id < task->engine->task_limit; id++) {
		const gale_task *spout = task->engine->tasks[id];
		if (spout && is_spout(spout->component) && marked[spout->component->index] &&
		    (spout->remote || gale_counter_get(&spout->stats->emitted)))
			return true;
	}
	return false;
}

bool sink_shares_trees(const gale_task *task)
{
	GALE_AUTO_FREE bool *marked = mark_upstream(task);
	for (uint32_t id = 1; id < task->engine->task_limit; id++) {
		const gale_feed *feed = marked_feed(task->engine, marked, id);
		if (feed && __atomic_load_n(&feed->has_lean, __ATOMIC_RELAXED))
			return true;
	}
	return false;
}

// Single lines stay in memory until they are acked, so they are not used if a window on another
// branch would hold them.
void sink_split_trees(const gale_task *task)
{
	const struct graph *graph = task->engine->graph;
	GALE_AUTO_FREE bool *upstream = mark_upstream(task), *related = mark_upstream(task);
	mark_downstream(graph, related);
	for (unsigned c = 0; c < graph->component_count; c++)
		if (related[c] && is_sink(graph, graph->components[c]) &&
		    gale_offered_order(node_of(graph->components[c])))
			return;
	for (uint32_t id = 1; id < task->engine->task_limit; id++) {
		gale_feed *feed = marked_feed(task->engine, upstream, id);
		if (feed && feed->format.decode == feed_decode_text)
			__atomic_store_n(&feed->split_lean, true, __ATOMIC_RELAXED);
	}
}

const char *gale_offered_formula(const gale_node *node, unsigned input, const char *field)
{
	for (const struct component *at = &node->component; input < at->input_count; input = 0) {
		at = at->inputs[input]->source;
		const char *formula = written_value(&node_of(at)->raw_options, "compute", field);
		if (formula)
			return formula;
	}
	return NULL;
}
