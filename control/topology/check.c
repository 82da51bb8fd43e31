// SPDX-License-Identifier: BSD-3-Clause
// gale_check builds the graph by declaring each node after its sources, in a depth-first search.
#include <sys/param.h>

#include <gale/value.h>

#include "control/topology/topology.h"
#include "dataplane/base/memory.h"
#include "dataplane/runtime/budget.h"
#include "dataplane/runtime/trees/acker.h"

// A bolt can run inside the callback that emitted its input, so each link of a chain uses stack.
enum { MAX_CHAIN = 64 };

// The search's current path, as a list from the node being visited back to where it started.
struct visit_path {
	const gale_node *node;
	const struct visit_path *back;
	unsigned length;
};

static bool refuse_cycle(gale_node *node, const struct source *source,
			 const struct visit_path *visited)
{
	const char *path = node->component.name;
	for (bool closed = false; !closed; visited = visited->back) {
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `node` is on the path
		path = gale_node_sprintf(node, "%s -> %s", path, visited->node->component.name);
		closed = visited->node == node;
	}
	return topology_refuse(node->topology, source->place, "the topology has a cycle: %s", path);
}

static gale_node *find_source(gale_node *node, const struct source *source)
{
	gale_topology *topology = node->topology;
	gale_speller speller = { .typed = source->written.component };
	gale_node *found = topology_find(topology, speller.typed);
	if (found && !found->owner)
		return found;
	for (size_t i = 0; i < topology->written_count; i++)
		gale_speller_offer(&speller, topology->nodes[i]->component.name);
	topology_refuse(topology, source->place, "%s: there is no component \"%s\"%s",
			node->component.name, speller.typed, speller.hint);
	return NULL;
}

static bool refuse_chain(gale_node *node)
{
	return gale_refuse(node, NULL, "it is in a chain of more than %d components", MAX_CHAIN);
}

static bool visit(gale_node *node, const struct visit_path *back)
{
	const struct visit_path visited = { node, back, back ? back->length + 1 : 1 };
	if (visited.length > MAX_CHAIN)
		return refuse_chain(node);
	node->progress = NODE_VISITING;
	for (size_t i = 0; i < node->source_count; i++) {
		gale_node *source = find_source(node, &node->sources[i]);
		if (!source)
			return false;
		if (source->progress == NODE_VISITING)
			return refuse_cycle(source, &node->sources[i], &visited);
		if (source->progress == NODE_NEW && !visit(source, &visited))
			return false;
		if (source->depth >= node->depth)
			node->depth = source->depth + 1;
	}
	return node->depth < MAX_CHAIN ? node_declare(node) : refuse_chain(node);
}

// A single acker that shares an lcore would make that one the bottleneck. A cluster's plan must not
// depend on the machine that makes it.
static int64_t count_ackers(const gale_topology *topology)
{
	const struct settings *settings = &topology->settings;
	const struct graph *graph = &topology->graph;
	if (option_is_given(&topology->raw_options, "ackers") || settings->pin_ackers ||
	    settings->workers || dedicated_acker_lcores(topology->cpu_count, 1))
		return settings->ackers;
	unsigned tasks = 1;
	for (unsigned i = 0; i < graph->component_count; i++)
		if (graph->components[i]->tracked && is_spout(graph->components[i]))
			tasks = MAX(tasks, graph->components[i]->tasks.count);
	return MIN(tasks, topology->cpu_count);
}

static bool add_acker(gale_topology *topology)
{
	struct graph *graph = &topology->graph;
	bool tracked = false;
	for (unsigned i = 0; i < graph->component_count; i++)
		tracked |= graph->components[i]->tracked;
	if (!tracked)
		return true;

	gale_node *acker = node_new(topology, "__acker", &acker_type);
	const struct settings *settings = &topology->settings;
	acker->place = option_place(&topology->raw_options, "pin_ackers");
	acker->common.parallelism = count_ackers(topology);
	acker->common.pin =
		(gale_list){ &settings->pin_ackers, NULL, settings->pin_ackers != NULL };
	graph->acker = &acker->component;
	inputs_connect_acker(acker);
	return pins_resolve(acker) && graph_append(acker, acker->common.parallelism);
}

// Edges can grow with the square of the parallelism. A cluster runs elsewhere, so is not checked.
static bool edges_fit(gale_topology *topology)
{
	const struct graph *graph = &topology->graph;
	const size_t memory = topology->settings.workers > 1 ? SIZE_MAX : machine_memory();
	size_t edges = 0;
	for (unsigned c = 0; c < graph->component_count; c++) {
		const struct component *component = graph->components[c];
		for (unsigned i = 0; i < component->input_count; i++)
			edges += budget_pair_count(component->inputs[i],
						   component->inputs[i]->source->tasks.count,
						   component->tasks.count);
		if (edges > memory / budget_least_edge_bytes(graph))
			return gale_refuse(node_of(component), "parallelism",
					   "%zu edges between tasks do not fit in %s of memory; "
					   "use fewer tasks",
					   edges, gale_human((double)memory, "B").text);
	}
	return true;
}

bool gale_check(gale_topology *topology)
{
	if (topology->checked || topology->error)
		return !topology->error;
	topology->checked = true;
	if (!topology->written_count)
		return topology_refuse(topology, NULL, "the topology has no spout");
	if (!settings_resolve(topology) || !pins_load(topology))
		return false;
	for (size_t i = 0; i < topology->written_count; i++)
		if (topology->nodes[i]->progress == NODE_NEW && !visit(topology->nodes[i], NULL))
			return false;
	if (!layout_topology(topology) || !add_acker(topology) || !pins_all_used(topology) ||
	    !edges_fit(topology) || !files_check(topology))
		return false;
	cpus_keep_within_quota(topology);
	return true;
}
