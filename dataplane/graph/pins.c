// SPDX-License-Identifier: BSD-3-Clause
// Reads the user's choice of CPUs: the pin option, or a placement file, which overrides it.
#include "dataplane/base/memory.h"
#include "dataplane/graph/node.h"

bool pins_load(gale_topology *topology)
{
	const char *path = topology->settings.placement;
	if (!path || topology->placement) // the tuner sets `placement` directly
		return true;
	json_error_t error;
	json_t *file = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
	if (!file && error.line < 0)
		return topology_refuse(topology, NULL, "placement: %s", error.text);
	if (!file)
		return topology_refuse(topology, NULL, "%s:%d: %s", path, error.line, error.text);

	const json_int_t version = json_integer_value(json_object_get(file, "version"));
	topology->placement = json_incref(json_object_get(file, "placement"));
	json_decref(file);
	if (version > PLACEMENT_VERSION)
		return topology_refuse(topology, path, "placement version %lld needs a newer Gale",
				       version);
	if (version != PLACEMENT_VERSION || !json_is_object(topology->placement))
		return topology_refuse(
			topology, path,
			"expected {\"version\": 1, \"placement\": {COMPONENT: [CPU, ...]}}");
	return true;
}

static bool pin_from_file(gale_node *node, const json_t *cpus)
{
	size_t index;
	const json_t *cpu;
	json_array_foreach(cpus, index, cpu)
		if (json_is_integer(cpu) && json_integer_value(cpu) == (int)json_integer_value(cpu))
			GALE_APPEND(node->pins, node->pin_count, (int)json_integer_value(cpu));
	if (!node->pin_count || node->pin_count != json_array_size(cpus) ||
	    node->pin_count > MAX_PARALLELISM)
		return topology_refuse(node->topology, node->topology->settings.placement,
				       "%s must have a list of CPUs, one for each task",
				       node->component.name);
	node->common.parallelism = node->pin_count;
	return true;
}

bool pins_resolve(gale_node *node)
{
	const json_t *cpus = json_object_get(node->topology->placement, node->component.name);
	if (cpus)
		return pin_from_file(node, cpus);
	for (size_t i = 0; i < node->common.pin.count; i++)
		if (!cpu_list_parse(node->common.pin.items[i], &node->pins, &node->pin_count))
			return gale_refuse(node, "pin",
					   "pin must be a list of CPUs such as 0,2-5, not \"%s\"",
					   node->common.pin.items[i]);
	return true;
}

// Refuses unknown names, except those of first stages and ackers, which exist only in some runs.
bool pins_all_used(gale_topology *topology)
{
	const char *name;
	const json_t *cpus;
	json_object_foreach(topology->placement, name, cpus) {
		if (topology_find(topology, name) || strchr(name, '.') || name[0] == '_')
			continue;
		gale_speller speller = { .typed = name };
		for (size_t i = 0; i < topology->node_count; i++)
			gale_speller_offer(&speller, topology->nodes[i]->component.name);
		return topology_refuse(topology, topology->settings.placement,
				       "the topology has no component \"%s\"%s", name,
				       speller.hint);
	}
	return true;
}
