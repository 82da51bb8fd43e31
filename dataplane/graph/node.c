// SPDX-License-Identifier: BSD-3-Clause
// Allocates a topology's nodes and memory, and records its first error.
#include "dataplane/graph/node.h"

#include "dataplane/base/memory.h"

void *topology_alloc(gale_topology *topology, size_t count, size_t size)
{
	return memset(arena_alloc(&topology->arena, count * size), 0, count * size);
}

const char *topology_copy(gale_topology *topology, const char *text)
{
	if (!text)
		return NULL;
	const size_t size = strlen(text) + 1;
	return memcpy(arena_bytes(&topology->arena, size), text, size);
}

bool topology_refuse(gale_topology *topology, const char *place, const char *format, ...)
{
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	if (!topology->error)
		topology->error = gale_sprintf("%s%s%s", place ?: "", place ? ": " : "", message);
	return false;
}

bool node_refuse(gale_topology *topology, const gale_node *node, const char *place,
		 const char *format, ...)
{
	// Users do not write first stages, so an error in one is reported against its owner.
	while (node && node->owner)
		node = node->owner;
	GALE_AUTO_FREE char *message = FORMAT_ARGUMENTS(format);
	topology_refuse(topology, place ?: (node ? node->place : NULL), "%s%s%s",
			node ? node->component.name : "", node ? ": " : "", message);
	return false;
}

gale_node *topology_find(const gale_topology *topology, const char *name)
{
	for (size_t i = 0; i < topology->node_count; i++)
		if (strcmp(topology->nodes[i]->component.name, name) == 0)
			return topology->nodes[i];
	return NULL;
}

gale_node *node_new(gale_topology *topology, const char *name, const gale_type *type)
{
	gale_node *node = topology_alloc(topology, 1, sizeof *node);
	node->component.name = topology_copy(topology, name);
	node->component.type = type;
	node->component.traits = type->traits;
	node->topology = topology;
	node->place = topology->place;
	node->numa_node = -1;
	GALE_APPEND(topology->nodes, topology->node_count, node);
	return node;
}

bool graph_append(gale_node *node, unsigned tasks)
{
	struct graph *graph = &node->topology->graph;
	if (graph->task_count + tasks > MAX_TASKS)
		return gale_refuse(node, "parallelism", "the topology has more than %d tasks",
				   MAX_TASKS);
	node->component.tasks = (gale_task_range){ graph->task_count + 1, tasks };
	node->component.index = graph->component_count;
	graph->task_count += tasks;
	GALE_APPEND(graph->components, graph->component_count, &node->component);
	return true;
}
