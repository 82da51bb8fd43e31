// SPDX-License-Identifier: BSD-3-Clause
// Answers a sink's questions about the components beyond its own inputs.
#include "dataplane/io/sink/upstream.h"

#include <stdlib.h>

#include <gale/memory.h>
#include <gale/sink.h>

#include "dataplane/graph/node.h"
#include "dataplane/io/feed/feed.h"
#include "dataplane/runtime/engine.h"

static bool is_sink(const struct graph *graph, const struct component *component)
{
	for (unsigned i = 0; i < component->output_count; i++)
		if (component->outputs[i].subscriber_count)
			return false;
	return !is_spout(component) && component != graph->acker;
}

// Spouts are opened before their bolts. Nothing is known of one that runs in another worker.
static bool can_read_again(const struct engine *engine, const struct component *spout)
{
	gale_task *task = first_local_task(engine, spout);
	const gale_feed *feed = task && spout->type->fail == gale_feed_fail && gale_state(task)
					? *(gale_feed **)gale_state(task)
					: NULL;
	return feed && feed->settings.reliable && !feed->settings.fleeting;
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
struct sink_position sink_position_of(const gale_task *task)
{
	const struct graph *graph = task->engine->graph;
	const gale_node *node = node_of(task->component);
	struct sink_position position = {
		.rows_can_return = gale_is_tracked(task) && !gale_offered_order(node),
		.drain_given = written_value(&node->topology->raw_options, "drain", NULL) != NULL,
	};
	GALE_AUTO_FREE bool *marked = gale_alloc(graph->component_count, sizeof *marked);
	marked[task->component->index] = true;
	for (unsigned c = graph->component_count; c--;) {
		const struct component *component = graph->components[c];
		if (marked[c] && is_spout(component))
			position.rows_can_return &= can_read_again(task->engine, component);
		position.after_port |= marked[c] && node_of(component)->device_count > 0;
		for (unsigned i = 0; marked[c] && i < component->input_count; i++)
			marked[component->inputs[i]->source->index] = true;
	}
	for (unsigned c = 0; c < graph->component_count && !gale_is_tracked(task); c++) {
		const struct component *component = graph->components[c];
		for (unsigned i = 0; i < component->input_count; i++)
			marked[c] |= marked[component->inputs[i]->source->index];
		position.shares_source |=
			marked[c] && component != task->component && is_sink(graph, component);
	}
	return position;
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
